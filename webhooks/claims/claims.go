// Package claims holds the controller that creates and deletes the DRA ResourceClaimTemplates which expanded pods name.
// The webhook cannot make them itself, because admission must have no side effects.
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
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaimtemplates,verbs=list;watch;create;delete

// byTemplate is the cache index of pods and Kueue Workloads by the templates that they name. Workloads count because
// Kueue needs the template before there are any pods.
const byTemplate = "claims.template"

// unusedGracePeriod is how long an unused template is kept, for a Workload that is about to come, as from a new child
// or a replaced pod.
const unusedGracePeriod = 20 * time.Second

// Keeper is the controller that creates a ResourceClaimTemplate while a pod or a Workload names it, and deletes it afterwards.
type Keeper struct {
	client   client.Client
	recorder events.EventRecorder
	clock    clock.PassiveClock
	// mayPatchWorkloads is the setting releaseEarlyWorkloads. Workloads belong to Kueue, so the Keeper changes them
	// only if the admin allows it.
	mayPatchWorkloads bool

	// mutex guards unusedSince, and is held during a deletion so that one cannot remove a template that Prepare has just ensured.
	mutex       sync.Mutex
	unusedSince map[types.NamespacedName]time.Time
}

// NewKeeper returns a Keeper. It does not watch anything until Setup is called.
func NewKeeper(mgr ctrl.Manager, s settings.Settings) *Keeper {
	return &Keeper{
		client: mgr.GetClient(), recorder: mgr.GetEventRecorder("kaiwo"), mayPatchWorkloads: s.ReleaseEarlyWorkloads,
		clock: clock.RealClock{}, unusedSince: map[types.NamespacedName]time.Time{},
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
		mgr.GetFieldIndexer().IndexField(ctx, &kueue.Workload{}, byMissedTemplate, missedTemplates),
		ctrl.NewControllerManagedBy(mgr).Named("claim-templates").
			For(&resourcev1.ResourceClaimTemplate{}).Watches(&corev1.Pod{}, enqueue).Watches(&kueue.Workload{}, enqueue).
			Complete(k),
	)
}

// templatesOf lists Kaiwo's ResourceClaimTemplates that a pod or a Workload names. It lists none for one that has finished.
func templatesOf(user client.Object) []string {
	var pods []*corev1.PodSpec
	switch o := user.(type) {
	case *corev1.Pod:
		if !podspec.Finished(o) {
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

// templatesIn lists Kaiwo's ResourceClaimTemplates that the pod specs name.
func templatesIn(pods []*corev1.PodSpec) []string {
	var names []string
	for _, pod := range pods {
		for _, claim := range pod.ResourceClaims {
			if _, count := podspec.Claimed(claim); count > 0 {
				names = append(names, *claim.ResourceClaimTemplateName)
			}
		}
	}
	return names
}

// Prepare creates the templates of pods that are about to be submitted, so that Kueue finds them when it first looks.
func (k *Keeper) Prepare(ctx context.Context, namespace string, pods []*corev1.PodSpec) error {
	for _, name := range templatesIn(pods) {
		template := types.NamespacedName{Namespace: namespace, Name: name}
		k.resetGracePeriod(template)
		if err := k.create(ctx, template); err != nil {
			return fmt.Errorf("making the ResourceClaimTemplate %s: %w", name, err)
		}
	}
	return nil
}

// Reconcile creates a template that is needed, and deletes one of Kaiwo's that is not. If a pod or Workload comes after
// the deletion, the template is created again.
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
	err := errors.Join(client.IgnoreNotFound(missing), k.client.List(ctx, &pods, users...), k.client.List(ctx, &workloads, users...))
	if err != nil {
		return ctrl.Result{}, err
	}
	needed := len(pods.Items)+len(workloads.Items) > 0
	if !needed && flavors.Managed(&template) {
		return k.deleteAfterGracePeriod(ctx, &template)
	}
	k.resetGracePeriod(request.NamespacedName)
	switch {
	case !needed:
		return ctrl.Result{}, nil
	case missing != nil:
		return ctrl.Result{}, k.create(ctx, request.NamespacedName)
	}
	return ctrl.Result{}, k.handleBlockedWorkloads(ctx, request.NamespacedName)
}

// resetGracePeriod forgets since when a template has been unused.
func (k *Keeper) resetGracePeriod(template types.NamespacedName) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	delete(k.unusedSince, template)
}

// create creates the template that the name describes. It is no error if that exists, or if the namespace is being deleted.
func (k *Keeper) create(ctx context.Context, template types.NamespacedName) error {
	class, count := inspect.ParseTemplateName(template.Name)
	err := k.client.Create(ctx, newTemplate(template.Namespace, class, count))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return client.IgnoreAlreadyExists(err)
}

// deleteAfterGracePeriod deletes a template that has been unused for unusedGracePeriod, and otherwise asks to be called again then.
func (k *Keeper) deleteAfterGracePeriod(ctx context.Context, template *resourcev1.ResourceClaimTemplate) (ctrl.Result, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	name := client.ObjectKeyFromObject(template)
	if k.unusedSince[name].IsZero() {
		k.unusedSince[name] = k.clock.Now()
	}
	if left := unusedGracePeriod - k.clock.Since(k.unusedSince[name]); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(k.client.Delete(ctx, template, client.Preconditions{UID: &template.UID}))
}

// newTemplate returns the ResourceClaimTemplate for count devices of a class. It has no device selector, since Kueue
// refuses those; the pod's node affinity picks the devices instead.
func newTemplate(namespace, class string, count int64) *resourcev1.ResourceClaimTemplate {
	ours := map[string]string{keys.ManagedBy: keys.Kaiwo}
	return &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: inspect.TemplateName(class, count), Labels: ours},
		Spec: resourcev1.ResourceClaimTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: ours},
			Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
				Name: "gpus",
				Exactly: &resourcev1.ExactDeviceRequest{
					DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count,
				},
			}}}},
		},
	}
}
