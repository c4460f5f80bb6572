package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// +kubebuilder:rbac:groups=apps,resources=replicasets,verbs=get

// deploymentRevision is the annotation that a Deployment shares with the ReplicaSet of its present template.
const deploymentRevision = "deployment.kubernetes.io/revision"

// rollout is the pods of a Deployment that is changing from one template to another, the oldest first.
type rollout []replica

// replica is a pod of a Deployment, which may be terminating.
type replica struct {
	*corev1.Pod

	// workload is nil if Kueue has none for the pod.
	workload *kueue.Workload
	// old and updated say whether the pod is of an earlier template or the present one. Neither is set until the Deployment's controller
	// has seen the last edit.
	old, updated bool
}

func (r replica) stopping() bool { return r.DeletionTimestamp != nil }
func (r replica) hasQuota() bool { return holds(r.workload) && !r.stopping() }
func (r replica) pending() bool {
	return r.workload != nil && r.workload.Status.Admission == nil && !r.stopping()
}

func (r replica) ready() bool {
	return !r.stopping() && slices.ContainsFunc(r.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// starting says whether a new pod has quota and does not serve yet.
func (r replica) starting() bool { return r.updated && r.hasQuota() && !r.ready() }

func (r rollout) where(keep func(replica) bool) rollout {
	return slices.DeleteFunc(slices.Clone(r), func(one replica) bool { return !keep(one) })
}

// underWay says whether old pods still have GPUs, or new ones are starting.
func (r rollout) underWay() bool {
	return slices.ContainsFunc(r, func(one replica) bool { return !one.updated && holds(one.workload) || one.starting() })
}

// newestReplicaSet is the name of the ReplicaSet that a Deployment had at one revision.
type newestReplicaSet struct {
	revision, name string
}

// rolloutOf returns the pods of a GPU Deployment if they belong to more than one ReplicaSet, and nil for any other child.
func (p *pass) rolloutOf(ctx context.Context, current child.Child) (rollout, error) {
	deployment, isDeployment := current.Object().(*appsv1.Deployment)
	if !isDeployment || p.Status.GPU == nil {
		return nil, nil
	}
	var list corev1.PodList
	err := p.Client.List(ctx, &list,
		client.InNamespace(p.GetNamespace()), client.MatchingFields{byRun: p.RunID()}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	var pods rollout
	var sets []string
	for i := range list.Items {
		if pod := &list.Items[i]; replicaSetOf(pod) != "" && !podspec.Finished(pod) {
			pods, sets = append(pods, replica{Pod: pod}), append(sets, replicaSetOf(pod))
		}
	}
	if sets = slices.Compact(slices.Sorted(slices.Values(sets))); len(sets) < 2 {
		return nil, nil
	}
	newest, err := p.newestOf(ctx, deployment, sets)
	if err != nil {
		return nil, err
	}
	for i := range pods {
		one := &pods[i]
		one.updated = replicaSetOf(one.Pod) == newest
		one.old = newest != "" && !one.updated
		workloads, err := p.workloadsFor(ctx, "Pod", one.Name)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(workloads, func(w kueue.Workload) bool { return metav1.IsControlledBy(&w, one.Pod) }); at >= 0 {
			one.workload = &workloads[at]
		}
	}
	slices.SortFunc(pods, func(a, b replica) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods, nil
}

func replicaSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		return owner.Name
	}
	return ""
}

// newestOf returns the one of some ReplicaSets that has a Deployment's present template. It is empty if none has, or that is not known.
func (p *pass) newestOf(ctx context.Context, deployment *appsv1.Deployment, sets []string) (string, error) {
	if deployment.Status.ObservedGeneration < deployment.Generation {
		return "", nil
	}
	known, revision := p.newestReplicaSets.get(p.key), deployment.Annotations[deploymentRevision]
	if known.revision == revision && slices.Contains(sets, known.name) {
		return known.name, nil
	}
	for _, name := range sets {
		var set appsv1.ReplicaSet
		if err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.GetNamespace(), Name: name}, &set); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("reading the ReplicaSet %s: %w", name, err)
		}
		if metav1.IsControlledBy(&set, deployment) && set.Annotations[deploymentRevision] == revision {
			if known.name != "" && known.name != name {
				p.Status.Retry = nil // After a restart, the new pods get another chance.
			}
			p.newestReplicaSets.set(p.key, newestReplicaSet{revision, name})
			return name, nil
		}
	}
	return "", nil
}

