package flavors_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func TestAGPUOfUnknownSizeServesOnlyRequestsWithoutOne(t *testing.T) {
	g := NewWithT(t)
	objects := offline.Objects(fleet.NVIDIA("spark", "NVIDIA-GB10", 0, 1).WithoutLabels("gpu.memory"))
	g.Expect(objects.Cluster.Nodes[0].Labels).
		To(And(HaveKeyWithValue(keys.NodePool, "gb10-1x-128c-1536gi"), HaveKeyWithValue(keys.NodeVRAM, keys.Unknown)))
	again, _ := flavors.Preview(settings.Default(), objects.Cluster)
	g.Expect(again).To(Equal(objects.Cluster))

	snapshot := inventory.NewSnapshot(settings.Default(), objects)
	solve := func(text string) vram.Result {
		request, errs := vram.ParseAnnotation(text, snapshot.Catalogue(), field.NewPath("request"))
		g.Expect(errs).To(BeEmpty())
		return snapshot.Solve(vram.Demand{Request: request, Replicas: 1}, inventory.Target{Pod: &corev1.PodSpec{}})
	}
	g.Expect(solve("models: gb10")).To(And(HaveField("Refusal", BeNil()), HaveField("Choice.VRAMPerGPU", "")))
	for _, sized := range []string{"{vendor: nvidia, totalVram: 1Gi}", "{vendor: nvidia, minVramPerGpu: 1Gi}"} {
		g.Expect(solve(sized).Refusal).To(HaveField("Message", ContainSubstring("is unknown. Ask for a count alone")))
	}
}
