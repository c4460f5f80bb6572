package flavors

import (
	"strings"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestLostMemoryIsStillReportedInAnotherLayout(t *testing.T) {
	for name, other := range map[string]fleet.Builder{"a new flavor": fleet.MI300X("b"), "one that exists": fleet.MI300XCPX("b")} {
		t.Run(name, func(t *testing.T) {
			c := settled(clusterOf(fleet.MI300X("a"), other))
			becomes(&c.Nodes[0], fleet.MI300XCPX("a").Memory("1472Gi"))
			c, problems := Preview(settings.Default(), c)
			expect(t, "flavor", flavorsOfNodes(c)[0], cpxFlavor)
			expect(t, "reported", strings.Contains(problems["a"], "1472Gi of 1536Gi"), true)
		})
	}
}

func TestANodeWithOtherGPUsIsNotHeldToItsFormerMemory(t *testing.T) {
	c := settled(clusterOf(fleet.MI300X("a")))
	becomes(&c.Nodes[0], fleet.MI325X("a").Memory("1472Gi"))
	expect(t, "flavors", flavorsOfNodes(settled(c)), []string{"mi325x-8x256gi-128c-1472gi"})
}
