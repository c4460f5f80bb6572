package vram

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const (
	maxListItems = 64
	// maxModelLength is that of a product's name, which may have more words than the model.
	maxModelLength = 1024
	// maxTuningLength is what the key of Skyhook's status label leaves for the name.
	maxTuningLength = 56
)

// Request is what one replica needs of GPUs. It is a gpuResources that has been checked and put in canonical form, so
// two that mean the same are equal however they were typed. The zero value asks for no GPU.
type Request struct {
	Kind kaiwo.DeviceKind `json:"kind,omitempty"`
	// AllowPartitions lets one partition stand in for the whole GPUs that Kind names.
	AllowPartitions bool `json:"allowPartitions,omitempty"`
	// Vendor is empty unless the request states it.
	Vendor kaiwo.Vendor `json:"vendor,omitempty"`
	// Vendors are those for which the work has an image, in order of name. If there are any, each may serve unless Vendor picks one.
	Vendors []kaiwo.Vendor `json:"vendors,omitempty"`
	// Count is zero if it follows from TotalBytes.
	Count int32 `json:"count,omitempty"`
	// TotalBytes is the least memory of all the replica's devices together, and MinBytes that of each one. Zero means any.
	TotalBytes    int64    `json:"totalBytes,omitempty"`
	MinBytes      int64    `json:"minBytes,omitempty"`
	Models        []string `json:"models,omitempty"`
	AllowedCounts []int32  `json:"allowedCounts,omitempty"`
	Container     string   `json:"container,omitempty"`
	Tuning        string   `json:"tuning,omitempty"`
	// Products are those of the Models that were given by a product's name, and could be taken for another product.
	Products []Product `json:"products,omitempty"`
}

// WantsGPUs reports whether the request asks for any device. It is false for count: 0 and for the zero Request.
func (r Request) WantsGPUs() bool {
	return r.Kind != ""
}

// NewRequest checks spec and converts it to a Request. Errors name their fields under path.
func NewRequest(spec kaiwo.GPUResources, catalogue Catalogue, path *field.Path) (Request, field.ErrorList) {
	return NewRequestAmong(nil, spec, catalogue, path)
}

// NewRequestAmong is NewRequest for work that has an image for each of some vendors, and so may run on the GPUs of any of them.
func NewRequestAmong(vendors []kaiwo.Vendor, spec kaiwo.GPUResources, catalogue Catalogue, path *field.Path) (Request, field.ErrorList) {
	r := Request{
		Kind: kaiwo.Whole, AllowPartitions: spec.AllowPartitions, Vendors: distinct(vendors), Container: strings.TrimSpace(spec.Container),
	}
	if spec.Shared {
		r.Kind = kaiwo.Shared
	} else if spec.Partitioned {
		r.Kind = kaiwo.Partitioned
	}
	errs := limits.Errors(slices.Concat(
		readSize(&r.TotalBytes, spec.TotalVRAM, path.Child("totalVram")),
		readSize(&r.MinBytes, spec.MinVRAMPerGPU, path.Child("minVramPerGpu")),
		r.readCounts(spec, path),
		r.readVendor(spec.Vendor, catalogue, path.Child("vendor")),
		r.readModels(spec.Models, catalogue, path.Child("models")),
		r.checkShare(spec, path),
		r.checkAllowPartitions(spec, path.Child("allowPartitions")),
		r.readTuning(spec, path.Child("tuning")),
	))
	if spec.Count != nil && *spec.Count == 0 {
		return Request{Container: r.Container}, errs
	}
	return r, errs
}

// checkShare checks that a request for a shared GPU asks for exactly one share. Two shares may be of the same GPU, and
// the kubelet may fail a pod that asks for them.
func (r *Request) checkShare(spec kaiwo.GPUResources, path *field.Path) field.ErrorList {
	switch {
	case !spec.Shared:
		return nil
	case spec.Partitioned:
		return field.ErrorList{
			field.Forbidden(path.Child("shared"), "cannot stand beside partitioned; shared alone covers shares of partitions too"),
		}
	case spec.Count != nil && *spec.Count > 1:
		return field.ErrorList{
			field.Invalid(path.Child("count"), *spec.Count, "must be 1 with shared, since two shares may be of the same GPU; leave it out"),
		}
	case r.allowedCountFrom(1) != 1:
		return field.ErrorList{
			field.Invalid(path.Child("allowedCounts"), spec.AllowedCounts,
				"must allow 1 with shared, since a replica gets one share; leave it out"),
		}
	}
	return nil
}

// readTuning checks and stores the name of the node tuning (a Skyhook or NodeWright resource) that the work needs.
func (r *Request) readTuning(spec kaiwo.GPUResources, path *field.Path) field.ErrorList {
	r.Tuning = strings.TrimSpace(spec.Tuning)
	switch {
	case r.Tuning == "":
		return nil
	case len(r.Tuning) > maxTuningLength || len(validation.IsDNS1123Subdomain(r.Tuning)) > 0:
		return field.ErrorList{field.Invalid(path, spec.Tuning, fmt.Sprintf(
			"must be the name of a Skyhook or NodeWright resource, and not of its package or profile: up to %d lower-case letters, "+
				"digits, '-' and '.'", maxTuningLength))}
	case spec.Count != nil && *spec.Count == 0:
		return field.ErrorList{
			field.Forbidden(path, "applies to work with GPUs; with count: 0, select tuned nodes with the pod's own nodeSelector"),
		}
	}
	return nil
}

