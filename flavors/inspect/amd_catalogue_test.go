package inspect_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// radeon has two cards, whose product name says nothing.
func radeon(id, computeUnits, vram string) fleet.Builder {
	return cpu.Labels(plain, "product-name=AMD_Radeon_Graphics device-id="+id+" cu-count="+computeUnits+" vram="+vram).
		Label(beta+"device-id."+id, "2").Resource(fleet.GPU, "2")
}

var onAzure = cpu.Label(corev1.LabelInstanceTypeStable, "Standard_ND96isr_MI300X_v5").Resource(fleet.GPU, "8")

func TestAMDCards(t *testing.T) {
	r9700, w7800, inProcessor := radeon("7551", "64", "32G"), radeon("7449", "70", "45G"), radeon("1586", "40", "96G")
	named := func(b fleet.Builder, product string) fleet.Builder { return b.Label(plain+"product-name", product) }
	expectShapes(t, cases{
		"by its id":                  {r9700, "2 amd.com/gpu: ai-r9700 whole 32Gi 1/1"},
		"the same by its name":       {named(r9700, "AMD_Radeon_AI_PRO_R9700"), "2 amd.com/gpu: ai-r9700 whole 32Gi 1/1"},
		"by its compute units":       {radeon("7551", "48", "32G"), "2 amd.com/gpu: ai-r9600d whole 32Gi 1/1"},
		"a variant keeps its name":   {named(r9700, "AMD_Radeon_AI_PRO_R9700S"), "2 amd.com/gpu: ai-r9700s whole 32Gi 1/1"},
		"so does one with its size":  {named(w7800, "AMD_Radeon_Pro_W7800_48GB"), "2 amd.com/gpu: w7800-48gb whole 45Gi 1/1"},
		"a stated model is kept":     {stating(r9700, "model=mine vram=30Gi"), "2 amd.com/gpu: mine whole 30Gi 1/1"},
		"a size from the catalogue":  {radeon("744c", "84", "20G").WithoutLabels("vram"), "2 amd.com/gpu: rx-7900-xt whole 20Gi 1/1"},
		"a processor's, with a name": {named(inProcessor, "AMD_Radeon_8060S_Graphics"), "2 amd.com/gpu: 8060s whole 96Gi 1/1"},
		"by the instance type":       {onAzure, wholeMI300X},
		"a processor that names its graphics": {
			named(inProcessor, "AMD_Ryzen_AI_Max_395_w_Radeon_8060S"), "2 amd.com/gpu: ryzen-ai-max-395-w-8060s whole 96Gi 1/1",
		},
		"stated to be shared": {
			stating(r9700, "kind=shared").Resource(fleet.GPU, "10"), "10 amd.com/gpu: ai-r9700 shared 32Gi 1/5 unreserved",
		},
	})
	expectProblems(t, cases{
		"another product with the id": {radeon("7551", "20", "8G"), "7551 may be ai-r9700 or ai-r9600d, or a card that"},
		"nothing tells two apart":     {r9700.WithoutLabels("cu-count"), "have AMD's node labeller write cu-count"},
		"shares":                      {r9700.Resource(fleet.GPU, "10"), "seems to share each 5 ways"},
		"shares in a cloud":           {onAzure.Resource(fleet.GPU, "80"), "seems to share each 10 ways"},
		"what a mode could give":      {mi300x.Resource(fleet.GPU, "32"), "restart AMD's node labeller"},
		"beside integrated graphics": {
			cpu.Labels(plain, "device-id.164e=1 device-id.7448=1").Resource(fleet.GPU, "2"), "integrated GPU 164e beside others",
		},
	})
}

func TestAMDGuest(t *testing.T) {
	const discovered = "feature.node.kubernetes.io/"
	for name, c := range map[string]struct {
		node  fleet.Builder
		guest bool
	}{
		"a host":                    {mi300x, false},
		"a host that has functions": {mi300x.Labels(discovered, "amd-gpu=true amd-vgpu=true"), false},
		"by the id":                 {radeon("75b3", "256", "288G"), true},
		"by feature discovery":      {radeon("7fff", "256", "288G").Label(discovered+"amd-vgpu", "true"), true},
		"by the instance type":      {onAzure, true},
	} {
		if got := inspect.AMDGuest(c.node.Node()); got != c.guest {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAModelFromTheSettingsHasNoKnownLayouts(t *testing.T) {
	s := settings.Default()
	s.Models.AMD = []settings.AMDModel{{Name: "mi355x", DeviceIDs: []string{"75a3"}, VRAMGiB: 288}}
	if inspector := inspect.New(s); inspector.AMDLayouts("mi355x") != nil || !slices.Contains(inspector.AMDLayouts("mi350x"), "CPX/NPS2") {
		t.Errorf("got %q and %q", inspector.AMDLayouts("mi355x"), inspector.AMDLayouts("mi350x"))
	}
}
