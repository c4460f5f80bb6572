// Package managers lists the vendors' partition managers that Kaiwo can drive, and answers the questions that concern all of them.
package managers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/mig"
)

// All has one entry for each driver. DCM must stay first, because a stored target that names no driver is DCM's.
var All = []driver.Manager{dcm.Manager, mig.Manager}

// ResultEvents selects the Events in which a manager reports its results. Their source.host is the node.
var ResultEvents = dcm.Events

// Of returns the manager that applies a target.
func Of(target *infra.Target) driver.Manager {
	return All[max(0, slices.IndexFunc(All, func(m driver.Manager) bool { return m.Name == target.Driver }))]
}

// OfNode returns the manager for the vendor in a node's flavor labels. If that vendor has none, it returns the first.
func OfNode(node *corev1.Node) driver.Manager {
	return All[max(0, slices.IndexFunc(All, func(m driver.Manager) bool { return string(m.Vendor) == node.Labels[keys.NodeVendor] }))]
}

// Taints returns the taints that the managers need on a node while they work.
func Taints() []corev1.Taint {
	var taints []corev1.Taint
	for _, m := range All {
		if m.Taint != nil {
			taints = append(taints, *m.Taint)
		}
	}
	return taints
}
