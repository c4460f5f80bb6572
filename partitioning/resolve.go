package partitioning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// resolver has a driver for each manager, by name.
type resolver struct {
	drivers   map[string]driver.Driver
	inspector *inspect.Inspector
	// slices is nil on a cluster without Dynamic Resource Allocation.
	slices client.Reader
}

func newResolver(cached client.Client, live client.Reader, s settings.Settings) (resolver, error) {
	r := resolver{drivers: map[string]driver.Driver{}, inspector: inspect.New(s)}
	for _, m := range managers {
		r.drivers[m.Name] = m.New(cached, live, s)
	}
	hasDRA, err := flavors.ServesDRA(cached.RESTMapper())
	if hasDRA {
		r.slices = live
	}
	return r, err
}

// resolve works out what a profile comes to on a node, and changes nothing.
// It returns a *driver.Obstacle if the profile cannot be applied there.
func (r resolver) resolve(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) (driver.Resolution, error) {
	if err := r.matchTarget(node, profile); err != nil {
		return driver.Resolution{}, err
	}
	var skips []*driver.Obstacle
	for _, m := range candidates(node, profile) {
		if err := r.checkNoDRA(ctx, node, m.Vendor); err != nil {
			return driver.Resolution{}, err
		}
		resolution, err := r.drivers[m.Name].Resolve(ctx, node, profile)
		obstacle, stopped := errors.AsType[*driver.Obstacle](err)
		if !stopped || obstacle.Verdict != driver.Skip {
			resolution.Driver = m.Name
			return resolution, err
		}
		skips = append(skips, obstacle)
	}
	if len(skips) == 1 {
		return driver.Resolution{}, skips[0]
	}
	return driver.Resolution{}, driver.Skip.Because("NoSuitableGPUs", "The node has no GPUs that Kaiwo can re-partition.")
}

// checkNoDRA leaves a node to its DRA driver, which may own the layout, and which offers no devices that a change could be verified by.
func (r resolver) checkNoDRA(ctx context.Context, node *corev1.Node, vendor kaiwo.Vendor) error {
	var published resourcev1.ResourceSliceList
	if r.slices != nil {
		if err := r.slices.List(ctx, &published, client.MatchingFields{resourcev1.ResourceSliceSelectorNodeName: node.Name}); err != nil {
			return fmt.Errorf("listing the node's ResourceSlices: %w", err)
		}
	}
	if metav1.HasAnnotation(node.ObjectMeta, keys.Claimable) || slices.ContainsFunc(published.Items, func(slice resourcev1.ResourceSlice) bool {
		return inspect.DriverOf(vendor) == slice.Spec.Driver
	}) {
		return driver.Skip.Because("UsesDRA", "A DRA driver offers the node's GPUs, and Kaiwo leaves their layout to it.")
	}
	return nil
}

// candidates goes by the node's resources first, since a label may be about the chip that drives its console.
func candidates(node *corev1.Node, profile infra.ProfileSpec) []driver.Manager {
	readers := slices.DeleteFunc(slices.Clone(managers), func(m driver.Manager) bool { return !m.Reads(profile) })
	offering := slices.DeleteFunc(slices.Clone(readers), func(m driver.Manager) bool {
		for name, capacity := range node.Status.Capacity {
			if vendor, _ := inspect.VendorOf(name); vendor == m.Vendor && capacity.Sign() > 0 {
				return false
			}
		}
		return true
	})
	if len(offering) > 0 {
		return offering
	}
	return readers
}

func (r resolver) matchTarget(node *corev1.Node, profile infra.ProfileSpec) error {
	if profile.TargetSelector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(profile.TargetSelector)
	if err != nil {
		return driver.Fail.Because("InvalidProfile", "The profile's targetSelector is malformed: %v.", err)
	}
	if !selector.Matches(labelsOf(r.inspector, node)) {
		return driver.Skip.Because("ProfileMismatch", "The node does not match the profile's targetSelector, %s.", selector)
	}
	return nil
}
