// Package node is the controller that re-partitions one node at a time, as its NodePartitioning says.
//
// The node goes through a fixed list of steps, one for each phase: preflight, drain, apply, restart of the vendor's agents, and verify.
// Every step is safe to repeat, and all progress is stored in the cluster, so the controller may crash at any write.
// Afterwards the controller watches the node, and verifies it again whenever its real layout is in doubt.
package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

// Controller reconciles by node name and not by NodePartitioning. So two plans never act on one node at once,
// and a hold whose NodePartitioning is gone is still looked after.
type Controller struct {
	// Client reads from the cache, and Live from the API server.
	Client   client.Client
	Live     client.Reader
	Reporter report.Reporter
	Resolver *profile.Resolver
	Clock    clock.WithDelayedExecution
	Cordons  *occupancy.CordonCheck
	// Excluded says whether the settings keep a node with these labels out of all flavors.
	Excluded func(labels.Set) bool
	// OwnNamespace has Kaiwo's pods, which are never drained.
	OwnNamespace string

	// slotLock lets only one worker at a time count a plan's slots and take one.
	slotLock sync.Mutex
	// wakeScheduled is set while a wake-up of the waiting nodes is due.
	wakeScheduled atomic.Bool
}

// Reconcile advances each NodePartitioning of the node that the request names.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	requeueAfter, err := c.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: watches.RetryDelay}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

func (c *Controller) reconcile(ctx context.Context, name string) (requeueAfter time.Duration, err error) {
	node, nps, err := c.read(ctx, name)
	if err != nil {
		return 0, err
	}
	waitsFor, err := c.watchLayout(ctx, node, nps)
	if err != nil {
		return 0, err
	} else if waitsFor != nil {
		requeueAfter = waitsFor.Recheck
	}
	for i := range nps {
		p := &pass{Controller: c, np: &nps[i], saved: nps[i].DeepCopy(), siblings: nps, recheckWaitsFor: waitsFor}
		if uid := nps[i].Spec.NodeUID; node != nil && (uid == "" || uid == node.UID) {
			p.node = node
		}
		if err := p.advance(ctx); err != nil {
			return 0, err
		}
		requeueAfter = sooner(requeueAfter, p.requeueAfter)
	}
	return requeueAfter, c.tidyLeftoverHold(ctx, node, nps)
}

// read returns a node, or nil if it is gone, and its NodePartitionings.
// While the node is out of service they come from the API server, because a step must never act on an old state.
func (c *Controller) read(ctx context.Context, name string) (*corev1.Node, []infra.NodePartitioning, error) {
	var cached infra.NodePartitioningList
	if err := c.Client.List(ctx, &cached, client.MatchingFields{byNode: name}); err != nil {
		return nil, nil, err
	}
	node, err := getNode(ctx, c.Client, name)
	_, held := state.HoldOn(node)
	active := slices.ContainsFunc(cached.Items, func(np infra.NodePartitioning) bool { return np.Status.Phase.Active() })
	if err != nil || !held && !active && !state.VerifiedOn(node).Rechecking() {
		return node, cached.Items, err
	}

	if node, err = getNode(ctx, c.Live, name); err != nil {
		return nil, nil, err
	}
	var names []string
	if h, _ := state.HoldOn(node); h.Name != "" {
		names = append(names, h.Name)
	}
	for _, np := range cached.Items {
		names = append(names, np.Name)
	}
	var nps []infra.NodePartitioning
	for _, npName := range slices.Compact(slices.Sorted(slices.Values(names))) {
		var np infra.NodePartitioning
		if err := c.Live.Get(ctx, client.ObjectKey{Name: npName}, &np); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		if np.Spec.NodeName == name {
			nps = append(nps, np)
		}
	}
	return node, nps, nil
}

// getNode returns nil if the node does not exist.
func getNode(ctx context.Context, reader client.Reader, name string) (*corev1.Node, error) {
	var node corev1.Node
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &node, nil
}

// tidyLeftoverHold looks after a hold whose NodePartitioning has ended or is gone. It releases the node if its hardware is untouched,
// or if an admin has put it back into service. While another operator has the node, the hold stays.
func (c *Controller) tidyLeftoverHold(ctx context.Context, node *corev1.Node, nps []infra.NodePartitioning) error {
	h, held := state.HoldOn(node)
	if !held || slices.ContainsFunc(nps, func(np infra.NodePartitioning) bool { return np.UID == h.UID && inProgress(&np) }) {
		return nil
	}
	return c.patchNode(ctx, node, func(node *corev1.Node) {
		switch contested := managers.OtherHolder(node) != ""; {
		case contested || h.Touched && h.Contested:
			if !h.Touched {
				removeManagerTaints(node)
			}
			h.Contested = contested
			h.Cordon(node)
		case !h.Touched || !node.Spec.Unschedulable && !hasManagerTaint(node):
			release(node)
		}
	})
}

// inProgress says whether a NodePartitioning is at work on its node. One that is deleted and has just lost its finalizer is not.
func inProgress(np *infra.NodePartitioning) bool {
	return np.Status.Phase.Active() && (np.DeletionTimestamp == nil || slices.Contains(np.Finalizers, finalizer))
}

// sooner returns the shorter of two delays, where zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
