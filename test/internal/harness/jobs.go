package harness

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// SubmitPlainJob queues a Job that knows nothing of Kaiwo.
func SubmitPlainJob(ctx context.Context, name, queue string, limits corev1.ResourceList) *batchv1.Job {
	GinkgoHelper()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": queue}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Limits: limits}}},
		}}},
	}
	Expect(K8s.Create(ctx, job)).To(Succeed())
	return job
}

// PlainResource returns the limits of a container that asks for one resource directly, without Kaiwo.
func PlainResource(count string, name corev1.ResourceName) corev1.ResourceList {
	return corev1.ResourceList{name: resource.MustParse(count)}
}

// PlainGPUs returns limits for so many AMD GPUs.
func PlainGPUs(count string) corev1.ResourceList {
	return corev1.ResourceList{fleet.GPU: resource.MustParse(count)}
}

// PlainCPUs returns limits for so many CPUs.
func PlainCPUs(count string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(count)}
}

// AwaitPlainPod returns a Job's one pod when it runs.
func AwaitPlainPod(ctx context.Context, job *batchv1.Job) *corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Eventually(ctx, func() ([]corev1.Pod, error) {
		err := K8s.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabels{batchv1.JobNameLabel: job.Name})
		return pods.Items, err
	}).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
	return &pods.Items[0]
}

// AwaitKueueRefusal waits until Kueue has looked at a Job and given it no quota for the stated reason.
func AwaitKueueRefusal(ctx context.Context, job *batchv1.Job, reason string) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		var workloads kueue.WorkloadList
		g.Expect(K8s.List(ctx, &workloads, client.InNamespace(job.Namespace),
			client.MatchingLabels{"kueue.x-k8s.io/job-uid": string(job.UID)})).To(Succeed())
		g.Expect(workloads.Items).To(HaveLen(1))
		g.Expect(meta.FindStatusCondition(workloads.Items[0].Status.Conditions, kueue.WorkloadQuotaReserved)).To(HaveValue(And(
			HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(reason)))))
	}).Should(Succeed())
}

// UntriedKinds names the Workloads of which Kueue has said nothing, nor of any alike one. From 0.18 it tries only the first of those.
func UntriedKinds(workloads []kueue.Workload) (names []string) {
	alike := func(a, b kueue.PodSet) bool {
		return equality.Semantic.DeepEqual(a.Template.Spec.Affinity, b.Template.Spec.Affinity) &&
			equality.Semantic.DeepEqual(a.Template.Spec.Containers[0].Resources, b.Template.Spec.Containers[0].Resources)
	}
	for _, w := range workloads {
		if !slices.ContainsFunc(workloads, func(other kueue.Workload) bool {
			return len(other.Status.Conditions) > 0 && slices.EqualFunc(w.Spec.PodSets, other.Spec.PodSets, alike)
		}) {
			names = append(names, w.Name)
		}
	}
	return names
}

// QueueOnFlavor is an admin's ClusterQueue, open to all namespaces, with one CPU of a flavor.
func QueueOnFlavor(name, flavor string) *kueue.ClusterQueue {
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
