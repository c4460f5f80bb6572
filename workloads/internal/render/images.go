package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// maxImageLength is the CRDs' limit on each of spec.images, which a file that is only explained has not been held to.
const maxImageLength = 1024

var imagesPath = field.NewPath("spec", "images")

// checkImages checks spec.images by itself.
func checkImages(spec *kaiwo.WorkloadSpec, catalogue vram.Catalogue) field.ErrorList {
	var errs field.ErrorList
	if len(spec.Images) > 0 && spec.Image != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "image"), "cannot stand beside images; list it there, under its vendor"))
	}
	for _, vendor := range slices.Sorted(maps.Keys(spec.Images)) {
		image, path := string(spec.Images[vendor]), imagesPath.Key(string(vendor))
		switch _, known := catalogue.Resources[vendor]; {
		case !known:
			errs = append(errs, field.NotSupported(imagesPath, string(vendor), slices.Sorted(maps.Keys(catalogue.Resources))))
		case image == "":
			errs = append(errs, field.Required(path, "name an image, or leave this vendor out"))
		case len(image) > maxImageLength:
			errs = append(errs, field.TooLong(path, "", maxImageLength))
		case strings.ContainsAny(image, " \t\r\n"):
			errs = append(errs, field.Invalid(path, image, "must not hold spaces or line breaks"))
		}
	}
	return errs
}

// checkImagesAreUsed refuses spec.images where no choice of GPUs would pick one of them, or where the work would not get the one picked.
func (d *Draft) checkImagesAreUsed() field.ErrorList {
	if len(d.Spec.Images) == 0 {
		return nil
	}
	if !d.Request.WantsGPUs() {
		return field.ErrorList{field.Forbidden(imagesPath,
			"goes by the GPUs that Kaiwo chooses, and it is asked for none; set gpuResources, or use image")}
	}
	for _, set := range d.Child.PodSets() {
		main, own := d.mainContainer(set), expand.OwnVendor(&set.Template.Spec)
		if set.Role == child.Worker && d.Request.Vendor == "" && len(d.Request.Models) == 0 {
			own = d.ownVendor
		}
		switch {
		case set.Role == child.Worker && main.Image != "":
			return field.ErrorList{field.Forbidden(imagesPath, fmt.Sprintf(
				"would not reach the container %q, which gets the GPUs and has an image of its own; remove one of them", main.Name))}
		case own != "" && d.Spec.Images[own] == "" && slices.ContainsFunc(podspec.Containers(&set.Template.Spec), lacksImage):
			return field.ErrorList{noImageForOwnDevices(own)}
		}
	}
	return nil
}

func lacksImage(container *corev1.Container) bool {
	return container.Image == ""
}

func noImageForOwnDevices(vendor kaiwo.Vendor) *field.Error {
	return field.Required(imagesPath.Key(string(vendor)),
		"a container's resources name this vendor's GPUs; add an image for it, or ask with gpuResources alone")
}

func (d *Draft) vendorsWithImages() []kaiwo.Vendor {
	return slices.Collect(maps.Keys(d.Spec.Images))
}

func longestImage(images map[kaiwo.Vendor]kaiwo.Image) (length int) {
	for _, image := range images {
		length = max(length, len(image))
	}
	return length
}

// commonImage returns the image for containers without one. It is empty if that depends on the choice of GPUs.
func (d *Draft) commonImage(s settings.Settings) string {
	switch {
	case len(d.Spec.Images) > 0:
		return ""
	case d.OnRay:
		return cmp.Or(d.Spec.Image, s.DefaultRayImage)
	}
	return cmp.Or(d.Spec.Image, s.DefaultImage)
}

// giveImages gives the containers without an image that of the workers' vendor, so that a Ray cluster runs one build of Ray throughout.
// A head with GPUs of its own gets the image for those.
func (d *Draft) giveImages(choices []*kaiwo.Choice) {
	if len(d.Spec.Images) == 0 || len(choices) == 0 || choices[0] == nil {
		return
	}
	for _, set := range d.Child.PodSets() {
		image := d.Spec.Images[cmp.Or(expand.OwnVendor(&set.Template.Spec), choices[0].Vendor)]
		for _, container := range podspec.Containers(&set.Template.Spec) {
			container.Image = cmp.Or(container.Image, string(image))
		}
	}
}

// imageWarnings lists those of spec.images that seem to be built for another vendor than the one that they are listed under.
func (d *Draft) imageWarnings() []string {
	var warnings []string
	for _, vendor := range d.Request.Vendors {
		if builtFor := expand.VendorOfImage(string(d.Spec.Images[vendor])); builtFor != "" && builtFor != vendor {
			warnings = append(warnings, fmt.Sprintf("%s seems to be an image for %s GPUs", imagesPath.Key(string(vendor)), builtFor))
		}
	}
	return warnings
}

// MayKeep says whether a choice that was made for an earlier spec still answers the request. An edit of spec.images leaves it standing
// for as long as its vendor has an image, as an edit of spec.image does.
func (d *Draft) MayKeep(record expand.Record) bool {
	if len(d.Spec.Images) == 0 {
		return record.Answers(d.Request)
	}
	record.Request.Vendors = d.Request.Vendors
	return d.Spec.Images[record.Vendor] != "" && record.Answers(d.Request)
}

// solveOnOneVendor solves pod sets so that all get the same vendor's GPUs, since those of two vendors cannot work together.
func solveOnOneVendor(snapshot *inventory.Snapshot, sets []inventory.Part) inventory.Solution {
	free := snapshot.SolveAll(sets)
	differs := func(choice *kaiwo.Choice) bool { return choice != nil && choice.Vendor != free.Choice.Vendor }
	vendors := sets[0].Demand.Request.Vendors
	if len(vendors) < 2 || free.Refusal != nil || !slices.ContainsFunc(free.Choices, differs) {
		return free
	}
	var best inventory.Solution
	for i, vendor := range vendors {
		for j := range sets {
			if sets[j].Demand.Request.WantsGPUs() {
				sets[j].Demand.Request.Vendor = vendor
			}
		}
		if next := snapshot.SolveAll(sets); i == 0 || snapshot.Outranks(next, best) {
			best = next
		}
	}
	return best
}
