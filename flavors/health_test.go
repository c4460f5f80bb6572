package flavors

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestANodeThatLosesHardwareKeepsItsFlavorAndIsReported(t *testing.T) {
	whole := fleet.H100("b")
	for lost, broken := range map[string]fleet.Builder{
		"7 of 8 nvidia.com/gpu": whole.Label("nvidia.com/gpu.count", "7").Resource(fleet.NVIDIAGPU, "7"),
		"1000Gi of ":            whole.Resource(corev1.ResourceMemory, "1000Gi"),
		"64 of ":                whole.Resource(corev1.ResourceCPU, "64"),
	} {
		t.Run(lost, func(t *testing.T) {
			c := settled(clusterOf(fleet.H100("a"), whole))
			before := flavorsOfNodes(c)
			becomes(&c.Nodes[1], broken)
			c, problems := Preview(settings.Default(), c)
			expect(t, "flavors", flavorsOfNodes(c), before)
			expect(t, "the annotation", c.Nodes[1].Annotations[keys.Degraded], problems["b"])
			if !strings.Contains(problems["b"], "it has only "+lost) || len(problems) != 1 {
				t.Errorf("problems: %q", problems)
			}
			gpus := c.Nodes[1].Status.Allocatable[fleet.NVIDIAGPU]
			gpus.Add(c.Nodes[0].Status.Allocatable[fleet.NVIDIAGPU])
			expect(t, "quota", quotas(c, fleet.NVIDIAGPU), []string{before[0] + "=" + gpus.String()})

			mended := settled(c)
			mended.Nodes = []corev1.Node{*c.Nodes[0].DeepCopy(), *c.Nodes[1].DeepCopy()}
			becomes(&mended.Nodes[1], whole)
			mended = settled(mended)
			expect(t, "flavors once mended", flavorsOfNodes(mended), before)
			expect(t, "the annotation once mended", mended.Nodes[1].Annotations[keys.Degraded], "")

			delete(c.Nodes[1].Labels, keys.NodePool)
			c, problems = Preview(settings.Default(), c)
			expect(t, "flavors once accepted", len(c.Flavors), 2)
			expect(t, "problems once accepted", len(problems), 0)
		})
	}
}

func TestGPUsThatTheLabelsCountButTheNodeDoesNotOfferAreReported(t *testing.T) {
	h100, sliced, cpx := fleet.H100("a"), fleet.A100Single("a"), fleet.MI300XCPX("a")
	for name, tc := range map[string]struct {
		whole, now fleet.Builder
		lost       string
	}{
		"off the bus":              {h100, h100.Resource(fleet.NVIDIAGPU, "7"), "7 of 8 nvidia.com/gpu"},
		"unhealthy slices":         {sliced, sliced.Allocatable(fleet.NVIDIAGPU, "49"), "49 of 56 nvidia.com/gpu"},
		"one unhealthy slice":      {sliced, sliced.Allocatable(fleet.NVIDIAGPU, "55"), "55 of 56 nvidia.com/gpu"},
		"unhealthy partitions":     {cpx, cpx.Allocatable(fleet.GPU, "62"), "62 of 64 amd.com/gpu"},
		"a plugin that restarts":   {h100, h100.Allocatable(fleet.NVIDIAGPU, "0"), ""},
		"the usual 63 partitions":  {cpx, cpx.Resource(fleet.GPU, "63"), ""},
		"one of 64 that was there": {cpx, cpx.Allocatable(fleet.GPU, "63"), "63 of 64 amd.com/gpu"},
	} {
		t.Run(name, func(t *testing.T) {
			c := settled(clusterOf(tc.whole))
			before := flavorsOfNodes(c)
			becomes(&c.Nodes[0], tc.now)
			c, problems := Preview(settings.Default(), c)
			expect(t, "flavors", flavorsOfNodes(c), before)
			expect(t, "the annotation", c.Nodes[0].Annotations[keys.Degraded], problems["a"])
			got := problems["a"]
			if (got == "") != (tc.lost == "") || !strings.Contains(got, tc.lost) || strings.Contains(got, keys.NodePool) {
				t.Errorf("got %q, want %q and no advice to remove a label, which would not help", got, tc.lost)
			}
			expect(t, "no more writes", newPlanner(settings.Default()).nextWrites(c).empty(), true)

			held := settled(clusterOf(tc.whole))
			becomes(&held.Nodes[0], tc.now)
			annotate(&held.Nodes[0].ObjectMeta, keys.Frozen, "plan")
			expect(t, "the annotation while it is re-partitioned", settled(held).Nodes[0].Annotations[keys.Degraded], "")

			c.Nodes[0].Status = tc.whole.Node().Status
			expect(t, "the annotation once mended", settled(c).Nodes[0].Annotations[keys.Degraded], "")
		})
	}
}

func TestANodeJoinsNoFlavorWithDevicesThatWereNotVerified(t *testing.T) {
	c := settled(clusterOf(fleet.MI300XCPX("a")))
	becomes(&c.Nodes[0], fleet.MI300X("a"))
	c.Nodes[0].Annotations = map[string]string{keys.Verified: `{"devices": [{"resource": "amd.com/gpu", "count": 64}]}`}
	c, problems := Preview(settings.Default(), c)
	expect(t, "flavors", flavorsOfNodes(c), []string{cpxFlavor})
	expect(t, "problem", problems["a"], errUnverified.Error())

	// Nothing would ever verify them.
	without := settings.Default()
	without.DisablePartitioning = true
	c, _ = Preview(without, c)
	expect(t, "flavors without partitioning", flavorsOfNodes(c), []string{wholeFlavor})
}
