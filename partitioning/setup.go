// Package partitioning changes how the GPUs of a node are partitioned, with the help of each vendor's own partition manager.
//
// An admin writes a PartitioningPlan, which gives nodes a fixed layout, or a PartitioningPolicy, which follows demand. Either makes a
// NodePartitioning for each node that has to change, and the node controller takes that node through drain, apply and verify.
// The three controllers are in internal/plan, internal/policy and internal/node.
package partitioning

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/controllers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
)

// Setup adds the partitioning controllers to a manager. Pods in ownNamespace are never drained.
func Setup(ctx context.Context, mgr ctrl.Manager, s settings.Settings, inv *inventory.Inventory, ownNamespace string) error {
	return controllers.Setup(ctx, mgr, controllers.Options{
		Settings: s, Snapshot: inv.Snapshot, NextSnapshot: inv.Next, OwnNamespace: ownNamespace,
		Recorder: mgr.GetEventRecorder("kaiwo"), Clock: clock.RealClock{},
	})
}

// CachedEvents returns the cache options that Setup needs. They limit the cached Events to those in which a manager reports results.
func CachedEvents() map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{&corev1.Event{}: {Field: managers.ResultEvents}}
}
