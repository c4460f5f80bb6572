package flavors

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// A node has the annotation keys.Frozen while it is being re-partitioned.
func TestAFrozenNodeKeepsItsFlavorUntilItIsUnfrozen(t *testing.T) {
	c := settled(clusterOf(fleet.MI300X("a")))
	for _, halfWay := range []fleet.Builder{
		fleet.MI300X("a").Unlabelled().Resource(fleet.GPU, "0"),
		fleet.MI300X("a").Resource(fleet.GPU, "64"),
		fleet.MI300XMixed("a"),
		fleet.MI300XCPX("a"),
	} {
		becomes(&c.Nodes[0], halfWay.Cordoned())
		c.Nodes[0].Annotations = map[string]string{keys.Frozen: "true"}
		before := c.Nodes[0].DeepCopy()
		c = settled(c)
		expect(t, "the node", &c.Nodes[0], before)
		expect(t, "flavors", len(c.Flavors), 1)
		expect(t, "quota", quotas(c, fleet.GPU), []string{wholeFlavor + "=0"})
	}

	becomes(&c.Nodes[0], fleet.MI300XCPX("a"))
	c = settled(c)
	expect(t, "flavor once unfrozen", flavorsOfNodes(c), []string{cpxFlavor})
	expect(t, "quota once unfrozen", quotas(c, fleet.GPU), []string{cpxFlavor + "=64"})
}

func TestAFrozenNodeGetsNoFirstFlavor(t *testing.T) {
	c := clusterOf(fleet.MI300X("a").Cordoned())
	c.Nodes[0].Annotations = map[string]string{keys.Frozen: "true"}
	c, problems := Preview(settings.Default(), c)
	expect(t, "flavors", len(c.Flavors), 0)
	expect(t, "problem", problems["a"], "the node is being re-partitioned")
}
