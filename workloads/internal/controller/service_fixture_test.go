package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// serviceFixture has the KaiwoService "serve" on the node "gpu", which has 8 GPUs. The test also plays the Deployment's controller.
type serviceFixture struct {
	*fixture

	// templates has the pod template of each revision, the first at 0.
	templates []corev1.PodTemplateSpec
}

func newService(t *testing.T) *serviceFixture {
	t.Helper()
	f := &serviceFixture{fixture: newFixture(t, fleet.MI300X("gpu"))}
	f.must(f.api.Create(f.ctx, f.cluster.Nodes[0].DeepCopy()))
	f.must(f.api.Create(f.ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: f.flavorOf("gpu")}}))
	f.must(f.api.Create(f.ctx, &kaiwo.KaiwoService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "serve"}}))
	return f
}

// runService takes a service to RUNNING with some pods.
func runService(t *testing.T, spec string, pods ...string) *serviceFixture {
	t.Helper()
	f := newService(t)
	f.editService(spec)
	for _, name := range pods {
		f.addReplica(name, 1)
		f.admitReplica(name)
		f.startReplica(name)
	}
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Running"))
	f.takeEvents()
	return f
}

// reconcile runs a pass of a controller that has just started, and returns the state with the reason and message of Ready.
func (f *serviceFixture) reconcile() string {
	f.THelper()
	f.restart()
	return f.reconcileAgain()
}

// reconcileAgain is reconcile without the restart.
func (f *serviceFixture) reconcileAgain() string {
	f.THelper()
	f.latest = nil
	cached := f.Client
	f.Client = appliesStatus{cached, f}
	_, err := f.Reconcile(f.ctx, key{client.ObjectKey{Namespace: namespace, Name: "serve"}, parent.Service})
	f.Client = cached
	f.must(err)
	status := get(f.fixture, "serve", &kaiwo.KaiwoService{}).Status.WorkloadStatus
	return fmt.Sprintf("%s %s: %s", status.Status, readyOf(&status).reason, readyOf(&status).message)
}

// appliesStatus stands in for the server-side apply of a Workload's status, which the fake API server lacks.
type appliesStatus struct {
	client.Client

	f *serviceFixture
}

type statusApplier struct {
	client.SubResourceWriter

	f *serviceFixture
}

func (c appliesStatus) Status() client.SubResourceWriter {
	return statusApplier{c.Client.Status(), c.f}
}

func (s statusApplier) Patch(ctx context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	data, err := patch.Data(object)
	s.f.must(err)
	var applied kueue.Workload
	s.f.must(json.Unmarshal(data, &applied))
	stored := s.f.workload(applied.Name)
	stored.ResourceVersion, stored.Status = applied.ResourceVersion, applied.Status
	return s.f.api.Update(ctx, stored)
}

// setSpec replaces the service's spec, and runs a pass.
func (f *serviceFixture) setSpec(spec string) {
	f.THelper()
	service := get(f.fixture, "serve", &kaiwo.KaiwoService{})
	service.Spec, service.Generation = kaiwo.KaiwoServiceSpec{}, service.Generation+1
	f.must(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &service.Spec))
	f.must(f.api.Update(f.ctx, service))
	f.reconcile()
}

// editService replaces the service's spec, and has the Deployment begin a revision.
func (f *serviceFixture) editService(spec string) {
	f.THelper()
	f.setSpec(spec)
	f.templates = append(f.templates, f.deployment().Spec.Template)
	revision := strconv.Itoa(len(f.templates))
	edit(f.fixture, "serve", &appsv1.Deployment{}, func(d *appsv1.Deployment) {
		d.Annotations[deploymentRevision], d.Status.UpdatedReplicas, d.Status.ObservedGeneration = revision, 0, d.Generation
	})
	owner := metav1.NewControllerRef(f.deployment(), appsv1.SchemeGroupVersion.WithKind("Deployment"))
	f.must(f.api.Create(f.ctx, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "serve-" + revision, Annotations: map[string]string{deploymentRevision: revision},
		OwnerReferences: []metav1.OwnerReference{*owner},
	}}))
	f.reconcile()
}

func (f *serviceFixture) deployment() *appsv1.Deployment {
	f.THelper()
	return get(f.fixture, "serve", &appsv1.Deployment{})
}

func (f *serviceFixture) workload(pod string) *kueue.Workload {
	f.THelper()
	return get(f.fixture, pod, &kueue.Workload{})
}

// addReplica adds a pod of a revision, with a Workload of the same name that Kueue has turned away.
func (f *serviceFixture) addReplica(name string, revision int) {
	f.THelper()
	f.clock.Step(time.Second)
	template := f.templates[revision-1].DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = namespace, name
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kueue.WorkloadAnnotation, name)
	set := get(f.fixture, fmt.Sprint("serve-", revision), &appsv1.ReplicaSet{})
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	f.must(f.api.Create(f.ctx, pod))

	workload := kueuetest.Workload(name, 1, 0).With(turnedAway).Build()
	workload.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
	workload.Spec.PodSets[0].Template.Spec = pod.Spec
	f.must(f.api.Create(f.ctx, &workload))
}

func (f *serviceFixture) admitReplica(name string) {
	f.THelper()
	edit(f.fixture, name, &kueue.Workload{}, func(w *kueue.Workload) { kueuetest.Admit(w, "kaiwo", f.flavorOf("gpu"), "gpu") })
}

// acknowledge has Kueue mark a Workload that has been given quota as admitted.
func (f *serviceFixture) acknowledge(name string) {
	f.THelper()
	f.Expect(f.workload(name).Status.Admission).NotTo(BeNil())
	edit(f.fixture, name, &kueue.Workload{}, withCondition(kueue.WorkloadAdmitted, metav1.ConditionTrue, "Admitted", ""))
}

func (f *serviceFixture) startReplica(name string) {
	f.THelper()
	edit(f.fixture, name, &corev1.Pod{}, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.Phase = "gpu", corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	})
	status := f.deployment().Status
	edit(f.fixture, "serve", &appsv1.Deployment{}, func(d *appsv1.Deployment) {
		d.Status.Replicas, d.Status.UpdatedReplicas = status.Replicas+1, status.UpdatedReplicas+1
		d.Status.AvailableReplicas = status.AvailableReplicas + 1
	})
}

// holders names the Workloads that have quota.
func (f *serviceFixture) holders() (names []string) {
	var list kueue.WorkloadList
	f.must(f.api.List(f.ctx, &list))
	for i := range list.Items {
		if holds(&list.Items[i]) {
			names = append(names, list.Items[i].Name)
		}
	}
	return names
}

func (f *serviceFixture) podNames() (names []string) {
	var list corev1.PodList
	f.must(f.api.List(f.ctx, &list))
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names
}
