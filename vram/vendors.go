package vram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// vendors returns the vendors whose devices serve the request: the one that it states, else those that it has images for, else the one
// that its models imply, else the default.
func (r Request) vendors(pools []Pool, policy Policy) []kaiwo.Vendor {
	switch {
	case r.Vendor == "" && len(r.Vendors) > 0:
		return r.Vendors
	case r.Vendor != "" || len(r.Models) == 0:
		return []kaiwo.Vendor{cmp.Or(r.Vendor, policy.DefaultVendor)}
	}
	makers := policy.Catalogue.vendorsOf(r.Models)
	if len(makers) == 0 {
		for _, pool := range pools {
			if r.accepts(pool.Device) {
				makers = append(makers, pool.Device.Vendor)
			}
		}
	}
	if len(makers) == 0 || slices.Contains(makers, policy.DefaultVendor) {
		return []kaiwo.Vendor{policy.DefaultVendor}
	}
	return []kaiwo.Vendor{slices.Min(makers)}
}

// namesNoKnownModel says whether the request leaves its vendor to models of which neither the catalogue nor the pools know any.
func (r Request) namesNoKnownModel(pools []Pool, catalogue Catalogue) bool {
	return r.Vendor == "" && len(r.Vendors) == 0 && len(r.Models) > 0 && len(catalogue.vendorsOf(r.Models)) == 0 &&
		!slices.ContainsFunc(pools, func(pool Pool) bool { return r.accepts(pool.Device) })
}

// lacksImageFor says whether the work has images by vendor, and none for this one.
func (r Request) lacksImageFor(vendor kaiwo.Vendor) bool {
	return len(r.Vendors) > 0 && !slices.Contains(r.Vendors, vendor)
}

// checkMakers says what is wrong with the vendors of the request's models, or "" if nothing is.
func (r Request) checkMakers(makers []kaiwo.Vendor) string {
	lacking := slices.IndexFunc(makers, r.lacksImageFor)
	switch {
	case len(makers) > 1 && len(r.Vendors) == 0:
		return "are made by " + list(makers) + "; an image is built for one vendor, so keep to that one's models"
	case r.Vendor != "" && slices.ContainsFunc(makers, func(maker kaiwo.Vendor) bool { return maker != r.Vendor }):
		return fmt.Sprintf("are made by %s, but vendor is %s; leave vendor out or change it", list(makers), r.Vendor)
	case lacking >= 0:
		return fmt.Sprintf("include one made by %s, for which images has no image; add one, or leave that model out", makers[lacking])
	}
	return ""
}

// matchVendor returns why a pool of some vendor's devices is of no use, or nil if the vendor serves.
func (s solver) matchVendor(vendor kaiwo.Vendor) *Refusal {
	switch {
	case slices.Contains(s.vendors, vendor):
		return nil
	case s.Request.lacksImageFor(vendor):
		return refusal(VendorNotFound, "made by %s, for which images has no image", vendor)
	}
	return refusal(VendorNotFound, "made by %s, not %s", vendor, s.vendors[0])
}

// refuseVendors explains that the cluster has only other vendors' GPUs, and how to get those.
func (s solver) refuseVendors(present []kaiwo.Vendor) *Refusal {
	wanted := make([]string, len(s.vendors))
	for i, vendor := range s.vendors {
		wanted[i] = string(vendor)
	}
	fix := fmt.Sprintf("Set vendor: %s if the image is built for it.", present[0])
	if i := slices.IndexFunc(present, func(vendor kaiwo.Vendor) bool { return slices.Contains(s.Request.Vendors, vendor) }); i >= 0 {
		fix = fmt.Sprintf("Leave the vendor out to use %s.", present[i])
	} else if len(s.Request.Vendors) > 0 {
		fix = fmt.Sprintf("Add an image for %s to images.", present[0])
	}
	return refusal(VendorNotFound, "The cluster has no %s GPUs, only %s. %s", strings.Join(wanted, " or "), list(present), fix)
}