// rollOut takes a Deployment's rollout one step further where Kueue has no room for it, and reports how it is doing.
func (p *pass) rollOut(ctx context.Context, state childState) error {
	p.waitsFor = p.RunID()
	waits, err := p.makeRoom(ctx, state)
	p.reportRollout(state, waits)
	return err
}

// reportRollout says that an edit goes ahead, or else why it waits.
func (p *pass) reportRollout(state childState, waits *explanation) {
	// Until an old pod has stopped, the one that takes its place has no node, and that is no trouble.
	stopping := state.rollout.where(replica.stopping)
	if b := state.blockage; b != nil && b.pod != nil && unschedulable(b.pod) != nil && len(stopping) > 0 {
		state.blockage = nil
	}
	p.reportProgress(state, nil)
	switch {
	case state.blockage != nil || readyOf(p.Status).reason == reasonRunning || state.Wanted == 0:
	case waits != nil:
		p.report(p.Status.Status, *waits)
	default:
		updated := state.rollout.where(func(one replica) bool { return one.updated && one.ready() })
		p.report(p.Status.Status, explanation{reasonUpdating, fmt.Sprintf("The last edit goes ahead, and the service keeps its GPUs: "+
			"where there are no free ones, a new pod starts when an old one has stopped. %d of %d new pods are ready.",
			len(updated), state.Wanted)})
	}
}

// makeRoom gets the first new pod that waits the GPUs of an old one. It returns why that cannot be done, or nil if the rollout goes on.
func (p *pass) makeRoom(ctx context.Context, state childState) (*explanation, error) {
	waiting := state.rollout.where(func(one replica) bool { return one.updated && one.pending() })
	if len(waiting) == 0 {
		return nil, nil
	}
	next := waiting[0].workload
	outlook := p.prospectOf(next)
	switch outlook {
	case kueuesTurn:
		return nil, nil
	case notTried:
		return new(p.whyEditWaits(next, outlook)), nil
	case noRoomBeside:
	}

	spare, serving := p.oldPodsToEnd(state)
	for _, old := range slices.Concat(spare, serving) {
		if admission, err := p.admissionInPlaceOf(ctx, next, old.workload, *old.Pod); err != nil {
			return nil, err
		} else if admission != nil {
			return nil, p.takeOver(ctx, next, old.workload, admission)
		}
	}
	if slices.ContainsFunc(state.rollout, func(one replica) bool { return one.stopping() || one.starting() }) {
		return nil, nil
	}
	if ended, err := p.endPodIfNextInLine(ctx, state, next, slices.Concat(spare, serving)); ended || err != nil {
		return nil, err
	}
	switch {
	case child.StatesStrategy(p.Parent):
		return &explanation{reasonEditWaiting, "The old pods keep running, and the last edit waits. There is no room for a new pod, and " +
			"the strategy in spec.deployment ends no old one first. Leave it out, and new pods take over the GPUs of old ones."}, nil
	case p.Status.Retry != nil:
		return &explanation{reasonEditWaiting, "The old pods keep running, and the last edit waits. A pod failed to start, as the events " +
			"say, so no more are ended for it. Correct or undo the edit, or try again with kubectl rollout restart."}, nil
	}
	return new(p.whyEditWaits(next, outlook)), nil
}

