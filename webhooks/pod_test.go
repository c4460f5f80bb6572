package webhooks

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

var twoVendors = offline.Snapshot(fleet.MI300X("amd"), fleet.H100("nvidia"))

// queuedApp returns a Deployment or a StatefulSet in the default queue, with more fields for its spec, and the fields of its pod.
func queuedApp(kind, spec, pod string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo}}, "+
		"spec: {%s template: {spec: {%s}}}}", kind, spec, pod)
}

// podsOf decodes the pod templates of an object.
func podsOf(t *testing.T, o *unstructured.Unstructured) []*corev1.PodTemplateSpec {
	t.Helper()
	k, _ := kindOf(o.GroupVersionKind())
	var pods []*corev1.PodTemplateSpec
	for _, raw := range k.rawTemplates(o) {
		pod, err := raw.decode()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		pods = append(pods, pod)
	}
	return pods
}

// limitsOf prints the GPUs of an object's first template, as container:resource=count.
func limitsOf(t *testing.T, o *unstructured.Unstructured) string {
	t.Helper()
	var limits []string
	for _, container := range podsOf(t, o)[0].Spec.Containers {
		for name, count := range container.Resources.Limits {
			limits = append(limits, fmt.Sprintf("%s:%s=%s", container.Name, name, &count))
		}
	}
	return strings.Join(limits, " ")
}

// warningsFor returns the warnings with which an object is created, as one text.
func warningsFor(t *testing.T, snapshot *inventory.Snapshot, o *unstructured.Unstructured) string {
	t.Helper()
	expansion, err := Expand(snapshot, o, nil)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(expansion.Denied).To(BeFalse())
	return strings.Join(expansion.Warnings, "\n")
}

// sayOrBeEmpty matches a text that contains want, or that is empty if want is.
func sayOrBeEmpty(want string) OmegaMatcher {
	if want == "" {
		return BeEmpty()
	}
	return ContainSubstring(want)
}

// The file is what release 62bd160 made of this manifest. A change to any of it would roll the pods of every such object on an upgrade.
func TestAnObjectThatAnEarlierReleaseExpandedStaysAsItIs(t *testing.T) {
	g := NewWithT(t)
	text, err := os.ReadFile("testdata/released-deployment.json")
	g.Expect(err).NotTo(HaveOccurred())
	stored := &unstructured.Unstructured{}
	g.Expect(stored.UnmarshalJSON(text)).To(Succeed())
	manifest := object(t, queuedApp("Deployment", "", "containers: [{name: istio-proxy}, {name: app}]"), "totalVram: 230Gi")

	g.Expect(admit(t, onlyBig, stored, stored)).To(Equal(stored))
	g.Expect(admit(t, onlyBig, manifest, stored)).To(Equal(stored))
	g.Expect(admit(t, onlyBig, requesting(stored, ""), stored)).To(Equal(requesting(manifest, "")))
}

func TestThePodsOwnLimitImpliesTheVendorAndTheContainer(t *testing.T) {
	g := NewWithT(t)
	manifest := object(t,
		queuedApp("Deployment", "", "containers: [{name: logs}, {name: app, resources: {limits: {nvidia.com/gpu: 1}}}]"), "count: 2")
	stored := admit(t, twoVendors, manifest, nil)
	g.Expect(limitsOf(t, stored)).To(Equal("app:nvidia.com/gpu=2"))
	g.Expect(admit(t, onlyBig, manifest, stored)).To(Equal(stored))
	g.Expect(limitsOf(t, admit(t, twoVendors, requesting(stored, "count: 4"), stored))).To(Equal("app:nvidia.com/gpu=4"))
	for _, request := range []string{"vendor: amd", "models: mi300x"} {
		g.Expect(limitsOf(t, admit(t, twoVendors, requesting(manifest, request), nil))).To(Equal("app:amd.com/gpu=1"))
	}
}

