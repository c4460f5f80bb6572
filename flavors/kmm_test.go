package flavors

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestANodeIsNotTaintedIfKMMWouldUnloadItsDriver(t *testing.T) {
	const loaded, openShift = "kmm.node.kubernetes.io/amd.gpus.ready", "node.openshift.io/os_id"
	s := settings.Default()
	s.TaintGPUNodes = true
	tainted := func(c Cluster) (all []bool) {
		for _, node := range c.Nodes {
			all = append(all, hasTaint(node.Spec.Taints, keys.TaintGPU))
		}
		return all
	}
	c, _ := Preview(s, clusterOf(
		fleet.MI300X("a").Label(openShift, "rhcos").Label(loaded, ""),
		fleet.MI300X("b").Label(openShift, "rhcos"),
		fleet.MI300X("c").Label(loaded, "")))
	expect(t, "tainted", tainted(c), []bool{false, true, true})

	c.Nodes[1].Labels[loaded] = ""
	c, _ = Preview(s, c)
	expect(t, "tainted once a driver has been loaded despite the taint", tainted(c), []bool{false, true, true})
}
