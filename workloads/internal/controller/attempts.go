package controller

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// endAttempt clears away the last attempt of a KaiwoJob whose attempt has been raised, and says whether it is gone. The next waits for
// that, so that two never write to the same volumes. Only the GPU seconds carry over.
func (p *pass) endAttempt(ctx context.Context, current child.Child) (gone bool, err error) {
	p.stopMeters(p.now())
	*p.Status = kaiwo.WorkloadStatus{Attempt: p.Status.Attempt, GPUSeconds: p.Status.GPUSeconds}
	if current == nil || !metav1.IsControlledBy(current.Object(), p) {
		p.Status.Attempt = p.Attempt
		return true, nil
	}
	old := current.Object()
	p.Status.Child = &kaiwo.ChildStatus{UID: old.GetUID(), Replacing: true}
	p.report(kaiwo.StatePending, explanation{reasonRestarting, "It waits for the pods of its last attempt to go."})
	if err := p.save(ctx); err != nil || old.GetDeletionTimestamp() != nil {
		return false, err
	}
	return false, client.IgnoreNotFound(
		p.Client.Delete(ctx, old, client.PropagationPolicy(metav1.DeletePropagationForeground),
			client.Preconditions{UID: new(old.GetUID())}))
}