func TestTheGPUsFollowTheWorkloadContainerThroughUpdates(t *testing.T) {
	with := func(containers string) *unstructured.Unstructured {
		return object(t, queuedApp("Deployment", "", "containers: ["+containers+"]"), "count: 2")
	}
	g := NewWithT(t)
	first := admit(t, onlyBig, with("{name: app}"), nil)
	second := admit(t, onlyBig, with("{name: istio-proxy}, {name: app}"), first)
	g.Expect(limitsOf(t, second)).To(Equal("app:amd.com/gpu=2"))
	g.Expect(limitsOf(t, admit(t, onlyBig, with("{name: istio-proxy}, {name: renamed}"), second))).To(Equal("renamed:amd.com/gpu=2"))
}

func TestTheCountVariableFollowsTheRequest(t *testing.T) {
	g := NewWithT(t)
	plain := object(t, queuedApp("Deployment", "", "containers: [{name: app, env: [{name: A, future: 1}]}]"), "")
	stored := admit(t, onlyBig, requesting(plain, "count: 2"), nil)
	changed := admit(t, onlyBig, requesting(stored, "count: 3"), stored)
	g.Expect(podsOf(t, changed)[0].Spec.Containers[0].Env).
		To(Equal([]corev1.EnvVar{{Name: "NUM_GPUS_PER_REPLICA", Value: "3"}, {Name: "A"}}))
	g.Expect(admit(t, onlyBig, requesting(changed, ""), changed)).To(Equal(plain))
}

func TestTheVendorsTaintIsToleratedWithAnyEffect(t *testing.T) {
	g := NewWithT(t)
	snapshot := offline.Snapshot(fleet.MI300X("tainted").Taint("amd.com/gpu", "true", corev1.TaintEffectNoExecute))
	o := admit(t, snapshot, object(t, queuedApp("Deployment", "", "containers: [{name: app}]"), "totalVram: 230Gi"), nil)
	g.Expect(podsOf(t, o)[0].Spec.Tolerations).To(ContainElement(corev1.Toleration{Key: "amd.com/gpu", Operator: "Exists"}))
}

func TestLikelyMistakesGetAWarning(t *testing.T) {
	const plain = "containers: [{name: app}]"
	image := func(name string) string {
		return "containers: [{name: istio-proxy}, {name: app, image: '" + name + "'}]"
	}
	for _, c := range []struct{ pod, request, want string }{
		{image("nvcr.io/nvidia/pytorch:25.01-py3"), "count: 1", "seems to be for nvidia GPUs, but it gets amd GPUs"},
		{image("pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime"), "count: 1", "vendor: nvidia"},
		{image("rocm/pytorch"), "vendor: nvidia", "seems to be for amd GPUs"},
		{image("rocm/pytorch"), "count: 1", ""},
		{image("example/barracuda:amd64"), "count: 1", ""},
		{image("example/cuda-to-rocm"), "count: 1", ""},
		{"containers: [{name: app, resources: {requests: {memory: 64}}}]", "count: 1", "container app has memory: 64,"},
		{plain + ", initContainers: [{name: get, resources: {limits: {memory: 512m}}}]", "count: 1", "container get has memory: 512m,"},
		{plain + ", resources: {limits: {memory: 4096}}", "count: 1", "the pod has memory: 4096,"},
		{"containers: [{name: app, resources: {requests: {memory: 16Mi}, limits: {memory: 0}}}]", "count: 1", ""},
		{plain, "totalVram: 80Mi", "totalVram is only 80Mi"},
		{plain, "minVramPerGpu: 80Mi", "minVramPerGpu is only 80Mi"},
		{plain, "totalVram: 1Gi", ""},
		{plain, "models: [mi300x, mi352x]", "models has mi352x,"},
		{plain, "models: [mi300x, mi325x]", ""},
		{plain + ", resourceClaims: [{name: nic, resourceClaimName: x}]", "count: 1", "never admits a pod that names a ResourceClaim"},
		{plain + ", resourceClaims: [{name: nic, resourceClaimTemplateName: x}]", "count: 1", "deviceClassMappings"},
	} {
		got := warningsFor(t, twoVendors, object(t, queuedApp("Deployment", "", c.pod), c.request))
		NewWithT(t).Expect(got).To(sayOrBeEmpty(c.want), "%s with %s", c.pod, c.request)
	}
}
