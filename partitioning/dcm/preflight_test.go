package dcm_test

import (
	"testing"

	. "github.com/onsi/gomega"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var (
	mi300x      = fleet.MI300X("n")
	mi355x      = withID("75a3", "AMD_Instinct_MI355_OAM", "288G", "256")
	guest       = withID("74b9", "", "256G", "304")
	onOpenShift = mi300x.Label("node.openshift.io/os_id", "rhcos")
)

func withID(id, product, vram, computeUnits string) fleet.Builder {
	return fleet.CPU("n").Labels("amd.com/gpu.", "device-id="+id+" product-name="+product+" vram="+vram+" cu-count="+computeUnits).
		Label("beta.amd.com/gpu.device-id."+id, "8").Resource(fleet.GPU, "8")
}

func TestANodeIsNotDrainedForAChangeThatCannotWork(t *testing.T) {
	type testCase struct {
		options      amd.Options
		node         fleet.Builder
		profile      infra.ProfileSpec
		phase        infra.NodePhase
		reason, text string
	}
	withKMM, split, whole := amd.Options{KMM: true}, AMDLayout("CPX", "NPS4"), AMDLayout("SPX", "NPS1")
	RunEach(t, map[string]testCase{
		"a guest":                  {amd.Options{}, guest, split, infra.NodeFailed, "VirtualGPUs", "only its host"},
		"a guest with that layout": {amd.Options{}, guest, whole, infra.NodeSucceeded, "AlreadyApplied", ""},
		"NPS4 on an MI355X":        {amd.Options{}, mi355x, split, infra.NodeFailed, "InvalidProfile", "an mi355x takes only"},
		"CPX with NPS2 on an MI300X": {
			amd.Options{}, mi300x, AMDLayout("CPX", "NPS2"), infra.NodeFailed, "InvalidProfile", "an mi300x takes only",
		},
		"more memories than devices": {
			amd.Options{}, fleet.MI300A("n"), AMDLayout("CPX", "NPS8"), infra.NodeFailed, "InvalidProfile", "8 memories for 6 devices",
		},
		"KMM on OpenShift":       {withKMM, onOpenShift, split, infra.NodePending, "DriverWouldUnload", "kube-amd-gpu/default"},
		"KMM and nothing to do":  {withKMM, onOpenShift, whole, infra.NodeSucceeded, "AlreadyApplied", ""},
		"KMM has taken DCM away": {withKMM, onOpenShift.Cordoned(), split, infra.NodePending, "ManagerNotReady", amd.DriverLabel},
	}, func(c *Cluster, tc testCase) {
		c.InstallAMD(tc.options)
		node := c.AddAMDNode(tc.node)
		before := node.DeepCopy()
		c.Apply(tc.profile, node)
		c.Expect(c.NodePartitioning(node)).To(And(BePhase(tc.phase), HaveReason(tc.reason, tc.text)))
		c.Get(node)
		if tc.phase == infra.NodeSucceeded {
			c.Expect(node.Annotations).To(HaveKey(keys.Verified))
			before.Annotations, before.ResourceVersion = node.Annotations, node.ResourceVersion
		}
		c.Expect(node).To(Equal(before))
	})
}

func TestAGuestIsRefusedThoughDCMDoesNotRunOnIt(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddNode(fleet.MI300XVF("n"))
		c.Apply(AMDLayout("CPX", "NPS1"), node)
		c.Expect(c.NodePartitioning(node)).To(And(BePhase(infra.NodeFailed), HaveReason("VirtualGPUs")))
	})
}

func TestAKMMOfUnknownBuildIsWarnedOf(t *testing.T) {
	Run(t, func(c *Cluster) {
		c.InstallAMD(amd.Options{KMM: true})
		node := c.AddAMDNode(mi300x)
		c.Apply(AMDLayout("CPX", "NPS4"), node)
		c.Expect(c.NodePartitioning(node).Status.Warnings).To(ContainElement(ContainSubstring("it unloads AMD's driver")))
		// The simulated KMM is one that heeds the cordon, so the warning comes true.
		c.Expect(c.Get(node).GetLabels()).NotTo(HaveKey(amd.DriverLabel))
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
	})
}

func TestEachModelTakesItsOwnModes(t *testing.T) {
	type testCase struct {
		node            fleet.Builder
		compute, memory string
		devices         int64
	}
	RunEach(t, map[string]testCase{
		"MI355X": {mi355x, "CPX", "NPS2", 64},
		"MI300X": {mi300x, "QPX", "NPS4", 32},
	}, func(c *Cluster, tc testCase) {
		c.InstallAMD(amd.Options{Chart: true})
		node := c.AddAMDNode(tc.node)
		c.Apply(AMDLayout(tc.compute, tc.memory), node)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, tc.devices))
		c.Expect(c.NodePartitioning(node).Status.Warnings).To(BeEmpty())
	})
}
