package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apitypes "k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// LivePods lists the pods in the spec's namespace that have these labels and are not being deleted.
func LivePods(ctx context.Context, labels client.MatchingLabels) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(K8s.List(ctx, &pods, client.InNamespace(Namespace), labels)).To(Succeed())
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// PodsOf lists the live pods of a KaiwoJob or KaiwoService.
func PodsOf(ctx context.Context, workload client.Object) []corev1.Pod {
	GinkgoHelper()
	return LivePods(ctx, client.MatchingLabels{keys.Name: workload.GetName()})
}

// RunningPods counts the running pods in the spec's namespace.
func RunningPods(ctx context.Context) int {
	return len(slices.DeleteFunc(LivePods(ctx, nil), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning }))
}

// PodsEverMade counts, by Job, the pods that were given a node, also those that are gone.
func PodsEverMade(ctx context.Context) map[string]int {
	GinkgoHelper()
	var events corev1.EventList
	Expect(K8s.List(ctx, &events, client.InNamespace(Namespace), client.MatchingFields{"reason": "Scheduled"})).To(Succeed())
	made := map[string]int{}
	for _, event := range events.Items {
		pod := event.InvolvedObject.Name
		made[pod[:strings.LastIndex(pod, "-")]]++
	}
	return made
}

// RunOn matches a running pod that holds so many AMD GPUs, over all its containers, on a node whose name has this prefix.
func RunOn(node string, gpus int) types.GomegaMatcher {
	return WithTransform(func(pod corev1.Pod) string {
		held := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})[fleet.GPU]
		return fmt.Sprintf("%s with %d on %s", pod.Status.Phase, held.Value(), pod.Spec.NodeName)
	}, HavePrefix("Running with %d on %s", gpus, node))
}

// RunWith matches a running pod on this node that requests so many of one device, and no other device.
func RunWith(count string, name corev1.ResourceName, node string) OmegaMatcher {
	return WithTransform(func(pod corev1.Pod) string {
		devices, _ := inventory.Requests(&pod.Spec)
		return fmt.Sprintf("%s on %s with %d: %s", pod.Status.Phase, pod.Spec.NodeName, len(devices), new(devices[name]))
	}, Equal(fmt.Sprintf("Running on %s with 1: %s", node, count)))
}

// RunBarePod puts a pod on a node, with one device unless the resource is empty.
func RunBarePod(ctx context.Context, name string, node *corev1.Node, device corev1.ResourceName) *corev1.Pod {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: Named(name), Spec: corev1.PodSpec{
		NodeName: node.Name, Containers: []corev1.Container{{Name: "main", Image: "busybox"}},
	}}
	if device != "" {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
	}
	Expect(K8s.Create(ctx, pod)).To(Succeed())
	return pod
}

// EndPods lets a workload's pods exit with a code.
func EndPods(ctx context.Context, workload client.Object, code string) {
	GinkgoHelper()
	EndPodsWith(ctx, code, client.MatchingLabels{keys.Name: workload.GetName()})
}

// EndPodsWith lets those pods of the spec's namespace exit that some options select. A pod that is deleted meanwhile is no error.
func EndPodsWith(ctx context.Context, code string, selectors ...client.ListOption) {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(K8s.List(ctx, &pods, append(selectors, client.InNamespace(Namespace))...)).To(Succeed())
	exit := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, sandbox.ExitAnnotation, code)
	for i := range pods.Items {
		Expect(client.IgnoreNotFound(K8s.Patch(ctx, &pods.Items[i], client.RawPatch(apitypes.MergePatchType, exit)))).To(Succeed())
	}
}
