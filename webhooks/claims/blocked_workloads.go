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

// byMissedTemplate is the cache index of Workloads by the templates that did not exist yet when Kueue looked for them.
const byMissedTemplate = "claims.missed"

// missedTemplates lists the templates for whose absence a Workload still has the condition Requeued=False.
func missedTemplates(object client.Object) []string {
	return slices.DeleteFunc(templatesOf(object), func(name string) bool {
		return !slices.ContainsFunc(object.(*kueue.Workload).Status.Conditions, blockedOn(name))
	})
}

// blockedOn returns a test for the condition Requeued=False that Kueue sets when it cannot find the template.
func blockedOn(template string) func(metav1.Condition) bool {
	return func(c metav1.Condition) bool {
		return c.Type == kueue.WorkloadRequeued && c.Status == metav1.ConditionFalse && saysNotFound(c.Message, template)
	}
}

// saysNotFound reports whether a message from Kueue says that the template does not exist.
func saysNotFound(message, template string) bool {
	return strings.Contains(message, strconv.Quote(template)+" not found")
}

// handleBlockedWorkloads deals with the Workloads that Kueue saw before their template existed, and marked
// Requeued=False. Kueue 0.17.8 clears that condition only in memory, so it never tries such a Workload again if it has
// to wait for quota. The Keeper removes the condition if the admin allows it, and otherwise warns the Workload's owner.
func (k *Keeper) handleBlockedWorkloads(ctx context.Context, template types.NamespacedName) error {
	var blocked kueue.WorkloadList
	errs := []error{
		k.client.List(ctx, &blocked, client.InNamespace(template.Namespace), client.MatchingFields{byMissedTemplate: template.Name}),
	}
	for i := range blocked.Items {
		if k.mayPatchWorkloads {
			errs = append(errs, k.unblock(ctx, &blocked.Items[i], template.Name))
		} else {
			k.warnIfStuck(&blocked.Items[i], template.Name)
		}
	}
	return errors.Join(errs...)
}

// unblock removes the stale condition Requeued=False from a Workload.
func (k *Keeper) unblock(ctx context.Context, blocked *kueue.Workload, template string) error {
	unblocked := blocked.DeepCopy()
	unblocked.Status.Conditions = slices.DeleteFunc(unblocked.Status.Conditions, blockedOn(template))
	err := k.client.Status().Patch(ctx, unblocked, client.MergeFromWithOptions(blocked, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		// The Workload has changed, and the event for that triggers another pass.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// warnIfStuck records a Warning event on the owners of a Workload that Kueue has tried since the template came, and
// could not admit.
func (k *Keeper) warnIfStuck(blocked *kueue.Workload, template string) {
	reserved := meta.FindStatusCondition(blocked.Status.Conditions, kueue.WorkloadQuotaReserved)
	if reserved == nil || reserved.Status == metav1.ConditionTrue || saysNotFound(reserved.Message, template) {
		return
	}
	for _, owner := range blocked.OwnerReferences {
		regarding := &corev1.ObjectReference{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: blocked.Namespace, Name: owner.Name, UID: owner.UID,
		}
		k.recorder.Eventf(regarding, nil, corev1.EventTypeWarning, "QueuedTooEarly", "Reconcile",
			"Kueue saw it before the ResourceClaimTemplate %s, and may not try it again when devices come free. "+
				"Delete it and submit it again at once, or have an admin turn on Kaiwo's setting releaseEarlyWorkloads.", template)
	}
}
