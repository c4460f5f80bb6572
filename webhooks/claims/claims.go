// Package claims keeps the ResourceClaimTemplates that expanded pods name, since admission must have no side effects.
package claims

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaimtemplates,verbs=list;watch;create;delete

// byTemplate indexes pods and Kueue's Workloads, which need a template before they have pods.
const byTemplate = "claims.template"

type controller struct {
	client client.Client
}

// Setup adds the controller to a manager, if the cluster has Dynamic Resource Allocation.
func Setup(ctx context.Context, mgr ctrl.Manager) error {
	if served, err := flavors.ServesDRA(mgr.GetRESTMapper()); !served {
		return err
	}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, user client.Object) (requests []ctrl.Request) {
		for _, name := range templatesOf(user) {
			requests = append(requests, ctrl.Request{NamespacedName: types.NamespacedName{Namespace: user.GetNamespace(), Name: name}})
		}
		return requests
	})
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, byTemplate, templatesOf),
		mgr.GetFieldIndexer().IndexField(ctx, &kueue.Workload{}, byTemplate, templatesOf),
		mgr.GetFieldIndexer().IndexField(ctx, &kueue.Workload{}, missedBy, missedTemplates),
		ctrl.NewControllerManagedBy(mgr).Named("claim-templates").
			For(&resourcev1.ResourceClaimTemplate{}).Watches(&corev1.Pod{}, enqueue).Watches(&kueue.Workload{}, enqueue).
			Complete(controller{mgr.GetClient()}),
	)
}

// templatesOf lists those of ours that a pod or a Workload needs, until it has finished.
func templatesOf(user client.Object) []string {
	var pods []*corev1.PodSpec
	switch o := user.(type) {
	case *corev1.Pod:
		if o.Status.Phase != corev1.PodSucceeded && o.Status.Phase != corev1.PodFailed {
			pods = append(pods, &o.Spec)
		}
	case *kueue.Workload:
		for i := range o.Spec.PodSets {
			if !meta.IsStatusConditionTrue(o.Status.Conditions, kueue.WorkloadFinished) {
				pods = append(pods, &o.Spec.PodSets[i].Template.Spec)
			}
		}
	}
	var names []string
	for _, pod := range pods {
		for _, claim := range pod.ResourceClaims {
			if _, count := inventory.Claimed(claim); count > 0 {
				names = append(names, *claim.ResourceClaimTemplateName)
			}
		}
	}
	return names
}

// Reconcile makes a template that is needed, and deletes one of ours that is not. Whoever comes too late has it made again.
func (c controller) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	class, count := inspect.ParseTemplateName(request.Name)
	if count == 0 {
		return ctrl.Result{}, nil
	}
	var (
		pods      corev1.PodList
		workloads kueue.WorkloadList
		template  resourcev1.ResourceClaimTemplate
	)
	users := []client.ListOption{client.InNamespace(request.Namespace), client.MatchingFields{byTemplate: request.Name}, client.Limit(1)}
	missing := c.client.Get(ctx, request.NamespacedName, &template)
	err := errors.Join(client.IgnoreNotFound(missing), c.client.List(ctx, &pods, users...), c.client.List(ctx, &workloads, users...))
	switch needed := len(pods.Items)+len(workloads.Items) > 0; {
	case err != nil:
	case needed && missing != nil:
		if err = client.IgnoreAlreadyExists(c.client.Create(ctx, newTemplate(request.Namespace, class, count))); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			err = nil
		}
	case needed:
		err = c.release(ctx, request.NamespacedName)
	case flavors.Managed(&template):
		err = client.IgnoreNotFound(c.client.Delete(ctx, &template, client.Preconditions{UID: &template.UID}))
	}
	return ctrl.Result{}, err
}

// newTemplate has no selector, since Kueue refuses those. The pod's affinity picks the devices.
func newTemplate(namespace, class string, count int64) *resourcev1.ResourceClaimTemplate {
	ours := map[string]string{keys.ManagedBy: keys.Kaiwo}
	return &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: inspect.TemplateName(class, count), Labels: ours},
		Spec: resourcev1.ResourceClaimTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: ours},
			Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
				Name:    "gpus",
				Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count},
			}}}},
		},
	}
}
