package partitioning

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// conflictDelay is short, since the node may be out of service meanwhile.
const conflictDelay = 20 * time.Millisecond

// nodeController works by node and not by NodePartitioning, so that two plans never
// act on one node at once, and a hold whose NodePartitioning is gone is still looked after.
type nodeController struct {
	resolver

	client   client.Client
	live     client.Reader
	recorder events.EventRecorder
	excluded func(labels.Set) bool
	// ownNamespace has Kaiwo's pods, which are not drained.
	ownNamespace string

	// turnstile lets one node at a time count the slots and take one.
	turnstile sync.Mutex
	// waking is set while a wake-up of the waiting nodes is due.
	waking atomic.Bool
}

func (c *nodeController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	wake, err := c.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: wake}, nil
}

func (c *nodeController) reconcile(ctx context.Context, name string) (wake time.Duration, err error) {
	node, parts, err := c.read(ctx, name)
	if err != nil {
		return 0, err
	}
	for i := range parts {
		r := &run{nodeController: c, part: &parts[i], saved: parts[i].DeepCopy(), siblings: parts}
		if uid := parts[i].Spec.NodeUID; node != nil && (uid == "" || uid == node.UID) {
			r.node = node
		}
		if err := r.advance(ctx); err != nil {
			return 0, err
		}
		wake = sooner(wake, r.wake)
	}
	return wake, c.tidy(ctx, node, parts)
}

// read returns a nil node if it is gone. While a node is out of service, it trusts no cache.
func (c *nodeController) read(ctx context.Context, name string) (*corev1.Node, []infra.NodePartitioning, error) {
	var cached infra.NodePartitioningList
	if err := c.client.List(ctx, &cached, client.MatchingFields{byNode: name}); err != nil {
		return nil, nil, err
	}
	node, err := getNode(ctx, c.client, name)
	_, held := holdOn(node)
	if err != nil || !held && !slices.ContainsFunc(cached.Items, func(part infra.NodePartitioning) bool { return part.Status.Phase.Active() }) {
		return node, cached.Items, err
	}

	if node, err = getNode(ctx, c.live, name); err != nil {
		return nil, nil, err
	}
	var names []string
	if h, _ := holdOn(node); h.Name != "" {
		names = append(names, h.Name)
	}
	for _, part := range cached.Items {
		names = append(names, part.Name)
	}
	var parts []infra.NodePartitioning
	for _, partName := range slices.Compact(slices.Sorted(slices.Values(names))) {
		var part infra.NodePartitioning
		if err := c.live.Get(ctx, client.ObjectKey{Name: partName}, &part); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		} else if part.Spec.NodeName == name {
			parts = append(parts, part)
		}
	}
	return node, parts, nil
}

func getNode(ctx context.Context, reader client.Reader, name string) (*corev1.Node, error) {
	var node corev1.Node
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &node, nil
}

// tidy gives back a held node that nobody works on, if its hardware is untouched
// or an admin has put it back into service. It waits for any rival to finish.
func (c *nodeController) tidy(ctx context.Context, node *corev1.Node, parts []infra.NodePartitioning) error {
	h, held := holdOn(node)
	if !held || slices.ContainsFunc(parts, func(part infra.NodePartitioning) bool { return part.UID == h.Run && atWork(&part) }) {
		return nil
	}
	return patchNode(ctx, c.client, node, func(node *corev1.Node) {
		switch rival := rivalOn(node) != ""; {
		case rival || h.Touched && h.Contested:
			if !h.Touched {
				removeManagersTaints(node)
			}
			h.Contested = rival
			h.cordon(node)
		case !h.Touched || !node.Spec.Unschedulable && !hasManagersTaint(node):
			release(node)
		}
	})
}

// atWork is false for one that was deleted and let go of in this pass.
func atWork(part *infra.NodePartitioning) bool {
	return part.Status.Phase.Active() && (part.DeletionTimestamp == nil || slices.Contains(part.Finalizers, finalizer))
}

// sooner takes zero for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
