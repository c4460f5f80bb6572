package claims

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		return c.Type == kueue.WorkloadRequeued && c.Status == metav1.ConditionFalse && strings.Contains(c.Message, strconv.Quote(template)+" not found")
	}
}

// release takes Requeued=False off the Workloads that came before a template. Kueue 0.17.8 drops it
// only in memory, so it never tries such a Workload again if that has to wait for quota.
func (c controller) release(ctx context.Context, template types.NamespacedName) error {
	var held kueue.WorkloadList
	errs := []error{c.client.List(ctx, &held, client.InNamespace(template.Namespace), client.MatchingFields{missedBy: template.Name})}
	for i := range held.Items {
		workload := held.Items[i].DeepCopy()
		workload.Status.Conditions = slices.DeleteFunc(workload.Status.Conditions, holdsBackFor(template.Name))
		err := c.client.Status().Patch(ctx, workload, client.MergeFromWithOptions(&held.Items[i], client.MergeFromWithOptimisticLock{}))
		// A conflict means a newer version, whose event brings us back.
		if !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}
