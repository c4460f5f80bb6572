// Package controllers assembles the three partitioning controllers, for the operator and for tests alike.
package controllers

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/node"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/plan"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/policy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
)

// Options are what the controllers need besides a manager.
type Options struct {
	Settings settings.Settings
	// Snapshot returns the latest inventory of devices and pending Workloads.
	Snapshot func(context.Context) (*inventory.Snapshot, error)
	// NextSnapshot returns a channel that is closed once there is a newer one.
	NextSnapshot func() <-chan struct{}
	// OwnNamespace has Kaiwo's pods, which are never drained.
	OwnNamespace string
	Recorder     events.EventRecorder
	Clock        clock.WithDelayedExecution
}

// Setup adds the controllers, and the cache indexes that they share, to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, o Options) error {
	if err := occupancy.AddIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	cached, live := mgr.GetClient(), mgr.GetAPIReader()
	resolver, err := profile.NewResolver(cached, live, o.Settings, o.Clock)
	if err != nil {
		return err
	}
	reporter := report.Reporter{Client: cached, Recorder: o.Recorder, Clock: o.Clock}
	plans := &plan.Controller{Client: cached, Live: live, Reporter: reporter, Inspector: resolver.Inspector}
	cordons := occupancy.NewCordonCheck(cached, live)
	policies := &policy.Controller{
		Client: cached, Reporter: reporter, Resolver: resolver, Snapshot: o.Snapshot, NextSnapshot: o.NextSnapshot, Clock: o.Clock,
		Cordons: cordons,
	}
	nodes := &node.Controller{
		Client: cached, Live: live, Reporter: reporter, Resolver: resolver, Clock: o.Clock, Cordons: cordons,
		Excluded: o.Settings.Excluded(), OwnNamespace: o.OwnNamespace,
	}
	return errors.Join(plans.Setup(mgr), policies.Setup(mgr), nodes.Setup(ctx, mgr))
}
