package vram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

const maxListItems = 64

// Request is a checked gpuResources in canonical form: two that mean the same
// are equal, however they were typed. The zero value asks for no GPU.
type Request struct {
	Kind kaiwo.DeviceKind `json:"kind,omitempty"`
	// Vendor is empty unless the request states it.
	Vendor kaiwo.Vendor `json:"vendor,omitempty"`
	// Count is zero if it follows from TotalBytes.
	Count         int32    `json:"count,omitempty"`
	TotalBytes    int64    `json:"totalBytes,omitempty"`
	MinBytes      int64    `json:"minBytes,omitempty"`
	Models        []string `json:"models,omitempty"`
	AllowedCounts []int32  `json:"allowedCounts,omitempty"`
	Container     string   `json:"container,omitempty"`
}

// WantsGPUs is false for count: 0 and for the zero Request.
func (r Request) WantsGPUs() bool {
	return r.Kind != ""
}

// NewRequest checks spec. The catalogue maps the known models to their vendors.
func NewRequest(spec kaiwo.GPUResources, catalogue map[string]kaiwo.Vendor, path *field.Path) (Request, field.ErrorList) {
	r := Request{Kind: kaiwo.Whole, Container: strings.TrimSpace(spec.Container)}
	if spec.Partitioned {
		r.Kind = kaiwo.Partitioned
	}
	errs := slices.Concat(
		readSize(&r.TotalBytes, spec.TotalVRAM, path.Child("totalVram")),
		readSize(&r.MinBytes, spec.MinVRAMPerGPU, path.Child("minVramPerGpu")),
		r.readCounts(spec, path),
		r.readVendor(spec.Vendor, path.Child("vendor")),
		r.readModels(spec.Models, catalogue, path.Child("models")),
	)
	if spec.Shared {
		errs = append(errs, field.Forbidden(path.Child("shared"), "shared GPUs are not supported; for a part of a GPU, use partitioned: true"))
	}
	if spec.Tuning != "" {
		errs = append(errs, field.Forbidden(path.Child("tuning"), "is not supported; select tuned nodes with the pod's own nodeSelector"))
	}
	if spec.Count != nil && *spec.Count == 0 {
		return Request{Container: r.Container}, errs
	}
	return r, errs
}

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
			r.Count = r.raise(1)
		}
		return errs
	}
	r.Count = *spec.Count
	switch {
	case r.Count < 0 || r.Count > maxCount:
		errs = append(errs, field.Invalid(countPath, r.Count, fmt.Sprintf("must be the number of GPUs per replica, from 0 (none) to %d", maxCount)))
	case r.Count == 0 && spec.TotalVRAM != nil:
		errs = append(errs, field.Invalid(countPath, r.Count, "means no GPUs, which cannot hold totalVram; leave count out to have it worked out"))
	case r.Count > 0 && r.raise(r.Count) != r.Count:
		errs = append(errs, field.Invalid(countPath, r.Count, fmt.Sprintf("must be one of allowedCounts %v", r.AllowedCounts)))
	}
	return errs
}

// raise returns the smallest allowed count that is at least count, or 0 if there is none.
func (r Request) raise(count int32) int32 {
	if len(r.AllowedCounts) == 0 {
		return count
	}
	if i, _ := slices.BinarySearch(r.AllowedCounts, count); i < len(r.AllowedCounts) {
		return r.AllowedCounts[i]
	}
	return 0
}

func (r *Request) readVendor(given string, path *field.Path) field.ErrorList {
	vendors := []kaiwo.Vendor{kaiwo.AMD, kaiwo.NVIDIA, kaiwo.Intel}
	r.Vendor = kaiwo.Vendor(strings.ToLower(strings.TrimSpace(given)))
	if r.Vendor != "" && !slices.Contains(vendors, r.Vendor) {
		return field.ErrorList{field.NotSupported(path, given, vendors)}
	}
	return nil
}

func (r *Request) readModels(given []string, catalogue map[string]kaiwo.Vendor, path *field.Path) field.ErrorList {
	if len(given) > maxListItems {
		return field.ErrorList{field.TooMany(path, len(given), maxListItems)}
	}
	var errs field.ErrorList
	for i, name := range given {
		model := canonicalModel(name)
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

	switch makers := vendorsOf(r.Models, catalogue); {
	case len(makers) > 1:
		errs = append(errs, field.Invalid(path, given, "are made by "+list(makers)+"; an image is built for one vendor, so keep to that one's models"))
	case len(makers) == 1 && r.Vendor != "" && r.Vendor != makers[0]:
		errs = append(errs, field.Invalid(path, given, fmt.Sprintf("are made by %s, but vendor is %s; leave vendor out or change it", makers[0], r.Vendor)))
	}
	return errs
}

// vendor is the one stated, else the one that the models imply, else the default.
func (r Request) vendor(policy Policy) kaiwo.Vendor {
	if r.Vendor == "" {
		if makers := vendorsOf(r.Models, policy.Catalogue); len(makers) > 0 {
			return makers[0]
		}
	}
	return cmp.Or(r.Vendor, policy.DefaultVendor)
}

func (r Request) acceptsModel(model string) bool {
	return len(r.Models) == 0 || slices.ContainsFunc(r.Models, func(wanted string) bool { return modelMatches(wanted, model) })
}
