package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

func TestARayClusterEndsOnlyOnceItsSuccessorHasQuota(t *testing.T) {
	const spec = "ray: true, serveConfigV2: 'applications: [{name: a}]', gpuResources: {count: 8}, image: "
	f := newService(t)
	f.setSpec(spec + "one")
	cluster := func() *rayv1.RayService { return get(f.fixture, "serve", &rayv1.RayService{}) }
	old := cluster()
	own := kueuetest.Workload("old", 1, 0).Build()
	own.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(old, rayv1.GroupVersion.WithKind("RayService"))}
	var assignments []kueue.PodSetAssignment
	sets := []kueue.PodSet{
		{Name: "head", Count: 1, Template: old.Spec.RayClusterSpec.HeadGroupSpec.Template},
		{Name: "workers-0", Count: 1, Template: old.Spec.RayClusterSpec.WorkerGroupSpecs[0].Template},
	}
	for i := range sets {
		own.Spec.PodSets = sets[i:]
		kueuetest.Admit(&own, "kaiwo", f.flavorOf("gpu"), "gpu")
		assignments = append(assignments, own.Status.Admission.PodSetAssignments...)
	}
	own.Spec.PodSets, own.Status.Admission.PodSetAssignments = sets, assignments
	f.must(f.api.Create(f.ctx, &own))
	edit(f.fixture, "serve", old, func(s *rayv1.RayService) {
		s.Spec.RayClusterSpec.Suspend, s.Finalizers = new(false), []string{"ray.io/rayservice-finalizer"}
	})
	f.submitToWait("job", "gpuResources: {count: 8}")

	f.setSpec(spec + "two")
	var successors kueue.WorkloadList
	f.must(f.api.List(f.ctx, &successors, client.HasLabels{keys.Successor}))
	f.Expect(successors.Items).To(HaveLen(1))
	next := successors.Items[0].Name
	edit(f.fixture, next, &kueue.Workload{}, turnedAway)
	f.reconcile()
	f.Expect(f.reconcile()).To(ContainSubstring("Updating"))
	f.Expect(f.holders()).To(ConsistOf("old", next))
	f.Expect(cluster().DeletionTimestamp).To(BeNil())

	f.acknowledge(next)
	f.reconcile()
	f.Expect(cluster().DeletionTimestamp).NotTo(BeNil())
	f.reconcile()
	f.Expect(f.holders()).To(ContainElement(next), "the successor outlasts KubeRay's finalizer")

	ending := cluster()
	ending.Finalizers = nil
	f.must(f.api.Update(f.ctx, ending))
	f.dropWorkload("old")
	f.reconcile()
	f.Expect(cluster().Labels).To(HaveKeyWithValue(keys.KueuePrebuiltWorkload, next))
	workers := cluster().Spec.RayClusterSpec.WorkerGroupSpecs[0].Template.Spec.Containers
	f.Expect(workers).To(ConsistOf(HaveField("Image", "two")))
	f.Expect(workers).To(BeComparableTo(f.workload(next).Spec.PodSets[1].Template.Spec.Containers))
}
