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
