package doctor

import (
	"testing"

	. "github.com/onsi/gomega"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestACPUNodeWithSignsOfGPUsIsNamed(t *testing.T) {
	c := healthyCluster()
	c.add(fleet.CPU("odd").Label("amd.com/gpu.device-id", "74a1").Node())
	NewWithT(t).Expect(problems(c.check(t))).To(ConsistOf(MatchRegexp("^nodes warning: Node odd: it counts as a CPU node.*device plugin")))
}

func TestATaintThatIsWithheldIsNamed(t *testing.T) {
	c := healthyCluster()
	c.settings.TaintGPUNodes = true
	c.node.Labels["node.openshift.io/os_id"], c.node.Labels["kmm.node.kubernetes.io/amd.gpus.ready"] = "rhcos", ""
	NewWithT(t).Expect(problems(c.check(t))).To(ConsistOf(ContainSubstring("KMM could unload its driver")))
}

func TestParentsOfSRIOVFunctionsMustBeLeftOutOfTheClass(t *testing.T) {
	const name = "gpu.intel.com"
	for expression, want := range map[string]OmegaMatcher{
		`device.driver == "gpu.intel.com"`:                ConsistOf(ContainSubstring("can get its parent GPU")),
		`device.attributes["gpu.intel.com"].type == "vf"`: BeEmpty(),
	} {
		c, class := healthyCluster(), &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
		class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
		published := fleet.PublishedB60s("dra", 1).With(2, "12000Mi", "type=vf, pciId=0xe211")
		c.workloadSpec = workloadSpecs[kueue19]
		c.configureKueue(kueueSettings(kueue19, []string{name}))
		c.add(fleet.CPU("dra").Node(), &published.ResourceSlice, class)
		NewWithT(t).Expect(problems(c.check(t))).To(want)
	}
}
