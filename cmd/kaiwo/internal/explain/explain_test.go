package explain

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

var oneNode = &cluster.State{Objects: offline.Objects(fleet.MI300X("gpu")), Settings: settings.Default()}

// deployment returns a queued Deployment of two replicas, with an annotation on its template and the fields of its status.
func deployment(t *testing.T, key, value, status string) *unstructured.Unstructured {
	t.Helper()
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: apps/v1, kind: Deployment,
		metadata: {name: web, labels: {kueue.x-k8s.io/queue-name: kaiwo}}, status: {%s},
		spec: {replicas: 2, template: {metadata: {annotations: {%q: %q}}, spec: {containers: [{name: app}]}}}}`, status, key, value))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	object := &unstructured.Unstructured{}
	NewWithT(t).Expect(object.UnmarshalJSON(text)).To(Succeed())
	return object
}

func TestAMisspeltKeyGetsAWarning(t *testing.T) {
	for key, warned := range map[string]bool{
		"kaiwo.silogen.ai/gpu-resource": true, "kaiwo.silogen.ai/gpuResources": true, "kaiwo.silogen.ai/gpu_resoucres": true,
		"kaiwo.silogen.io/gpu-resources": true, "kaiwo/gpu-resources": true, "gpu-resources": true, "kaiwo.silogen.ai/gpus": true,
		"kaiwo.silogen.ai.gpu-resources": true,
		keys.GPUChoice:                   false, "example.com/gpu-resources": false, "gpus": false,
	} {
		g := NewWithT(t)
		report, skipped, err := New(oneNode, []Subject{{object: deployment(t, key, "count: 1", ""), origin: "file"}})
		g.Expect(err).NotTo(HaveOccurred())
		if warned {
			g.Expect(report).To(ConsistOf(HaveField("Warnings", ConsistOf(ContainSubstring("%q has no effect", key)))), key)
			g.Expect(report.String()).To(HavePrefix("Deployment web has no request."))
		} else {
			g.Expect(skipped).To(HaveLen(1), key)
		}
	}
}

func TestAKaiwoJobsWarningsAreShown(t *testing.T) {
	g, object := NewWithT(t), &unstructured.Unstructured{}
	g.Expect(object.UnmarshalJSON([]byte(`{"apiVersion": "kaiwo.silogen.ai/v1alpha1", "kind": "KaiwoJob", "metadata": {"name": "train"},
		"spec": {"image": "nvcr.io/nvidia/pytorch", "gpus": 1}}`))).To(Succeed())
	subject, err := FromCluster(object)
	g.Expect(err).NotTo(HaveOccurred())
	report, _, err := New(oneNode, []Subject{subject})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report).To(ConsistOf(HaveField("Warnings", ConsistOf(ContainSubstring("seems to be for nvidia GPUs")))))
}

func TestARolloutWithoutRoomForItsNewPodIsNotJustAdmitted(t *testing.T) {
	const (
		settled = "replicas: 2, updatedReplicas: 2, readyReplicas: 2"
		rolling = "replicas: 3, updatedReplicas: 1, readyReplicas: 2, unavailableReplicas: 1"
	)
	for _, c := range []struct{ request, status, want string }{
		{"count: 4", rolling, `(?s)^Deployment web runs, but its rollout hangs \(RolloutBlocked\).*maxSurge:\s0`},
		{"count: 4", settled, `^Deployment web was admitted`},
		{"count: 2", rolling, `^Deployment web was admitted`},
	} {
		g, object := NewWithT(t), deployment(t, keys.GPUResources, c.request, c.status)
		g.Expect(webhooks.Expand(oneNode.Snapshot(), object, nil)).Error().NotTo(HaveOccurred())
		report, _, err := New(oneNode, []Subject{{object: object}})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(report.String()).To(MatchRegexp(c.want))
	}
}
