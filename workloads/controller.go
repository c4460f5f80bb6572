package workloads

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
)

// +kubebuilder:rbac:groups=kaiwo.silogen.ai,resources=kaiwojobs;kaiwoservices,verbs=get;list;watch
// +kubebuilder:rbac:groups=kaiwo.silogen.ai,resources=kaiwojobs/status;kaiwoservices/status;kaiwojobs/finalizers;kaiwoservices/finalizers,verbs=update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// key names a workload.
type key struct {
	types.NamespacedName

	typ workloadType
}

type controller struct {
	client client.Client
	// live reads past the cache, before anything is concluded from an object's absence.
	live      client.Reader
	recorder  events.EventRecorder
	inventory *inventory.Inventory
	templates *claims.Keeper
	settings  settings.Settings

	waiting     waitingList
	watches     *lateWatches
	overdue     *overdue
	graveyard   graveyard
	disruptions disruptionLog
}

// pass is one reconcile of one workload. It changes the status in memory, and the controller saves it.
type pass struct {
	*controller
	*workload

	key key
	// saved is the workload as the API server has it.
	saved client.Object
	// waits is set if a change in the inventory could matter.
	waits bool
	// lookAgain is for what no watch reports.
	lookAgain time.Duration
	notes     []note
}

// note is an event that is sent once the status is saved.
type note struct {
	typ, reason, message string
}

func (c *controller) Reconcile(ctx context.Context, k key) (reconcile.Result, error) {
	object := k.typ.empty()
	err := c.client.Get(ctx, k.NamespacedName, object)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return reconcile.Result{}, err
	}
	w := workloadOf(object)
	if gone || w.GetDeletionTimestamp() != nil || w.status.Status.Finished() {
		c.waiting.remove(k)
		c.graveyard.forget(k)
		c.disruptions.forget(k)
		c.overdue.forget(k)
		return reconcile.Result{}, nil
	}

	// Listed before the snapshot is read, so that no change after that is missed.
	c.waiting.add(k, w.GetCreationTimestamp().Time)
	p := &pass{controller: c, workload: w, key: k, saved: copyOf(object)}
	if err = p.reconcile(ctx); err == nil {
		err = p.save(ctx)
	}
	switch {
	case apierrors.IsConflict(err):
		// The cache is behind. The event that brings it up to date queues the workload again.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		return reconcile.Result{}, err
	case !p.waits:
		c.waiting.remove(k)
	}
	return reconcile.Result{RequeueAfter: p.lookAgain}, nil
}

func (p *pass) wakeIn(delay time.Duration) {
	if p.lookAgain == 0 || delay < p.lookAgain {
		p.lookAgain = delay
	}
}

// save writes the status if it changed, and then sends the events that go with it.
func (p *pass) save(ctx context.Context) error {
	p.status.ObservedGeneration = p.GetGeneration()
	if equality.Semantic.DeepEqual(p.saved, p.Object) {
		return nil
	}
	before := workloadOf(p.saved).status
	p.noteTransition(before)
	if err := p.client.Status().Update(ctx, p.Object); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("saving the status: %w", err))
	}
	// A refusal is counted when it is first given, and not at each look.
	if refused := meta.FindStatusCondition(p.status.Conditions, kaiwo.ConditionSchedulable); refused != nil && refused.Status == metav1.ConditionFalse &&
		!meta.IsStatusConditionFalse(before.Conditions, kaiwo.ConditionSchedulable) {
		inventory.FromWorkload.Count(vram.Result{Refusal: &vram.Refusal{Reason: vram.Reason(refused.Reason)}})
	}
	for _, n := range p.notes {
		p.recorder.Eventf(p.Object, nil, n.typ, n.reason, "Reconcile", "%s", shorten(n.message, maxEventLength))
	}
	p.saved, p.notes = copyOf(p.Object), nil
	return nil
}

func (p *pass) noteTransition(before *kaiwo.WorkloadStatus) {
	was, is := meta.FindStatusCondition(before.Conditions, kaiwo.ConditionReady), meta.FindStatusCondition(p.status.Conditions, kaiwo.ConditionReady)
	if is == nil || was != nil && was.Reason == is.Reason {
		return
	}
	typ := corev1.EventTypeNormal
	if state := p.status.Status; state == kaiwo.StateError || state == kaiwo.StateFailed || state == kaiwo.StateTerminating || is.Reason == reasonPodsNotStarting || is.Reason == reasonEditBlocked {
		typ = corev1.EventTypeWarning
	}
	p.notes = append(p.notes, note{typ, is.Reason, is.Message})
}

func copyOf(object client.Object) client.Object {
	copied, _ := object.DeepCopyObject().(client.Object)
	return copied
}
