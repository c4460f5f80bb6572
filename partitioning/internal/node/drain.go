package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch

const (
	// refusedRecheck is when a refused eviction is tried again. A change to a PodDisruptionBudget wakes us sooner,
	// but nothing tells us when an admission webhook would give another answer.
	refusedRecheck = 30 * time.Second
	// cordonSettleTime is how long Kueue and the scheduler get to see a cordon, and we get to see what they placed before it.
	cordonSettleTime = 3 * time.Second
)

// drain is the step of the phase Draining. It evicts pods before it adds the manager's taint, which would ignore
// PodDisruptionBudgets. It evicts nothing while a pod blocks the drain, and batch work last, so a failed drain loses little.
func (p *pass) drain(ctx context.Context) error {
	if err := p.yieldToOtherHolder(ctx); err != nil {
		return err
	}
	o, err := p.occupants(ctx)
	if err != nil {
		return err
	}
	if err := p.patchNode(ctx, p.node, func(node *corev1.Node) { delete(node.Annotations, keys.Emptying) }); err != nil {
		return err
	}
	if err := p.awaitCordonSettled(); err != nil {
		return err
	}
	status := &p.np.Status
	status.Evictions, status.Blockers = report.FirstFew(occupancy.Names(o.Evictable())), report.FirstFew(o.Blockers)
	grace := p.np.Spec.Drain.WaitForCompletion.Value()
	if left := grace - p.timeInPhase(); left > 0 && len(o.Batch) > 0 {
		obstacle := driver.Wait.Because("WaitingForCompletion", "Batch work has until %s to finish: %s.",
			status.Since.Add(grace).UTC().Format(time.RFC3339), report.List(occupancy.Names(o.Batch)))
		obstacle.Recheck = left
		return obstacle
	}
	if len(o.Blockers) > 0 {
		return driver.Wait.Because("DrainBlocked", "%s", strings.Join(status.Blockers, " "))
	}

	// The pods that the taint will remove get a dry run, which shows whether a budget protects them.
	for _, group := range []struct {
		pods   []corev1.Pod
		dryRun bool
	}{{o.RemovedByTaint, true}, {o.Services, false}, {o.Batch, false}} {
		refusals, err := p.evict(ctx, group.pods, group.dryRun)
		if err != nil {
			return err
		}
		if len(refusals) > 0 {
			status.Blockers = report.FirstFew(refusals)
			obstacle := driver.Wait.Because("EvictionRefused", "%s", strings.Join(status.Blockers, " "))
			obstacle.Recheck = refusedRecheck
			return obstacle
		}
	}
	status.Evictions = nil
	if err := p.patchNode(ctx, p.node, p.addManagerTaint); err != nil {
		return err
	}
	if err := o.CheckGone(); err != nil {
		return err
	}
	p.setCondition(infra.ConditionDrainCompleted, true, "Drained", "No pod uses the GPUs.")
	p.enter(infra.NodeApplying, describeProfile(*status.Target)+" is being applied.")
	return nil
}

// dryRunDrain puts into the status what a drain would evict and what would block it. It always ends in an obstacle.
func (p *pass) dryRunDrain(ctx context.Context, o occupancy.Occupants) error {
	refusals, err := p.evict(ctx, slices.Concat(o.Evictable(), o.RemovedByTaint), true)
	if err != nil {
		return err
	}
	status, evictions := &p.np.Status, occupancy.Names(o.Evictable())
	status.Evictions, status.Blockers = report.FirstFew(evictions), report.FirstFew(slices.Concat(o.Blockers, refusals))
	message := "It would evict nothing."
	if len(evictions) > 0 {
		message = fmt.Sprintf("It would evict %s.", report.List(evictions))
	}
	return driver.Yield.Because("DryRun", "%s", strings.Join(append([]string{message}, status.Blockers...), " "))
}

