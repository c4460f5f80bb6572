package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("An upgrade from the last release", Slow, func() {
	const (
		work  = "kaiwojobs,kaiwoservices,jobs,deployments,replicasets,rayjobs,rayclusters,pods,workloads,localqueues"
		quota = "nodes,resourceflavors,clusterqueues,topologies"
		// The work fills the one MI300A node, and the rollout splits the MI300X nodes.
		oneGPU, twoGPUs = "{totalVram: 128Gi, models: [mi300a]}", "{totalVram: 230Gi, models: [mi300a]}"
		whole, split    = "mi300x-8x192gi-128c-1536gi", "mi300x-64x24gi-128c-1536gi"
	)
	controllers := []string{"flavors", "localqueues", "workloads", "partitioning-plans", "partitioning-nodes"}

	annotated := func(apiVersion, kind, name, spec, restartPolicy string) string {
		return fmt.Sprintf(`# YAML
{apiVersion: %[1]s, kind: %[2]s, metadata: {name: %[3]s, labels: {%[4]s: kaiwo}, annotations: {%[5]s: %[6]q}},
  spec: {%[7]s template: {metadata: {labels: {app: %[3]s}}, spec: {restartPolicy: %[8]s, containers: [{name: main, image: x}]}}}}`,
			apiVersion, kind, name, keys.KueueQueue, keys.GPUResources, oneGPU, spec, restartPolicy)
	}
	deployment := annotated("apps/v1", "Deployment", "web", "selector: {matchLabels: {app: web}},", "Always")

	// startWork leaves a finished job whose child is gone, work of every kind on all eight GPUs, and a job that waits.
	startWork := func(ctx context.Context) (running, waiting *kaiwo.KaiwoJob) {
		finished := RunJob(ctx, "finished", "gpuResources: "+oneGPU+", job: {spec: {ttlSecondsAfterFinished: 0}}")
		EndPods(ctx, finished, "0")
		Eventually(ctx, Latest(ctx, finished)).Should(BeIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, Kubectl).WithArguments("get", "jobs,pods,workloads", "--output=name").Should(BeEmpty())

		running = SubmitJob(ctx, "running", "gpuResources: "+twoGPUs)
		ApplyYAML(ctx, deployment)
		ApplyYAML(ctx, annotated("batch/v1", "Job", "batch", "", "Never"))
		for _, workload := range []client.Object{
			running,
			SubmitJob(ctx, "team", "clusterQueue: research, gpuResources: "+twoGPUs),
			SubmitJob(ctx, "ray", "ray: true, entrypoint: a, gpuResources: "+oneGPU),
			SubmitService(ctx, "gpuResources: "+oneGPU),
		} {
			Eventually(ctx, Latest(ctx, workload)).Should(BeRunning())
		}
		// Ray has three pods: a head, a worker and a submitter.
		Eventually(ctx, RunningPods).Should(Equal(8))
		waiting = SubmitJob(ctx, "waiting", "gpuResources: "+twoGPUs)
		Eventually(ctx, Latest(ctx, waiting)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		return running, waiting
	}

	It("rolls, renames and runs again nothing, and finishes the rollout and the waiting work", func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{Released: true, KubeRay: true})
		simulator := StartAMD(ctx, amd.Options{})
		done, underWay, next := AMDNode(fleet.MI300X("gpu-1")), AMDNode(fleet.MI300X("gpu-2"), amd.Busy), AMDNode(fleet.MI300X("gpu-3"))
		underWay.Annotations[amd.RetryDelayAnnotation] = "4s" // DCM gives up after 30 attempts.
		AddAMDNodes(ctx, done, underWay, next)
		cpu := fleet.CPU("cpu").Node()
		AddNodes(ctx, cpu, fleet.MI300A("small").Node())
		Kubectl(ctx, "apply", "--filename", "../../config/samples/more/team-queue.yaml")
		running, waiting := startWork(ctx)

		By("starting a rollout, whose second node keeps DCM trying")
		// A plan takes its nodes in no fixed order, so they join it one by one.
		plan := NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4"), done))
		selectNodes := func(nodes ...*corev1.Node) {
			Edit(ctx, plan, func() { plan.Spec.Rules[0].Selector = Selecting(nodes) })
		}
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		selectNodes(done, underWay)
		Eventually(ctx, PartitioningOf(ctx, plan, underWay)).Should(BePhase(infra.NodeApplying, "Device busy"))
		selectNodes(done, underWay, next)
		Eventually(ctx, PartitioningOf(ctx, plan, next)).Should(BePhase(infra.NodePending))
		team := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "research"}}
		teamGPUs := func(ctx context.Context) ([]int64, error) {
			_, err := Latest(ctx, team)()
			return []int64{new(NominalQuota(team, whole, fleet.GPU)).Value(), new(NominalQuota(team, split, fleet.GPU)).Value()}, err
		}
		Eventually(ctx, teamGPUs).Should(Equal([]int64{2, 16}))
		AwaitOperatorIdle(ctx, controllers...)

		By("swapping the manifests and the operator")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		everything := work + "," + quota + ",partitioningplans,nodepartitionings"
		before := Fingerprints(ctx, everything)
		Expect(before).To(HaveKeyWithValue("Node/gpu-2", HaveField("Fields", HaveKey("spec.unschedulable"))))
		Expect(Box.Upgrade(ctx)).To(Succeed())
		// One pass of the flavor controller covers all nodes and queues. This label's return shows that it has made one.
		Edit(ctx, cpu, func() { delete(cpu.Labels, keys.NodeType) })
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, Latest(ctx, cpu)).Should(HaveField("Labels", HaveKey(keys.NodeType)))
		AwaitOperatorIdle(ctx, controllers...)
		ApplyYAML(ctx, deployment)
		Expect(Fingerprints(ctx, everything)).To(BeComparableTo(before))
		Expect(Latest(ctx, running)()).To(And(HaveField("Status.GPU.Model", "mi300a"), HaveField("Status.Holding", Not(BeNil()))))

		By("finishing the rollout")
		workBefore := Fingerprints(ctx, work)
		SetFaults(ctx, underWay)
		AwaitCompleted(ctx, plan)
		for _, node := range []*corev1.Node{done, underWay, next} {
			Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), Offer(fleet.GPU, 64),
				HaveField("Labels", HaveKeyWithValue(keys.NodePool, split))))
			Expect(simulator.Record(node.Name).Runs).To(HaveLen(1), "DCM's runs on %s", node.Name)
		}
		Eventually(ctx, teamGPUs).Should(Equal([]int64{0, 48}))
		AwaitOperatorIdle(ctx, controllers...)
		Expect(Fingerprints(ctx, work)).To(BeComparableTo(workBefore))

		By("starting the waiting job, with the child that the release made for it")
		child := waiting.Status.Child.UID
		EndPods(ctx, running, "0")
		Eventually(ctx, Latest(ctx, running)).Should(BeIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, Latest(ctx, waiting)).Should(And(BeRunning(), HaveField("Status.Child.UID", child)))
		Expect(PodsOf(ctx, waiting)).To(ConsistOf(RunOn("small", 2)))
		Expect(PodsEverMade(ctx)).To(And(HaveKey("finished"), HaveEach(1)))
	})
})
