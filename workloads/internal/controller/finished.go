package controller

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// leaveQueue takes the child of a finished KaiwoJob out of Kueue's hands, where Kueue does not see that it has ended. Such a child
// would keep its quota for ever, or preempt other work to get some.
func (p *pass) leaveQueue(ctx context.Context) error {
	if !p.Status.Status.Finished() || p.Type != parent.Job {
		return nil
	}
	if installed, err := p.watchKind(child.KindFor(p.Parent)); !installed {
		return err
	}
	found := p.newChild()
	if err := p.Client.Get(ctx, p.key.NamespacedName, found.Object()); err != nil || !metav1.IsControlledBy(found.Object(), p) {
		return client.IgnoreNotFound(err)
	}
	switch last := found.Observe(); {
	case last.Invalid:
		return client.IgnoreNotFound(p.Client.Delete(ctx, found.Object(),
			client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: new(found.Object().GetUID())}))
	case last.EndedSuspended:
		// The child stays, for the logs of its pods.
		state, err := p.stateOf(ctx, found)
		if err != nil {
			return err
		}
		return p.setActive(ctx, state, false)
	}
	return nil
}
