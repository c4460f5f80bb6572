package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("The sandbox's kubelet", func() {
	var node *corev1.Node

	BeforeEach(func(ctx context.Context) {
		resources := corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("8"),
			corev1.ResourceMemory: resource.MustParse("32Gi"),
			corev1.ResourcePods:   resource.MustParse("110"),
		}
		node = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "worker", Labels: map[string]string{corev1.LabelHostname: "worker"}},
			Status:     corev1.NodeStatus{Capacity: resources, Allocatable: resources},
		}
		AddNodes(ctx, node)
	})

	createPod := func(ctx context.Context, annotations map[string]string) *corev1.Pod {
		GinkgoHelper()
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "pod", Annotations: annotations},
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{
					{Name: "init", Image: "init"},
					{Name: "sidecar", Image: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
				},
				Containers: []corev1.Container{{Name: "main", Image: "main"}},
			},
		}
		Expect(K8s.Create(ctx, pod)).To(Succeed())
		return pod
	}
	beRunning := HaveField("Status.Phase", corev1.PodRunning)

	It("keeps a pod running until it is told to exit", func(ctx context.Context) {
		pod := createPod(ctx, nil)
		Kubectl(ctx, "wait", "--for=condition=Ready", "pod/pod")
		Consistently(ctx, Latest(ctx, pod)).Should(beRunning)

		Edit(ctx, pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, sandbox.ExitAnnotation, "0") })
		Eventually(ctx, Latest(ctx, pod)).Should(HaveField("Status.Phase", corev1.PodSucceeded))
	})

	It("fails a pod that is made with another exit code", func(ctx context.Context) {
		pod := createPod(ctx, map[string]string{sandbox.ExitAnnotation: "1"})
		Eventually(ctx, Latest(ctx, pod)).Should(HaveField("Status.Phase", corev1.PodFailed))
		Expect(pod.Status.ContainerStatuses).To(ConsistOf(HaveField("State.Terminated.ExitCode", int32(1))))
	})

	It("holds a stuck pod back until it is released", func(ctx context.Context) {
		pod := createPod(ctx, map[string]string{sandbox.StuckAnnotation: "ImagePullBackOff"})
		Eventually(ctx, Latest(ctx, pod)).Should(HaveField("Status.ContainerStatuses",
			ConsistOf(HaveField("State.Waiting.Reason", "ImagePullBackOff"))))
		Expect(pod.Status.Phase).To(Equal(corev1.PodPending))

		Edit(ctx, pod, func() { pod.Annotations = nil })
		Eventually(ctx, Latest(ctx, pod)).Should(beRunning)
	})

	It("keeps a slow pod terminating until it is released", func(ctx context.Context) {
		pod := createPod(ctx, map[string]string{sandbox.SlowExitAnnotation: ""})
		Eventually(ctx, Latest(ctx, pod)).Should(beRunning)
		Expect(K8s.Delete(ctx, pod)).To(Succeed())
		Consistently(ctx, Latest(ctx, pod)).Should(beRunning)
		Expect(Kubectl(ctx, "get", "pods")).To(ContainSubstring("Terminating"))

		Edit(ctx, pod, func() { pod.Annotations = nil })
		Kubectl(ctx, "wait", "--for=delete", "pod/pod")
	})

	It("leaves edits to a Node's status alone", func(ctx context.Context) {
		Kubectl(ctx, "patch", "node", node.Name, "--subresource=status", "--patch",
			`{"status": {"allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": "False"}]}}`)

		Consistently(ctx, Latest(ctx, node)).Should(And(
			HaveField("Status.Allocatable", HaveKeyWithValue(corev1.ResourceCPU, BeComparableTo(resource.MustParse("4")))),
			HaveField("Status.Conditions", ConsistOf(HaveField("Status", corev1.ConditionFalse))),
		))
	})
})
