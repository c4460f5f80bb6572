// Package controller reconciles KaiwoJobs and KaiwoServices. It makes each one's child, carries edits to it, moves it while it waits,
// makes it again after an eviction, ends it past its duration, and says in the status how it is doing.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// +kubebuilder:rbac:groups=kaiwo.silogen.ai,resources=kaiwojobs;kaiwoservices,verbs=get;list;watch
// +kubebuilder:rbac:groups=kaiwo.silogen.ai,resources=kaiwojobs/status;kaiwoservices/status;kaiwojobs/finalizers;kaiwoservices/finalizers,verbs=update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Dependencies are what the controller works with.
type Dependencies struct {
	// Client reads from the cache. Live reads past it, before anything is concluded from an object's absence.
	Client    client.Client
	Live      client.Reader
	Recorder  events.EventRecorder
	Inventory Inventory
	Templates ClaimTemplates
	Settings  settings.Settings
	Clock     clock.Clock
	// Logs reads a pod's log, which is where a download reports its progress.
	Logs func(context.Context, client.ObjectKey, *corev1.PodLogOptions) ([]byte, error)
}

// Inventory is the part of inventory.Inventory that the controller uses.
type Inventory interface {
	Snapshot(context.Context) (*inventory.Snapshot, error)
	Decide(ctx context.Context, run string, decide func(*inventory.Snapshot) *inventory.Decision) error
	Withdraw(run string)
	Changed() <-chan struct{}
}

// ClaimTemplates makes the DRA ResourceClaimTemplates that pods name, before Kueue looks for them.
type ClaimTemplates interface {
	Prepare(ctx context.Context, namespace string, pods []*corev1.PodSpec) error
}

// key names a KaiwoJob or a KaiwoService.
type key struct {
	types.NamespacedName

	typ parent.Type
}

func keyOf(p *parent.Parent) key {
	return key{client.ObjectKeyFromObject(p), p.Type}
}

// controller reconciles both KaiwoJobs and KaiwoServices, which this package calls parents.
type controller struct {
	Dependencies

	// watchKind starts the watch on a kind of child if it has none yet, and says whether the cluster has that kind.
	watchKind func(child.Kind) (installed bool, err error)

	// These hold what the controller knows beyond the objects. All of it may be lost in a restart.
	waiting      *waitingList
	ending       endingRuns
	lastChildren byParent[lastChild]
	deleted      byParent[deletedChild]
	disruptions  byParent[disruption]
	stuck        byParent[stuckPod]
	eventsRead   byParent[eventsRead]
	progressRead byParent[progressRead]
	attendance   byParent[attendance]
	// refusalsRead has a value of that type for each namespace. Passes take turns at it, so that they do not all read at once.
	refusalsRead    *lru.Cache
	readingRefusals sync.Mutex
	// podPreemptions has Kueue's record of the last preemption of a Deployment's pod.
	podPreemptions byParent[*metav1.Condition]
	// standbyRefused has the UID of a child for which the API server takes no standby.
	standbyRefused byParent[types.UID]
	// failingSince is when a parent's passes began to fail, and passedOverSince when Kueue began to leave it waiting beside free GPUs.
	failingSince, passedOverSince byParent[time.Time]
	// movingFrom has the choices that a child which is being moved must not get again, although they may seem to have room.
	movingFrom byParent[[]kaiwo.Choice]
	// newestReplicaSets saves reading a Deployment's ReplicaSets in each pass of a rollout.
	newestReplicaSets byParent[newestReplicaSet]
	shrunkSets        byParent[shrunkSet]
	othersEdits       byParent[othersEdits]
	// superseded has the resource versions that the controller's own last writes have replaced.
	superseded byParent[map[string]bool]
}

func newController(deps Dependencies) *controller {
	return &controller{
		Dependencies: deps, waiting: newWaitingList(), ending: endingRuns{since: map[string]time.Time{}},
		refusalsRead: lru.New(namespacesRead),
	}
}

// pass is one reconcile of one parent. It changes the status in memory, and saves it at the end.
type pass struct {
	*controller
	*parent.Parent

	key key
	// saved is the parent as the API server has it.
	saved *parent.Parent
	// snapshot is the inventory's latest at the start of the pass.
	snapshot *inventory.Snapshot
	// waitsFor groups the parent on the waiting list: it is equal for parents to which the same changes in the inventory matter.
	// It is empty if no such change could matter.
	waitsFor string
	// standbys are those that the pass keeps, the best first. Prebuilt names the one on which the child runs, which is kept too.
	standbys []standby.Standby
	prebuilt string
	// awaitsTurn is set if older parents must have their standbys before this one gets another.
	awaitsTurn bool
	// lookAgain is when to reconcile again, for what no watch reports.
	lookAgain time.Duration
	// events are sent once the status is saved.
	events []event
}

// event is a Kubernetes Event on the parent that has yet to be sent.
type event struct {
	typ, reason, message string
}

