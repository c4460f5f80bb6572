package inspect_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var (
	leftByAMD    = cpu.Labels(plain, "device-id=740f vram=64G")
	unknownIntel = cpu.Label("intel.feature.node.kubernetes.io/gpu", "true").Resource(fleet.Xe, "1")
)

func raphael(product, vram string) fleet.Builder {
	return radeon("164e", "2", vram).Label(plain+"product-name", product)
}

func intelGraphics(id string) fleet.Builder {
	return cpu.Label(nfd+"0300-"+id+".count", "1").Resource(fleet.I915, "1")
}

func TestIntegratedGraphicsAndLeftoverLabelsMakeACPUNode(t *testing.T) {
	inspector := inspect.New(settings.Default())
	// What each case wants is the note about the node. Graphics that are known to be integrated get none.
	for name, c := range (cases{
		"nothing":                    {cpu, ""},
		"AMD's graphics":             {radeon("15e7", "7", "1G"), ""},
		"without their plugin":       {radeon("9874", "8", "1G").Resource(fleet.GPU, "0"), ""},
		"named, without memory":      {raphael("AMD_Radeon_610M", "0G"), ""},
		"named after the processor":  {raphael("AMD_Ryzen_9_7950X_16-Core_Processor", "1G"), ""},
		"and after its graphics":     {raphael("AMD_Ryzen_9_7945HX_with_Radeon_Graphics", "1G"), ""},
		"Jasper Lake":                {intelGraphics("4e61"), ""},
		"Elkhart Lake":               {intelGraphics("4571"), ""},
		"Gemini Lake":                {intelGraphics("3185"), ""},
		"Haswell":                    {intelGraphics("0412"), ""},
		"Arrow Lake":                 {intelGraphics("b640"), ""},
		"NVIDIA's instance type":     {cpu.Label(corev1.LabelInstanceTypeStable, "p5.48xlarge"), "NVIDIA's device plugin"},
		"AMD's instance type":        {cpu.Label(corev1.LabelInstanceTypeStable, "Standard_ND96isr_MI300X_v5"), "AMD's device plugin"},
		"Intel's, not identified":    {unknownIntel, "they may be integrated"},
		"without feature discovery":  {cpu.Resource(fleet.I915, "10"), "they may be integrated"},
		"AMD's labels":               {leftByAMD, "check that AMD's device plugin runs"},
		"Intel's labels":             {cpu.Label(nfd+"0380-56c0.present", "true"), "check that Intel's device plugin runs"},
		"NVIDIA's labels":            {cpu.Labels("nvidia.com/gpu.", "present=true product=Tesla-T4 count=1"), "NVIDIA's device plugin"},
		"feature discovery's labels": {cpu.Labels("feature.node.kubernetes.io/", "amd-gpu=true pci-10de.present=true"), "device plugin"},
	}) {
		shape, err := inspector.Node(c.node.Node())
		note := inspector.Overlooked(c.node.Node())
		if err != nil || len(shape.Devices) > 0 || !strings.Contains(note, c.want) || (note == "") != (c.want == "") {
			t.Errorf("%s: got %q, %v and the note %q; want a CPU node and %q", name, summary(shape), err, note, c.want)
		}
	}
}

func TestIntegratedGraphicsDoNotHideAnotherVendorsGPUs(t *testing.T) {
	expectShapes(t, cases{
		"Intel's": {mi300x.Resource(fleet.I915, "1"), wholeMI300X},
		"AMD's": {
			fleet.Flex170("n", 2, 2).Label(plain+"device-id", "164e").Resource(fleet.GPU, "1"),
			"2 gpu.intel.com/i915: flex170 whole 14Gi 1/1",
		},
	})
}

func TestANodeThatIsKnownToHaveGPUsIsNoCPUNode(t *testing.T) {
	expectProblems(t, cases{
		"it has their flavor":       {leftByAMD.Label(keys.NodeVendor, "amd"), "offers none"},
		"and has lost its labels":   {unknownIntel.Label(keys.NodeVendor, "intel"), "no label says which model"},
		"a plugin has offered them": {leftByAMD.Resource(fleet.GPU, "0"), "offers none"},
		"its cloud says so":         {cpu.Label("cloud.google.com/gke-accelerator", "nvidia-l4"), "offers none"},
		"they are passed through":   {leftByAMD.Label(plain+"mode", "pf-passthrough"), "virtual machines"},
	})
}
