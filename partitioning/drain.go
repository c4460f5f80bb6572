package partitioning

import (
	"cmp"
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
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch

// refusedRecheck is for an eviction that something other than a budget refuses. Budgets are watched.
const refusedRecheck = 30 * time.Second

// drain evicts before it taints, because a manager's taint ignores PodDisruptionBudgets.
// It evicts nothing while it is bound to time out, and batch work last, as that loses the most.
func (r *run) drain(ctx context.Context) error {
	if err := r.yieldToRival(ctx); err != nil {
		return err
	}
	o, err := r.occupants(ctx)
	if err = cmp.Or(err, r.awaitCordon()); err != nil {
		return err
	}
	status := &r.part.Status
	status.Evictions, status.Blockers = firstFew(namesOf(slices.Concat(o.services, o.batch))), firstFew(o.blockers)
	if grace := r.part.Spec.Drain.WaitForCompletion.Value() - time.Since(status.Since.Time); grace > 0 && len(o.batch) > 0 {
		obstacle := driver.Wait.Because("WaitingForCompletion", "Batch work has until %s to finish: %s.",
			status.Since.Add(r.part.Spec.Drain.WaitForCompletion.Value()).UTC().Format(time.RFC3339), listed(namesOf(o.batch)))
		obstacle.Recheck = grace
		return obstacle
	}
	if len(o.blockers) > 0 {
		return driver.Wait.Because("DrainBlocked", "%s", strings.Join(status.Blockers, " "))
	}

	for _, wave := range []struct {
		pods     []corev1.Pod
		rehearse bool
	}{{o.swept, true}, {o.services, false}, {o.batch, false}} {
		refused, err := r.evict(ctx, wave.pods, wave.rehearse)
		if err != nil {
			return err
		}
		if len(refused) > 0 {
			status.Blockers = firstFew(refused)
			obstacle := driver.Wait.Because("EvictionRefused", "%s", strings.Join(status.Blockers, " "))
			obstacle.Recheck = refusedRecheck
			return obstacle
		}
	}
	status.Evictions = nil
	if err := patchNode(ctx, r.client, r.node, r.addManagersTaint); err != nil {
		return err
	}
	if err := o.gone(); err != nil {
		return err
	}
	r.setCondition(infra.ConditionDrainCompleted, true, "Drained", "No pod uses the GPUs.")
	r.enter(infra.NodeApplying, nameProfile(*status.Target)+" is being applied.")
	return nil
}

func (o occupants) leaving() []corev1.Pod {
	return slices.Concat(o.services, o.batch, o.swept, o.terminating)
}

// gone returns an obstacle while any pod is left that had to leave.
func (o occupants) gone() error {
	if left := o.leaving(); len(left) > 0 {
		return driver.Wait.Because("PodsTerminating", "These pods have yet to end: %s.", listed(namesOf(left)))
	}
	if len(o.blockers) > 0 {
		return driver.Wait.Because("DrainBlocked", "%s", strings.Join(firstFew(o.blockers), " "))
	}
	return nil
}

// evict returns a sentence for each pod that the API server would not let go.
func (r *run) evict(ctx context.Context, pods []corev1.Pod, rehearse bool) (refused []string, err error) {
	for i := range pods {
		pod := &pods[i]
		options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if rehearse {
			options.DryRun = []string{metav1.DryRunAll}
		}
		err := r.client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: options})
		if err == nil || apierrors.IsNotFound(err) {
			continue
		}
		answer, answered := errors.AsType[*apierrors.StatusError](err)
		if !answered || apierrors.IsConflict(err) {
			return nil, fmt.Errorf("evicting %s: %w", nameOf(pod), err)
		}
		why := answer.Error()
		if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
			why = strings.Replace(cause.Message, "The disruption budget", "PodDisruptionBudget", 1)
		}
		refused = append(refused, fmt.Sprintf("Pod %s cannot be evicted: %s.", nameOf(pod), strings.TrimSuffix(why, ".")))
	}
	return refused, nil
}