// readSize parses an optional size into bytes.
func readSize(bytes *int64, given *intstr.IntOrString, path *field.Path) field.ErrorList {
	if given == nil {
		return nil
	}
	var err error
	if *bytes, err = parseSize(given.String()); err != nil {
		return field.ErrorList{field.Invalid(path, given.String(), err.Error())}
	}
	return nil
}

// readCounts checks and stores count and allowedCounts. With neither count nor totalVram, the count is the smallest one allowed.
func (r *Request) readCounts(spec kaiwo.GPUResources, path *field.Path) field.ErrorList {
	allowedPath, countPath := path.Child("allowedCounts"), path.Child("count")
	if len(spec.AllowedCounts) > maxListItems {
		return field.ErrorList{field.TooMany(allowedPath, len(spec.AllowedCounts), maxListItems)}
	}
	var errs field.ErrorList
	for i, count := range spec.AllowedCounts {
		if count < 1 || count > maxCount {
			errs = append(errs, field.Invalid(allowedPath.Index(i), count, fmt.Sprintf("must be from 1 to %d", maxCount)))
		}
	}
	r.AllowedCounts = slices.Compact(slices.Sorted(slices.Values(spec.AllowedCounts)))

	if spec.Count == nil {
		if spec.TotalVRAM == nil {
			r.Count = r.allowedCountFrom(1)
		}
		return errs
	}
	r.Count = *spec.Count
	switch {
	case r.Count < 0 || r.Count > maxCount:
		errs = append(errs,
			field.Invalid(countPath, r.Count, fmt.Sprintf("must be the number of GPUs per replica, from 0 (none) to %d", maxCount)))
	case r.Count == 0 && spec.TotalVRAM != nil:
		errs = append(errs,
			field.Invalid(countPath, r.Count, "means no GPUs, which cannot hold totalVram; leave count out to have it worked out"))
	case r.Count > 0 && r.allowedCountFrom(r.Count) != r.Count:
		errs = append(errs, field.Invalid(countPath, r.Count, fmt.Sprintf("must be one of allowedCounts %v", r.AllowedCounts)))
	}
	return errs
}

// allowedCountFrom returns the smallest allowed count that is at least count, or 0 if there is none.
func (r Request) allowedCountFrom(count int32) int32 {
	if len(r.AllowedCounts) == 0 {
		return count
	}
	if i, _ := slices.BinarySearch(r.AllowedCounts, count); i < len(r.AllowedCounts) {
		return r.AllowedCounts[i]
	}
	return 0
}

func (r *Request) readVendor(given string, catalogue Catalogue, path *field.Path) field.ErrorList {
	r.Vendor = kaiwo.Vendor(strings.ToLower(strings.TrimSpace(given)))
	if _, known := catalogue.Resources[r.Vendor]; r.Vendor != "" && !known {
		return field.ErrorList{field.NotSupported(path, given, slices.Sorted(maps.Keys(catalogue.Resources)))}
	}
	if r.Vendor != "" && r.lacksImageFor(r.Vendor) {
		return field.ErrorList{field.Invalid(path, given, "has no image in images; add one, or leave the vendor out")}
	}
	return nil
}

// readModels checks the model names and stores them in the form of the model label. A size in a name, as in a100-80gb,
// becomes a minimum size for each device.
func (r *Request) readModels(given []string, catalogue Catalogue, path *field.Path) field.ErrorList {
	if len(given) > maxListItems {
		return field.ErrorList{field.TooMany(path, len(given), maxListItems)}
	}
	var errs field.ErrorList
	var sizes []int64
	var withVariants []string
	for i, name := range given {
		if len(name) > maxModelLength {
			return field.ErrorList{field.TooLong(path.Index(i), "", maxModelLength)}
		}
		named, exact := catalogue.read(name)
		model := named.Model
		sizes = append(sizes, named.Bytes)
		if exact && !catalogue.isAlone(named.Product) {
			r.Products = append(r.Products, named.Product)
		} else {
			withVariants = append(withVariants, model)
		}
		switch {
		case strings.ContainsAny(name, ",|;"):
			errs = append(errs, field.Invalid(path.Index(i), name, "must be one model; list several as [mi300x, mi325x]"))
		case model == "" || len(model) > validation.LabelValueMaxLength:
			errs = append(errs, field.Invalid(path.Index(i), name, "must name a GPU model, such as mi300x"))
		}
		r.Models = append(r.Models, model)
	}
	slices.Sort(r.Models)
	r.Models = slices.Compact(r.Models)
	r.Products = slices.DeleteFunc(r.Products, func(p Product) bool { return slices.Contains(withVariants, p.Model) })
	slices.SortFunc(r.Products, func(a, b Product) int {
		return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.MinGiB, b.MinGiB), cmp.Compare(a.MaxGiB, b.MaxGiB))
	})
	r.Products = slices.Compact(r.Products)

	if sizes = distinct(sizes); len(sizes) > 1 || len(sizes) == 1 && sizes[0] > 0 && (r.Kind != kaiwo.Whole || r.AllowPartitions) {
		errs = append(errs, field.Invalid(path, given,
			"have a size in their name that cannot hold for every device; leave it out, as in a100, and use minVramPerGpu"))
	} else if len(sizes) == 1 {
		r.MinBytes = max(r.MinBytes, sizes[0])
	}
	if problem := r.checkMakers(catalogue.vendorsOf(r.Models)); problem != "" {
		errs = append(errs, field.Invalid(path, given, problem))
	}
	return errs
}
