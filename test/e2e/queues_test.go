package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// submitPlainJob queues a Job that knows nothing of Kaiwo.
func submitPlainJob(ctx context.Context, name, queue string, limits corev1.ResourceList) *batchv1.Job {
	GinkgoHelper()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": queue}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Limits: limits}}},
		}}},
	}
	Expect(k8s.Create(ctx, job)).To(Succeed())
	return job
}

func plainGPUs(count string) corev1.ResourceList {
	return corev1.ResourceList{fleet.GPU: resource.MustParse(count)}
}

func plainCPUs(count string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(count)}
}

// awaitPlainPod returns a Job's one pod when it runs.
func awaitPlainPod(ctx context.Context, job *batchv1.Job) *corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Eventually(ctx, func() ([]corev1.Pod, error) {
		err := k8s.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.JobNameLabel: job.Name})
		return pods.Items, err
	}).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
	return &pods.Items[0]
}

// awaitKueueRefusal waits until Kueue has looked at a Job and given it no quota for the stated reason.
func awaitKueueRefusal(ctx context.Context, job *batchv1.Job, reason string) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		var workloads kueue.WorkloadList
		g.Expect(k8s.List(ctx, &workloads, client.InNamespace(job.Namespace), client.MatchingLabels{"kueue.x-k8s.io/job-uid": string(job.UID)})).To(Succeed())
		g.Expect(workloads.Items).To(HaveLen(1))
		g.Expect(meta.FindStatusCondition(workloads.Items[0].Status.Conditions, kueue.WorkloadQuotaReserved)).To(HaveValue(And(
			HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(reason)))))
	}).Should(Succeed())
}

// queueOnFlavor is an admin's ClusterQueue, open to all namespaces, with one CPU of a flavor.
func queueOnFlavor(name, flavor string) *kueue.ClusterQueue {
	return &kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{},
			ResourceGroups: []kueue.ResourceGroup{{
				CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
				Flavors: []kueue.FlavorQuotas{{
					Name:      kueue.ResourceFlavorReference(flavor),
					Resources: []kueue.ResourceQuota{{Name: corev1.ResourceCPU, NominalQuota: resource.MustParse("1")}},
				}},
			}},
		},
	}
}

var _ = Describe("Flavors and the work in their queues:", func() {
	localQueues := func(ctx context.Context) func() string {
		return func() string {
			return kubectl(ctx, "get", "localqueues", "--output=jsonpath={range .items[*]}{.metadata.name}>{.spec.clusterQueue} {end}")
		}
	}

	It("never gives a plain GPU request a partition", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300XCPX("split").Node(), fleet.MI300X("whole").GPUs(1).Node())
		Expect(awaitPlainPod(ctx, submitPlainJob(ctx, "first", defaultQueue, plainGPUs("1"))).Spec.NodeName).To(Equal("whole"))

		second := submitPlainJob(ctx, "second", defaultQueue, plainGPUs("1"))
		awaitKueueRefusal(ctx, second, "")
		Consistently(ctx, latest(ctx, second)).Should(HaveField("Spec.Suspend", HaveValue(BeTrue())))

		addNodes(ctx, fleet.MI300XCPX("split-2").Node(), fleet.MI300X("whole-2").GPUs(1).Node())
		Expect(awaitPlainPod(ctx, second).Spec.NodeName).To(Equal("whole-2"))
	})

	It("admits hugepages and a LimitRange's default storage", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("gpu").Resource("hugepages-2Mi", "4Gi").Node())
		Expect(k8s.Create(ctx, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "storage"},
			Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
				Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("200Mi")},
			}}},
		})).To(Succeed())
		limits := plainGPUs("1")
		limits[corev1.ResourceMemory], limits["hugepages-2Mi"] = resource.MustParse("1Gi"), resource.MustParse("1Gi")

		pod := awaitPlainPod(ctx, submitPlainJob(ctx, "job", defaultQueue, limits))
		Expect(pod.Spec.Containers[0].Resources.Requests).To(HaveKey(corev1.ResourceEphemeralStorage))
	})

	It("holds a Job without requests back, and goes on to give CPU work the CPU flavor", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "nothing", defaultQueue, nil), "no TAS flavor assigned")

		pod := awaitPlainPod(ctx, submitPlainJob(ctx, "job", defaultQueue, plainCPUs("1")))
		Expect(pod.Spec.NodeSelector).To(HaveKeyWithValue(keys.NodeType, keys.TypeCPUOnly))
	})

	It("lets CPU work spill onto GPU nodes only while the settings allow it", func(ctx context.Context) {
		Expect(box.StartOperator(ctx, "{cpuSpillOver: false, taintGpuNodes: true}")).To(Succeed())
		node := fleet.MI300X("gpu").Node()
		addNodes(ctx, node)
		Expect(node.Spec.Taints).To(ConsistOf(HaveField("Key", keys.TaintGPU)))
		job := submitPlainJob(ctx, "job", defaultQueue, plainCPUs("1"))
		awaitKueueRefusal(ctx, job, "untolerated taint")

		Expect(box.StartOperator(ctx, "")).To(Succeed())
		Expect(awaitPlainPod(ctx, job).Spec.NodeName).To(Equal("gpu"))
	})

	It("makes a LocalQueue when work needs one, and again if it is deleted", func(ctx context.Context) {
		addNodes(ctx, fleet.CPU("cpu").Node())
		Expect(localQueues(ctx)()).To(BeEmpty())
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "job", defaultQueue, plainCPUs("999")), "insufficient")

		kubectl(ctx, "delete", "localqueue", defaultQueue, "--wait=false")
		Eventually(ctx, localQueues(ctx)).Should(Equal("kaiwo>kaiwo "))
	})

	It("makes a LocalQueue only once its ClusterQueue exists and admits the namespace", func(ctx context.Context) {
		node := fleet.CPU("cpu").Node()
		addNodes(ctx, node)
		early, barred := submitPlainJob(ctx, "early", "late", plainCPUs("1")), submitPlainJob(ctx, "barred", "team", plainCPUs("1"))
		team := queueOnFlavor("team", node.Labels[keys.NodePool])
		team.Spec.NamespaceSelector.MatchLabels = map[string]string{"team": "a"}
		Expect(k8s.Create(ctx, team)).To(Succeed())
		awaitKueueRefusal(ctx, early, "doesn't exist")
		Consistently(ctx, localQueues(ctx)).Should(BeEmpty())

		Expect(k8s.Create(ctx, queueOnFlavor("late", node.Labels[keys.NodePool]))).To(Succeed())
		awaitPlainPod(ctx, early)
		kubectl(ctx, "label", "namespace", namespace, "team=a")
		awaitPlainPod(ctx, barred)
		Expect(localQueues(ctx)()).To(Equal("late>late team>team "))
	})

	It("never calls a LocalQueue default", func(ctx context.Context) {
		node := fleet.CPU("cpu").Node()
		addNodes(ctx, node)
		Expect(k8s.Create(ctx, queueOnFlavor("default", node.Labels[keys.NodePool]))).To(Succeed())
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "literal", "default", plainCPUs("1")), "doesn't exist")
		awaitPlainPod(ctx, submitPlainJob(ctx, "renamed", "default-queue", plainCPUs("1")))
		Expect(localQueues(ctx)()).To(Equal("default-queue>default "))
	})
})