// oldPodsToEnd lists the old pods whose GPUs a new one may have now: those that serve nobody, and those that do.
func (p *pass) oldPodsToEnd(state childState) (spare, serving rollout) {
	old := state.rollout.where(func(one replica) bool { return one.old && holds(one.workload) })
	spare = old.where(replica.stopping)
	// Once a new pod has failed to start, an old one that is not ready may be the one that has got its GPUs back.
	if child.StatesStrategy(p.Parent) || !child.Surges(state.child) || p.Status.Retry != nil {
		return spare, nil
	}
	spare = append(spare, old.where(func(one replica) bool { return !one.stopping() && !one.ready() })...)
	// As in any rolling update, an edit whose pods do not come up must not take the whole service down.
	const partAtOnce = 4
	if len(state.rollout.where(replica.starting)) >= max(1, int(state.Wanted)/partAtOnce) {
		return spare, nil
	}
	return spare, old.where(replica.ready)
}

func (p *pass) endPod(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	if err := p.Client.Delete(ctx, pod.DeepCopy(), client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("ending the pod %s: %w", pod.Name, err)
	}
	return nil
}

// finishRolloutSteps completes what earlier passes began in making room for new pods, and says whether the pass must wait for that.
func (p *pass) finishRolloutSteps(ctx context.Context, state childState) (busy bool, err error) {
	if err := p.refillShrunkSet(ctx, state); err != nil {
		return false, err
	}
	return p.finishTakeOvers(ctx, state)
}

// finishTakeOvers ends the pods whose quota another has taken over, and says whether the pass must wait for that.
func (p *pass) finishTakeOvers(ctx context.Context, state childState) (busy bool, err error) {
	for _, next := range state.rollout.where(func(one replica) bool { return holds(one.workload) && !one.ready() }) {
		at := slices.IndexFunc(state.rollout, func(old replica) bool { return tookOver(next.workload, old.workload) })
		if at < 0 {
			continue
		}
		busy = true
		if !is(next.workload, kueue.WorkloadAdmitted) {
			continue
		}
		old := state.rollout[at]
		if err := p.endPod(ctx, old.Pod); err != nil {
			return true, err
		}
		// Otherwise the queue is charged twice until the pod has stopped, and seems to borrow what others may then reclaim.
		err := p.Client.Delete(ctx, old.workload.DeepCopy(), client.Preconditions{UID: &old.workload.UID})
		if client.IgnoreNotFound(err) != nil {
			return true, fmt.Errorf("deleting the Workload of pod %s: %w", old.Name, err)
		}
	}
	if busy {
		state.blockage = nil
		p.reportRollout(state, nil)
		return true, nil
	}
	return p.takeBackIfStuck(ctx, state)
}

// takeBackIfStuck passes the quota of a new pod that is about to be given up on back to an old pod, and says whether it did. The old
// ReplicaSet has made one in place of the pod that was ended, and that has waited since.
func (p *pass) takeBackIfStuck(ctx context.Context, state childState) (bool, error) {
	b := state.blockage
	if b == nil || b.pod == nil || b.giveUpAt.IsZero() || p.Clock.Now().Before(b.giveUpAt) {
		return false, nil
	}
	stuck := state.rollout.where(func(one replica) bool { return one.UID == b.pod.UID && one.starting() })
	waiting := state.rollout.where(func(one replica) bool { return one.old && one.pending() })
	if len(stuck) == 0 || len(waiting) == 0 {
		return false, nil
	}
	admission, err := p.admissionInPlaceOf(ctx, waiting[0].workload, stuck[0].workload, *b.pod)
	if admission == nil {
		return false, err
	}
	if p.Status.Retry == nil {
		p.Status.Retry = &kaiwo.RetryStatus{Attempts: 1}
		p.events = append(p.events, event{corev1.EventTypeWarning, reasonRequeued, "An old pod gets its GPUs back. " + b.message})
	}
	if err := p.save(ctx); err != nil {
		return true, err
	}
	return true, p.takeOver(ctx, waiting[0].workload, stuck[0].workload, admission)
}
