package partitioning

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// resolver has a driver for each manager, by name.
type resolver struct {
	drivers   map[string]driver.Driver
	inspector *inspect.Inspector
}

func newResolver(cached client.Client, live client.Reader, s settings.Settings) resolver {
	r := resolver{drivers: map[string]driver.Driver{}, inspector: inspect.New(s)}
	for _, m := range managers {
		r.drivers[m.Name] = m.New(cached, live, s)
	}
	return r
}

// resolve works out what a profile comes to on a node, and changes nothing.
// It returns a *driver.Obstacle if the profile cannot be applied there.
func (r resolver) resolve(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) (driver.Resolution, error) {
	if err := r.matchTarget(node, profile); err != nil {
		return driver.Resolution{}, err
	}
	var skips []*driver.Obstacle
	for _, m := range candidates(node, profile) {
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