// Reconcile brings one parent and its child in step.
func (c *controller) Reconcile(ctx context.Context, k key) (reconcile.Result, error) {
	defer c.waiting.passEnded()
	object := k.typ.NewObject()
	err := c.Client.Get(ctx, k.NamespacedName, object)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	p := &pass{controller: c, Parent: parent.Of(object), key: k, saved: parent.Of(copyOf(object))}
	if err != nil || p.GetDeletionTimestamp() != nil || p.Status.Status.Finished() && !p.StartsAgain() {
		c.forget(k)
		return reconcile.Result{}, errors.Join(p.leaveQueue(ctx), p.dropOtherStandbys(ctx))
	}
	if c.superseded.get(k)[p.GetResourceVersion()] {
		// The cache has not seen the last write yet, so another could only conflict. The event of that write queues the parent again.
		return reconcile.Result{}, nil
	}
	c.superseded.forget(k)

	switch err := p.run(ctx); {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		return reconcile.Result{}, errors.Join(err, p.dropStandbysIfFailing(ctx))
	}
	c.failingSince.forget(k)
	return reconcile.Result{RequeueAfter: p.lookAgain}, nil
}

// forget drops what is kept in memory about a parent that is gone or has finished.
func (c *controller) forget(k key) {
	c.waiting.remove(k)
	c.lastChildren.forget(k)
	c.deleted.forget(k)
	c.disruptions.forget(k)
	c.podPreemptions.forget(k)
	c.stuck.forget(k)
	c.eventsRead.forget(k)
	c.progressRead.forget(k)
	c.attendance.forget(k)
	c.standbyRefused.forget(k)
	c.failingSince.forget(k)
	c.movingFrom.forget(k)
	c.passedOverSince.forget(k)
	c.newestReplicaSets.forget(k)
	c.shrunkSets.forget(k)
	c.othersEdits.forget(k)
	c.superseded.forget(k)
}

// run reconciles the parent, saves its status, and puts it on the waiting list or takes it off.
func (p *pass) run(ctx context.Context) (err error) {
	if p.snapshot, err = p.Inventory.Snapshot(ctx); err != nil {
		return err
	}
	if err = p.reconcile(ctx); err == nil {
		err = p.save(ctx)
	}
	if err == nil {
		err = p.dropOtherStandbys(ctx)
	}
	if err != nil {
		p.Inventory.Withdraw(p.RunID())
	}
	if err != nil || p.waitsFor == "" {
		// After an error the parent is retried with a back-off, and must not keep others from being looked at meanwhile.
		p.waiting.remove(p.key)
		return err
	}
	return p.joinWaitingList(ctx)
}

// wakeIn asks for another pass after a delay. The shortest delay of a pass wins.
func (p *pass) wakeIn(delay time.Duration) {
	if p.lookAgain == 0 || delay < p.lookAgain {
		p.lookAgain = delay
	}
}

// now is in whole seconds, as the API server stores times.
func (c *controller) now() metav1.Time {
	return metav1.NewTime(c.Clock.Now()).Rfc3339Copy()
}

// save writes the status if it has changed, and then sends the events that go with it.
func (p *pass) save(ctx context.Context) error {
	p.Status.ObservedGeneration, p.Status.TotalGPUs = p.GetGeneration(), 0
	if choice := p.Status.GPU; choice != nil {
		p.Status.TotalGPUs = int64(choice.Count) * int64(choice.Replicas)
	}
	if equality.Semantic.DeepEqual(p.saved.Object, p.Object) {
		return nil
	}
	p.noteTransition()
	if err := p.Client.Status().Update(ctx, p.Object); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("saving the status: %w", err))
	}
	if version := p.saved.GetResourceVersion(); version != p.GetResourceVersion() {
		p.superseded.update(p.key, func(versions map[string]bool) map[string]bool {
			return merged(versions, map[string]bool{version: true})
		})
	}
	// A refusal is counted when it is first given, and not at each look.
	refused := func(status *kaiwo.WorkloadStatus) bool {
		return meta.IsStatusConditionFalse(status.Conditions, kaiwo.ConditionSchedulable)
	}
	if refused(p.Status) && !refused(p.saved.Status) {
		reason := meta.FindStatusCondition(p.Status.Conditions, kaiwo.ConditionSchedulable).Reason
		inventory.FromWorkload.Count(vram.Result{Refusal: &vram.Refusal{Reason: vram.Reason(reason)}})
	}
	for _, e := range p.events {
		p.Recorder.Eventf(p.Object, nil, e.typ, e.reason, "Reconcile", "%s", printable(e.message, maxEventLength))
	}
	p.saved, p.events = parent.Of(copyOf(p.Object)), nil
	return nil
}

func copyOf(object client.Object) client.Object {
	copied, _ := object.DeepCopyObject().(client.Object)
	return copied
}
