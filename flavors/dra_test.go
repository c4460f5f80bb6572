package flavors

import (
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestANodeGoesFromAPluginToDRAAndBack(t *testing.T) {
	const draFlavor = "dra-" + wholeFlavor
	plugin := fleet.MI300X("n")
	restarting, gone := plugin.Allocatable("amd.com/gpu", "0"), plugin.Resource("amd.com/gpu", "0")
	c := settled(clusterOf(plugin))
	for _, step := range []struct {
		name              string
		node              fleet.Builder
		published         int
		flavor, claimable string
	}{
		{"both run", plugin, 8, wholeFlavor, ""},
		{"the plugin restarts", restarting, 8, wholeFlavor, ""},
		{"the plugin is gone", gone, 8, draFlavor, "8"},
		{"the driver drops a device", gone, 7, draFlavor, "7"},
		{"the driver restarts", gone, 0, draFlavor, "0"},
		{"the plugin is back", plugin, 0, wholeFlavor, ""},
	} {
		annotations := c.Nodes[0].Annotations
		becomes(&c.Nodes[0], step.node)
		c.Nodes[0].Annotations, c.Slices = annotations, nil
		if step.published > 0 {
			c.Slices = []resourcev1.ResourceSlice{fleet.PublishedMI300Xs("n", step.published).ResourceSlice}
		}
		c = settled(c)
		got := []string{c.Nodes[0].Labels[keys.NodePool], c.Nodes[0].Annotations[keys.Claimable]}
		expect(t, step.name, got, []string{step.flavor, step.claimable})
		if len(c.Flavors) != 1 {
			t.Fatalf("%s: %d flavors", step.name, len(c.Flavors))
		}
		expect(t, step.name+", without a topology", c.Flavors[0].Spec.TopologyName == nil, step.flavor == draFlavor)
	}
}

func TestDRAFlavorsHaveAQueueOfTheirOwn(t *testing.T) {
	c := clusterOf(fleet.MI300X("plugin"), fleet.CPU("a"), fleet.CPU("cordoned").Cordoned())
	c.Slices = []resourcev1.ResourceSlice{fleet.PublishedB60s("a", 2).ResourceSlice, fleet.PublishedB60s("cordoned", 2).ResourceSlice}
	c = settled(c)
	expect(t, "the default queue", quotas(c, "cpu"), []string{wholeFlavor + "=128"})
	c.Queues = c.Queues[1:]
	expect(t, "the other's name", c.Queues[0].Name, "kaiwo-dra")
	expect(t, "its quota", quotas(c, "gpu.intel.com/dra"), []string{"dra-b60-2x24gi-64c-256gi=2"})
}

func TestAPluginForAnIntegratedGPUHidesNoDRADevices(t *testing.T) {
	c := clusterOf(fleet.CPU("n").Label("gpu.intel.com/device-id.0300-a7a0.present", "true").Resource(fleet.I915, "1"))
	c.Slices = []resourcev1.ResourceSlice{fleet.PublishedMI300Xs("n", 2).ResourceSlice}
	expect(t, "flavors", flavorsOfNodes(settled(c)), []string{"dra-mi300x-2x192gi-64c-256gi"})
}
