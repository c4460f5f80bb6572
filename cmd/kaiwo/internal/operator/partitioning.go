package operator

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning"
)

// partitioningRetry is how often the operator tries again to read the kinds that partitioning needs.
const partitioningRetry = 5 * time.Second

// addPartitioning adds the partitioning controllers to a manager, unless the settings turn them off.
//
// An informer that cannot list its kind keeps the whole manager from starting, and the webhooks with it. So if a CRD or a right that
// only partitioning needs is missing, the rest of the operator starts without it, and it is added when that has been mended.
func addPartitioning(ctx context.Context, mgr ctrl.Manager, s settings.Settings, inv *inventory.Inventory, namespace string) error {
	started := make(chan struct{})
	inv.WatchPoliciesAfter(started)
	if s.DisablePartitioning {
		return nil
	}
	start := func() error {
		close(started)
		return errors.Join(partitioning.Setup(ctx, mgr, s, inv, namespace), metrics.Registry.Register(partitioningCounts{mgr.GetCache()}))
	}
	obstacle := canReadPartitioning(ctx, mgr.GetAPIReader())
	if obstacle == nil {
		return start()
	}
	ctrl.Log.Error(obstacle, "Partitioning waits until its kinds can be read; the setting disablePartitioning turns it off")
	return mgr.Add(onEveryReplica(func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(partitioningRetry):
			}
			if canReadPartitioning(ctx, mgr.GetAPIReader()) == nil {
				return start()
			}
		}
	}))
}

// canReadPartitioning tries to list each kind that only the partitioning controllers watch.
func canReadPartitioning(ctx context.Context, api client.Reader) error {
	for _, list := range []client.ObjectList{
		&infra.PartitioningPlanList{}, &infra.PartitioningPolicyList{}, &infra.PartitioningProfileList{}, &infra.NodePartitioningList{},
		&appsv1.DaemonSetList{}, &policyv1.PodDisruptionBudgetList{},
	} {
		if err := api.List(ctx, list, client.Limit(1)); err != nil {
			return err
		}
	}
	return nil
}

// onEveryReplica is a function that the manager runs whether or not the replica leads.
type onEveryReplica func(context.Context) error

func (onEveryReplica) NeedLeaderElection() bool {
	return false
}

func (run onEveryReplica) Start(ctx context.Context) error {
	return run(ctx)
}
