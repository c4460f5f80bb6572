package expand

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Cluster is what Warnings needs to know of the cluster. An inventory's snapshot is one.
type Cluster interface {
	Catalogue() vram.Catalogue
	// Models lists the models of the cluster's GPUs.
	Models() []string
}

// Below these sizes, a unit is surely missing or mistyped.
const (
	leastMemory = 1 << 20
	leastVRAM   = 1 << 30
)

// maxImageLength is how much of an image reference is searched. Registries take none that is longer.
const maxImageLength = 1024

// imageWords match the words in an image's name or tag that say whose GPUs it was built for.
var imageWords = map[kaiwo.Vendor]*regexp.Regexp{
	"amd":    regexp.MustCompile(`(^|[^a-z])rocm($|[^a-z])`),
	"nvidia": regexp.MustCompile(`(^|[^a-z])(nvcr|nvidia|cuda|cudnn|tensorrt|cu1\d\d)($|[^a-z])`),
	"intel":  regexp.MustCompile(`(^|[^a-z])(xpu|ipex)($|[^a-z])`),
}

// Warnings returns a sentence for each likely mistake in a template and its request that is no reason to refuse them. The choice may
// be nil, and the template may be expanded already.
func Warnings(template *corev1.PodTemplateSpec, request vram.Request, choice *kaiwo.Choice, cluster Cluster) []string {
	return slices.DeleteFunc([]string{
		foreignImage(template, request, choice),
		tinyMemory(&template.Spec),
		tinyVRAM("totalVram", request.TotalBytes, request.Kind),
		tinyVRAM("minVramPerGpu", request.MinBytes, request.Kind),
		unknownModels(request, cluster),
		ownClaim(&template.Spec),
	}, func(warning string) bool { return warning == "" })
}

// foreignImage warns of a workload container whose image is plainly for another vendor's GPUs than those chosen.
func foreignImage(template *corev1.PodTemplateSpec, request vram.Request, choice *kaiwo.Choice) string {
	container, err := WorkloadContainer(template, request.Container)
	if err != nil || choice == nil {
		return ""
	}
	builtFor := VendorOfImage(container.Image)
	if builtFor == "" || builtFor == choice.Vendor {
		return ""
	}
	return fmt.Sprintf("the image %.200s seems to be for %s GPUs, but it gets %s GPUs; change the image, or ask for vendor: %[2]s",
		container.Image, builtFor, choice.Vendor)
}

// VendorOfImage returns the vendor for whose GPUs an image is plainly built, going by its name. It is empty if the name does not say.
func VendorOfImage(image string) kaiwo.Vendor {
	image = strings.ToLower(image[:min(len(image), maxImageLength)])
	var builtFor []kaiwo.Vendor
	for vendor, words := range imageWords {
		if words.MatchString(image) {
			builtFor = append(builtFor, vendor)
		}
	}
	if len(builtFor) != 1 {
		return ""
	}
	return builtFor[0]
}

// tinyMemory warns of the first memory request or limit with which no container could start.
func tinyMemory(spec *corev1.PodSpec) string {
	holders := slices.Concat(spec.Containers, spec.InitContainers)
	if spec.Resources != nil {
		holders = append(holders, corev1.Container{Resources: *spec.Resources})
	}
	for _, holder := range holders {
		for _, list := range []corev1.ResourceList{holder.Resources.Requests, holder.Resources.Limits} {
			memory := list[corev1.ResourceMemory]
			if memory.Sign() <= 0 || vram.AmountOf(corev1.ResourceMemory, memory) >= leastMemory {
				continue
			}
			owner := "the pod"
			if holder.Name != "" {
				owner = "container " + holder.Name
			}
			return fmt.Sprintf("%.80s has memory: %s, which is less than 1Mi; a number without a unit counts bytes, so add one, such as Gi",
				owner, &memory)
		}
	}
	return ""
}

// tinyVRAM warns of a size that any device holds. Only a share can be that small.
func tinyVRAM(field string, bytes int64, kind kaiwo.DeviceKind) string {
	if bytes == 0 || bytes >= leastVRAM || kind == kaiwo.Shared {
		return ""
	}
	return fmt.Sprintf("%s is only %s, which any GPU holds; did you mean Gi?", field, resource.NewQuantity(bytes, resource.BinarySI))
}

// unknownModels warns of models that match nothing beside others that do. If none matches, the solver's refusal says so.
func unknownModels(request vram.Request, cluster Cluster) string {
	if len(request.Models) < 2 {
		return ""
	}
	known := slices.AppendSeq(cluster.Models(), maps.Keys(cluster.Catalogue().Models))
	unknown := slices.DeleteFunc(slices.Clone(request.Models), func(wanted string) bool {
		return slices.ContainsFunc(known, func(model string) bool { return vram.ModelMatches(wanted, model) })
	})
	if len(unknown) == 0 || len(unknown) == len(request.Models) {
		return ""
	}
	return fmt.Sprintf("models has %.200s, which no node has and Kaiwo does not know; check the spelling", strings.Join(unknown, ", "))
}

// ownClaim warns of a claim of the user's that can keep Kueue from admitting the pod. Whether it does depends on Kueue's
// configuration, which we cannot read.
func ownClaim(spec *corev1.PodSpec) (warning string) {
	for _, claim := range spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return fmt.Sprintf("with its DRA support on, Kueue never admits a pod that names a ResourceClaim, as %.63s does; "+
				"use a ResourceClaimTemplate", claim.Name)
		}
		if _, ours := podspec.Claimed(claim); ours == 0 && warning == "" {
			warning = fmt.Sprintf("with its DRA support on, Kueue admits the claim %.63s only if its DeviceClass is in Kueue's "+
				"deviceClassMappings and has quota, and its template asks for a plain count of devices", claim.Name)
		}
	}
	return warning
}
