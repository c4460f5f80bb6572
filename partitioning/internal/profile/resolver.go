// Package profile works out what a PartitioningProfile means for a node: which driver applies it, and what devices it gives.
package profile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
)

// Resolver has a driver for each manager, and picks the one that suits a node.
type Resolver struct {
	Inspector *inspect.Inspector

	// drivers are by the name of their manager.
	drivers map[string]driver.Driver
	// resourceSlices is nil on a cluster without Dynamic Resource Allocation.
	resourceSlices client.Reader
}

// NewResolver makes the drivers. They use cached for most things, and live where they must not see an old state.
func NewResolver(cached client.Client, live client.Reader, s settings.Settings, c clock.PassiveClock) (*Resolver, error) {
	r := &Resolver{drivers: map[string]driver.Driver{}, Inspector: inspect.New(s)}
	for _, m := range managers.All {
		r.drivers[m.Name] = m.New(cached, live, s)
		if timed, readsTime := r.drivers[m.Name].(interface{ SetClock(clock.PassiveClock) }); readsTime {
			timed.SetClock(c)
		}
	}
	hasDRA, err := flavors.ServesDRA(cached.RESTMapper())
	if hasDRA {
		r.resourceSlices = live
	}
	return r, err
}

// DriverOf returns the driver that applies a target.
func (r *Resolver) DriverOf(target *infra.Target) driver.Driver {
	return r.drivers[managers.Of(target).Name]
}

// Resolve works out what a profile means for a node, and changes nothing.
// It returns a *driver.Obstacle if the profile cannot be applied there.
func (r *Resolver) Resolve(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (driver.Resolution, error) {
	if err := r.CheckTargetSelector(node, spec); err != nil {
		return driver.Resolution{}, err
	}
	var skips []*driver.Obstacle
	for _, m := range candidateManagers(node, spec) {
		if err := r.checkNoDRA(ctx, node, m.Vendor); err != nil {
			return driver.Resolution{}, err
		}
		resolution, err := r.drivers[m.Name].Resolve(ctx, node, spec)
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

// CheckTargetSelector returns a *driver.Obstacle if the profile has a targetSelector that the node does not match.
func (r *Resolver) CheckTargetSelector(node *corev1.Node, spec infra.ProfileSpec) error {
	if spec.TargetSelector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.TargetSelector)
	if err != nil {
		return driver.Fail.Because("InvalidProfile", "The profile's targetSelector is malformed: %v.", err)
	}
	if !selector.Matches(selection.Labels(r.Inspector, node)) {
		return driver.Skip.Because("ProfileMismatch", "The node does not match the profile's targetSelector, %s.", selector)
	}
	return nil
}

// checkNoDRA skips a node whose GPUs a DRA driver offers. That driver may own the layout,
// and the node has no allocatable devices by which we could verify a change.
func (r *Resolver) checkNoDRA(ctx context.Context, node *corev1.Node, vendor kaiwo.Vendor) error {
	var published resourcev1.ResourceSliceList
	if r.resourceSlices != nil {
		onNode := client.MatchingFields{resourcev1.ResourceSliceSelectorNodeName: node.Name}
		if err := r.resourceSlices.List(ctx, &published, onNode); err != nil {
			return fmt.Errorf("listing the node's ResourceSlices: %w", err)
		}
	}
	isVendors := func(slice resourcev1.ResourceSlice) bool { return inspect.DriverOf(vendor) == slice.Spec.Driver }
	if metav1.HasAnnotation(node.ObjectMeta, keys.Claimable) || slices.ContainsFunc(published.Items, isVendors) {
		return driver.Skip.Because("UsesDRA", "A DRA driver offers the node's GPUs, and Kaiwo leaves their layout to it.")
	}
	return nil
}

// candidateManagers lists the managers that may apply a profile to a node. It prefers those whose vendor's devices the node offers,
// because a vendor's label may only be about the chip that drives the node's console.
func candidateManagers(node *corev1.Node, spec infra.ProfileSpec) []driver.Manager {
	readers := slices.DeleteFunc(slices.Clone(managers.All), func(m driver.Manager) bool { return !m.Reads(spec) })
	offering := slices.DeleteFunc(slices.Clone(readers), func(m driver.Manager) bool { return !offersDevicesOf(node, m.Vendor) })
	if len(offering) > 0 {
		return offering
	}
	return readers
}

func offersDevicesOf(node *corev1.Node, wanted kaiwo.Vendor) bool {
	for name, capacity := range node.Status.Capacity {
		if vendor, _ := inspect.VendorOf(name); vendor == wanted && capacity.Sign() > 0 {
			return true
		}
	}
	return false
}