// occupants reads from the API server the pods that must leave the node. For a policy, it returns an obstacle if the node is not idle.
func (p *pass) occupants(ctx context.Context) (occupancy.Occupants, error) {
	pods, err := driver.PodsOn(ctx, p.Live, p.node.Name)
	if err != nil {
		return occupancy.Occupants{}, fmt.Errorf("listing the node's pods: %w", err)
	}
	return occupancy.Classify(pods, *p.np.Status.Target, p.OwnNamespace, p.np.Spec.Drain.Force), p.checkIdle(ctx, pods)
}

// evicts says whether the drain would move one of the node's pods to another node.
func (p *pass) evicts(pod corev1.Pod) bool {
	return len(occupancy.Classify([]corev1.Pod{pod}, *p.np.Status.Target, p.OwnNamespace, p.np.Spec.Drain.Force).Services) > 0
}

// checkIdle withdraws a policy's change from a node that has work or is not ready, as long as the hardware is untouched. If the node is to
// empty first, it waits for that instead, until its time is up or the cordon would harm that work.
func (p *pass) checkIdle(ctx context.Context, pods []corev1.Pod) error {
	if h, _ := state.HoldOn(p.node); p.np.Spec.PolicyRef == nil || h.Touched {
		return nil
	}
	if !state.IsReady(p.node) {
		return driver.Skip.Because("NodeNotReady", "The node is not ready, so nothing shows whether its work has ended.")
	}
	manager := managers.Of(p.np.Status.Target)
	user, err := occupancy.CachedUser(ctx, p.Client, p.node, manager)
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return occupancy.KeepsBusy(&pod, manager) }); i >= 0 {
		user = "Pod " + driver.NameOf(&pods[i])
	}
	if err != nil || user == "" {
		return err
	}
	if !state.EmptiesFirst(p.np) {
		return driver.Skip.Because("NodeInUse", "%s is on the node, and a policy evicts no work.", user)
	}
	switch harmed, err := p.Cordons.Harmed(ctx, p.node); {
	case err != nil:
		return err
	case harmed != "":
		return driver.Skip.Because("NodeInUse", "%s may need a new pod on the node, which a cordon would make fail.", harmed)
	case p.np.Status.Phase == infra.NodePending:
		return nil
	}
	grace := p.np.Spec.Drain.WaitForCompletion
	left := grace.Value() - p.timeInPhase()
	if left <= 0 {
		return driver.Skip.Because("NodeInUse", "%s is still on the node after %s, and a policy evicts no work.", user, grace)
	}
	obstacle := driver.Wait.Because(state.ReasonEmptying, "New work is kept off the node. Its present work has until %s to end by itself.",
		p.np.Status.Since.Add(grace.Value()).UTC().Format(time.RFC3339))
	obstacle.Recheck = left
	return obstacle
}

// awaitCordonSettled makes a policy's change wait a moment, so that work that was placed just before the cordon has time to show.
func (p *pass) awaitCordonSettled() error {
	left := cordonSettleTime - p.timeInPhase()
	if h, _ := p.ownHold(); p.np.Spec.PolicyRef == nil || h.Touched || left <= 0 {
		return nil
	}
	obstacle := driver.Wait.Because(string(infra.NodeDraining), "The node is cordoned, and is watched for work that was on its way.")
	obstacle.Recheck = left
	return obstacle
}

// evict asks the API server to evict each pod, and returns a sentence for each one that it refuses.
func (p *pass) evict(ctx context.Context, pods []corev1.Pod, dryRun bool) (refusals []string, err error) {
	for i := range pods {
		pod := &pods[i]
		options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if dryRun {
			options.DryRun = []string{metav1.DryRunAll}
		}
		err := p.Client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: options})
		if err == nil || apierrors.IsNotFound(err) {
			continue
		}
		answer, answered := errors.AsType[*apierrors.StatusError](err)
		if !answered || apierrors.IsConflict(err) {
			return nil, fmt.Errorf("evicting %s: %w", driver.NameOf(pod), err)
		}
		why := answer.Error()
		if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
			why = strings.Replace(cause.Message, "The disruption budget", "PodDisruptionBudget", 1)
		}
		refusals = append(refusals, fmt.Sprintf("Pod %s cannot be evicted: %s.", driver.NameOf(pod), strings.TrimSuffix(why, ".")))
	}
	return refusals, nil
}
