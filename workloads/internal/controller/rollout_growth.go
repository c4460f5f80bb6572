package controller

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// +kubebuilder:rbac:groups=apps,resources=replicasets/scale,verbs=update

// shrunkSet is an old ReplicaSet that is one pod short, so that a larger pod can have its GPUs.
type shrunkSet struct {
	name string
	// replicas is how many it had, and gets again at the time until.
	replicas int32
	until    time.Time
	// rollout is the Deployment's rolloutID of that moment.
	rollout string
}

// endPodIfNextInLine serves a new pod that needs more than an old one has. It ends an old pod if Kueue will then admit the new one,
// because no other work that is ahead of it fits there, and says whether it did.
func (p *pass) endPodIfNextInLine(ctx context.Context, state childState, next *kueue.Workload, old rollout) (bool, error) {
	// With a pod short, one may have been ended for this already.
	if len(state.rollout.where(replica.hasQuota)) < int(state.Wanted) {
		return false, nil
	}
	// Each answer costs a simulation, and pods on one node get the same.
	tried := map[string]bool{}
	for _, one := range old {
		if !tried[one.Spec.NodeName] && p.snapshot.RunsAfter(next.Namespace, next.Name, one.Namespace+"/"+one.Name) {
			return true, p.endPodForNow(ctx, state, one)
		}
		tried[one.Spec.NodeName] = true
	}
	return false, nil
}

// endPodForNow ends an old pod and scales its ReplicaSet down. That would otherwise make another at once, which fits beside the one that
// is stopping where the larger pod does not, and so takes the free GPUs again and again.
func (p *pass) endPodForNow(ctx context.Context, state childState, old replica) error {
	name := replicaSetOf(old.Pod)
	others := int32(len(state.rollout.where(func(one replica) bool {
		return replicaSetOf(one.Pod) == name && !one.stopping() && one.UID != old.UID
	})))
	// The pod goes first, or the ReplicaSet would end one of its own choice.
	if err := p.endPod(ctx, old.Pod); err != nil {
		return err
	}
	pause := p.timeToStop(state) + passedOverPatience
	p.shrunkSets.set(p.key, shrunkSet{name: name, replicas: others + 1, until: p.Clock.Now().Add(pause), rollout: rolloutID(state)})
	p.wakeIn(pause)
	return p.scaleReplicaSet(ctx, name, others)
}

// refillShrunkSet lets an old ReplicaSet make its pod again if the service still lacks one when the larger pod has had its chance. That
// pod waits in the queue, and serves if the larger one is not admitted or cannot start. After a restart of the operator there is none.
func (p *pass) refillShrunkSet(ctx context.Context, state childState) error {
	shrunk := p.shrunkSets.get(p.key)
	if left := shrunk.until.Sub(p.Clock.Now()); left > 0 {
		p.wakeIn(left)
		return nil
	}
	if shrunk.name != "" && shrunk.rollout == rolloutID(state) && state.Ready < state.Wanted {
		if err := p.scaleReplicaSet(ctx, shrunk.name, shrunk.replicas); err != nil {
			return err
		}
	}
	p.shrunkSets.forget(p.key)
	return nil
}

// rolloutID changes with a Deployment's template and its replicas, after which its controller has sized each ReplicaSet anew.
func rolloutID(state childState) string {
	deployment := state.child.Object()
	return parent.Hash(deployment.GetUID(), deployment.GetAnnotations()[deploymentRevision], state.Wanted)
}

func (p *pass) scaleReplicaSet(ctx context.Context, name string, replicas int32) error {
	named := metav1.ObjectMeta{Namespace: p.GetNamespace(), Name: name}
	err := p.Client.SubResource("scale").Update(ctx, &appsv1.ReplicaSet{ObjectMeta: named},
		client.WithSubResourceBody(&autoscalingv1.Scale{ObjectMeta: named, Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("scaling the ReplicaSet %s: %w", name, err)
	}
	return nil
}
