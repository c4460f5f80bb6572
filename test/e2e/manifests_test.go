package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

func applying(ctx context.Context, manifest string, flags ...string) sandbox.Command {
	return box.Kubectl(ctx, append([]string{"apply", "--namespace", namespace, "--filename", "-"}, flags...)...).Stdin(manifest)
}

func tryApply(ctx context.Context, manifest string) error {
	_, err := applying(ctx, manifest).Run()
	return err
}

// applyYAML returns kubectl's warnings.
func applyYAML(ctx context.Context, manifest string, flags ...string) string {
	GinkgoHelper()
	output, err := applying(ctx, manifest, flags...).Run()
	Expect(err).NotTo(HaveOccurred())
	return output.Stderr
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// kaiwoManifest takes the spec's fields in flow style. The comment keeps kubectl from reading it as JSON.
func kaiwoManifest(kind, name, spec string) string {
	return fmt.Sprintf("# YAML\n{apiVersion: kaiwo.silogen.ai/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

func submitJob(ctx context.Context, name, spec string) *kaiwo.KaiwoJob {
	GinkgoHelper()
	applyYAML(ctx, kaiwoManifest("KaiwoJob", name, spec))
	return &kaiwo.KaiwoJob{ObjectMeta: named(name)}
}

func submitService(ctx context.Context, spec string) *kaiwo.KaiwoService {
	GinkgoHelper()
	const name = "serve"
	applyYAML(ctx, kaiwoManifest("KaiwoService", name, spec))
	return &kaiwo.KaiwoService{ObjectMeta: named(name)}
}

func statusOf(object client.Object) kaiwo.WorkloadStatus {
	if service, ok := object.(*kaiwo.KaiwoService); ok {
		return service.Status.WorkloadStatus
	}
	return object.(*kaiwo.KaiwoJob).Status
}

// beIn matches a workload whose status is current and has this state, this reason for Ready, and all of the texts in its message.
func beIn(state kaiwo.State, reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HavePrefix(fmt.Sprintf("%s %s: ", state, reason))}
	for _, text := range texts {
		matchers = append(matchers, ContainSubstring(text))
	}
	return WithTransform(func(object client.Object) string {
		status := statusOf(object)
		ready := meta.FindStatusCondition(status.Conditions, kaiwo.ConditionReady)
		if ready == nil || status.ObservedGeneration != object.GetGeneration() {
			return "not observed"
		}
		return fmt.Sprintf("%s %s: %s", status.Status, ready.Reason, ready.Message)
	}, And(matchers...))
}

func beRunning() types.GomegaMatcher {
	return beIn(kaiwo.StateRunning, "Running")
}

func livePods(ctx context.Context, labels client.MatchingLabels) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(k8s.List(ctx, &pods, client.InNamespace(namespace), labels)).To(Succeed())
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func podsOf(ctx context.Context, workload client.Object) []corev1.Pod {
	GinkgoHelper()
	return livePods(ctx, client.MatchingLabels{keys.Name: workload.GetName()})
}

// runOn matches a running pod that holds so many GPUs, over all its containers, on a node whose name starts so.
func runOn(node string, gpus int) types.GomegaMatcher {
	return WithTransform(func(pod corev1.Pod) string {
		held := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})[fleet.GPU]
		return fmt.Sprintf("%s with %d on %s", pod.Status.Phase, held.Value(), pod.Spec.NodeName)
	}, HavePrefix("Running with %d on %s", gpus, node))
}

// endPods lets a workload's pods exit with a code.
func endPods(ctx context.Context, workload client.Object, code string) {
	GinkgoHelper()
	kubectl(ctx, "annotate", "pods", "--overwrite", "--selector", keys.Name+"="+workload.GetName(), sandbox.ExitAnnotation+"="+code)
}

func eventsOf(ctx context.Context, object client.Object) func() ([]string, error) {
	return func() ([]string, error) {
		var events corev1.EventList
		err := k8s.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
		texts := make([]string, len(events.Items))
		for i, event := range events.Items {
			texts[i] = event.Reason + ": " + event.Message
		}
		return texts, err
	}
}
