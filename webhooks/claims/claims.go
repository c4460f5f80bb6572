// Package claims keeps the ResourceClaimTemplates that expanded pods name, since admission must have no side effects.
package claims

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaimtemplates,verbs=list;watch;create;delete

// byTemplate indexes pods and Kueue's Workloads, which need a template before they have pods.
const byTemplate = "claims.template"

// linger keeps an unused template for the Workload that is about to come, as from a new child or a replaced pod.
const linger = 20 * time.Second

// Keeper makes and deletes the templates.
type Keeper struct {
	client   client.Client
	recorder events.EventRecorder
	// mayRelease is the admin's leave to change Workloads, which Kueue made.
	mayRelease bool

	// mutex keeps a deletion from overtaking Prepare.
	mutex       sync.Mutex
	unusedSince map[types.NamespacedName]time.Time
}

// NewKeeper returns a Keeper that has yet to be set up.
func NewKeeper(mgr ctrl.Manager, s settings.Settings) *Keeper {
	return &Keeper{
		client: mgr.GetClient(), recorder: mgr.GetEventRecorder("kaiwo"), mayRelease: s.ReleaseEarlyWorkloads,
		unusedSince: map[types.NamespacedName]time.Time{},
	}
}

// Setup adds the controller to a manager, if the cluster has Dynamic Resource Allocation.
func (k *Keeper) Setup(ctx context.Context, mgr ctrl.Manager) error {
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
			Complete(k),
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
	return templatesIn(pods)
}

func templatesIn(pods []*corev1.PodSpec) []string {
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

// Prepare makes the templates of pods that are about to be submitted, so that Kueue finds them at its first look.
func (k *Keeper) Prepare(ctx context.Context, namespace string, pods []*corev1.PodSpec) error {
	for _, name := range templatesIn(pods) {
		template := types.NamespacedName{Namespace: namespace, Name: name}
		k.resetClock(template)
		if err := k.create(ctx, template); err != nil {
			return fmt.Errorf("making the ResourceClaimTemplate %s: %w", name, err)
		}
	}
	return nil
}

// Reconcile makes a template that is needed, and deletes one of ours that is not. Whoever comes too late has it made again.
func (k *Keeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if _, count := inspect.ParseTemplateName(request.Name); count == 0 {
		return ctrl.Result{}, nil
	}
	var (
		pods      corev1.PodList
		workloads kueue.WorkloadList
		template  resourcev1.ResourceClaimTemplate
	)
	users := []client.ListOption{client.InNamespace(request.Namespace), client.MatchingFields{byTemplate: request.Name}, client.Limit(1)}
	missing := k.client.Get(ctx, request.NamespacedName, &template)
	if err := errors.Join(client.IgnoreNotFound(missing), k.client.List(ctx, &pods, users...), k.client.List(ctx, &workloads, users...)); err != nil {
		return ctrl.Result{}, err
	}
	needed := len(pods.Items)+len(workloads.Items) > 0
	if !needed && flavors.Managed(&template) {
		return k.retire(ctx, &template)
	}
	switch k.resetClock(request.NamespacedName); {
	case !needed:
		return ctrl.Result{}, nil
	case missing != nil:
		return ctrl.Result{}, k.create(ctx, request.NamespacedName)
	}
	return ctrl.Result{}, k.tendEarlyWorkloads(ctx, request.NamespacedName)
}

func (k *Keeper) resetClock(template types.NamespacedName) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	delete(k.unusedSince, template)
}

func (k *Keeper) create(ctx context.Context, template types.NamespacedName) error {
	class, count := inspect.ParseTemplateName(template.Name)
	err := k.client.Create(ctx, newTemplate(template.Namespace, class, count))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return client.IgnoreAlreadyExists(err)
}

// retire deletes a template once it has lingered.
func (k *Keeper) retire(ctx context.Context, template *resourcev1.ResourceClaimTemplate) (ctrl.Result, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	name := client.ObjectKeyFromObject(template)
	if k.unusedSince[name].IsZero() {
		k.unusedSince[name] = time.Now()
	}
	if left := linger - time.Since(k.unusedSince[name]); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(k.client.Delete(ctx, template, client.Preconditions{UID: &template.UID}))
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
