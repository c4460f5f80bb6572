package claims

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads/status,verbs=patch

// missedBy indexes Workloads by the templates that Kueue looked for too early.
const missedBy = "claims.missed"

// missedTemplates lists those that a Workload is still held back for.
func missedTemplates(object client.Object) []string {
	return slices.DeleteFunc(templatesOf(object), func(name string) bool {
		return !slices.ContainsFunc(object.(*kueue.Workload).Status.Conditions, holdsBackFor(name))
	})
}

func holdsBackFor(template string) func(metav1.Condition) bool {
	return func(c metav1.Condition) bool {
		return c.Type == kueue.WorkloadRequeued && c.Status == metav1.ConditionFalse && misses(c.Message, template)
	}
}

func misses(message, template string) bool {
	return strings.Contains(message, strconv.Quote(template)+" not found")
}

// tendEarlyWorkloads deals with those that came before their template, and got Requeued=False. Kueue 0.17.8 drops
// that only in memory, so it never tries such a Workload again if it has to wait for quota.
func (k *Keeper) tendEarlyWorkloads(ctx context.Context, template types.NamespacedName) error {
	var early kueue.WorkloadList
	errs := []error{k.client.List(ctx, &early, client.InNamespace(template.Namespace), client.MatchingFields{missedBy: template.Name})}
	for i := range early.Items {
		if k.mayRelease {
			errs = append(errs, k.release(ctx, &early.Items[i], template.Name))
		} else {
			k.warnIfStuck(&early.Items[i], template.Name)
		}
	}
	return errors.Join(errs...)
}

func (k *Keeper) release(ctx context.Context, early *kueue.Workload, template string) error {
	released := early.DeepCopy()
	released.Status.Conditions = slices.DeleteFunc(released.Status.Conditions, holdsBackFor(template))
	err := k.client.Status().Patch(ctx, released, client.MergeFromWithOptions(early, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		// The newer version's event brings us back.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// warnIfStuck tells the owner of a Workload that Kueue has since tried in vain.
func (k *Keeper) warnIfStuck(early *kueue.Workload, template string) {
	reserved := meta.FindStatusCondition(early.Status.Conditions, kueue.WorkloadQuotaReserved)
	if reserved == nil || reserved.Status == metav1.ConditionTrue || misses(reserved.Message, template) {
		return
	}
	for _, owner := range early.OwnerReferences {
		regarding := &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: early.Namespace, Name: owner.Name, UID: owner.UID}
		k.recorder.Eventf(regarding, nil, corev1.EventTypeWarning, "QueuedTooEarly", "Reconcile",
			"Kueue saw it before the ResourceClaimTemplate %s, and may not try it again when devices come free. "+
				"Delete it and submit it again at once, or have an admin turn on Kaiwo's setting releaseEarlyWorkloads.", template)
	}
}
