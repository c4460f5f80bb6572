package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Flavors and the work in their queues:", DependsOnKueue, func() {
	localQueues := func(ctx context.Context) func() string {
		return func() string {
			return Kubectl(ctx, "get", "localqueues", "--output=jsonpath={range .items[*]}{.metadata.name}>{.spec.clusterQueue} {end}")
		}
	}

	It("never gives a plain GPU request a partition", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300XCPX("split").Node(), fleet.MI300X("whole").GPUs(1).Node())
		Expect(AwaitPlainPod(ctx, SubmitPlainJob(ctx, "first", DefaultQueue, PlainGPUs("1"))).Spec.NodeName).To(Equal("whole"))

		second := SubmitPlainJob(ctx, "second", DefaultQueue, PlainGPUs("1"))
		AwaitKueueRefusal(ctx, second, "")
		Consistently(ctx, Latest(ctx, second)).Should(HaveField("Spec.Suspend", HaveValue(BeTrue())))

		AddNodes(ctx, fleet.MI300XCPX("split-2").Node(), fleet.MI300X("whole-2").GPUs(1).Node())
		Expect(AwaitPlainPod(ctx, second).Spec.NodeName).To(Equal("whole-2"))
	})

	It("admits hugepages and a LimitRange's default storage", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Resource("hugepages-2Mi", "4Gi").Node())
		Expect(K8s.Create(ctx, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "storage"},
			Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
				Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("200Mi")},
			}}},
		})).To(Succeed())
		limits := PlainGPUs("1")
		limits[corev1.ResourceMemory], limits["hugepages-2Mi"] = resource.MustParse("1Gi"), resource.MustParse("1Gi")

		pod := AwaitPlainPod(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, limits))
		Expect(pod.Spec.Containers[0].Resources.Requests).To(HaveKey(corev1.ResourceEphemeralStorage))
	})

	It("holds a Job without requests back, and goes on to give CPU work the CPU flavor", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "nothing", DefaultQueue, nil), "no TAS flavor assigned")

		pod := AwaitPlainPod(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, PlainCPUs("1")))
		Expect(pod.Spec.NodeSelector).To(HaveKeyWithValue(keys.NodeType, keys.TypeCPUOnly))
	})

	It("lets CPU work spill onto GPU nodes only while the settings allow it", func(ctx context.Context) {
		Expect(Box.StartOperator(ctx, "{cpuSpillOver: false, taintGpuNodes: true}")).To(Succeed())
		node := fleet.MI300X("gpu").Node()
		AddNodes(ctx, node)
		Expect(node.Spec.Taints).To(ConsistOf(HaveField("Key", keys.TaintGPU)))
		job := SubmitPlainJob(ctx, "job", DefaultQueue, PlainCPUs("1"))
		AwaitKueueRefusal(ctx, job, "untolerated taint")

		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Expect(AwaitPlainPod(ctx, job).Spec.NodeName).To(Equal("gpu"))
	})

	It("makes a LocalQueue when work needs one, and again if it is deleted", func(ctx context.Context) {
		AddNodes(ctx, fleet.CPU("cpu").Node())
		Expect(localQueues(ctx)()).To(BeEmpty())
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, PlainCPUs("999")), "insufficient")

		Kubectl(ctx, "delete", "localqueue", DefaultQueue, "--wait=false")
		Eventually(ctx, localQueues(ctx)).Should(Equal("kaiwo>kaiwo "))
	})

	It("makes a LocalQueue only once its ClusterQueue exists and admits the namespace", func(ctx context.Context) {
		node := fleet.CPU("cpu").Node()
		AddNodes(ctx, node)
		early, barred := SubmitPlainJob(ctx, "early", "late", PlainCPUs("1")), SubmitPlainJob(ctx, "barred", "team", PlainCPUs("1"))
		team := QueueOnFlavor("team", node.Labels[keys.NodePool])
		team.Spec.NamespaceSelector.MatchLabels = map[string]string{"team": "a"}
		Expect(K8s.Create(ctx, team)).To(Succeed())
		AwaitKueueRefusal(ctx, early, "doesn't exist")
		Consistently(ctx, localQueues(ctx)).Should(BeEmpty())

		Expect(K8s.Create(ctx, QueueOnFlavor("late", node.Labels[keys.NodePool]))).To(Succeed())
		AwaitPlainPod(ctx, early)
		Kubectl(ctx, "label", "namespace", Namespace, "team=a")
		AwaitPlainPod(ctx, barred)
		Expect(localQueues(ctx)()).To(Equal("late>late team>team "))
	})

	It("never calls a LocalQueue default", func(ctx context.Context) {
		node := fleet.CPU("cpu").Node()
		AddNodes(ctx, node)
		Expect(K8s.Create(ctx, QueueOnFlavor("default", node.Labels[keys.NodePool]))).To(Succeed())
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "literal", "default", PlainCPUs("1")), "doesn't exist")
		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "renamed", "default-queue", PlainCPUs("1")))
		Expect(localQueues(ctx)()).To(Equal("default-queue>default "))
	})
})
