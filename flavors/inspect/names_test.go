package inspect_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// showroom is a cluster with one node of each of some products.
type showroom struct {
	policy vram.Policy
	// pools are named after their products.
	pools []vram.Pool
}

func newShowroom(t *testing.T, nodes map[string]fleet.Builder) showroom {
	t.Helper()
	inspector := inspect.New(settings.Default())
	s := showroom{policy: vram.Policy{DefaultVendor: kaiwo.AMD, Catalogue: inspector.Catalogue()}}
	for _, product := range slices.Sorted(maps.Keys(nodes)) {
		shape, err := inspector.Node(nodes[product].Node())
		if err != nil || len(shape.Devices) != 1 {
			t.Fatalf("%s reads as %q, %v", product, summary(shape), err)
		}
		free := []int64{0, 1}
		s.pools = append(s.pools, vram.Pool{
			Flavor: product, Device: shape.Devices[0].Device, Nodes: []vram.NodeGroup{{Count: 1, Devices: 1, Usable: free, Free: free}},
		})
	}
	return s
}

// reach returns the products on whose nodes a pod may land that asks for the models, or else why it is refused.
func (s showroom) reach(models ...string) []string {
	request, errs := vram.NewRequest(kaiwo.GPUResources{Models: models}, s.policy.Catalogue, field.NewPath("request"))
	if len(errs) > 0 {
		return []string{errs.ToAggregate().Error()}
	}
	result := vram.Solve(vram.Demand{Request: request, Replicas: 1}, s.pools, s.policy)
	if result.Refusal != nil {
		return []string{result.Refusal.Message}
	}
	return s.productsWhere(func(pool vram.Pool) bool { return vram.Covers(*result.Choice, pool) })
}

func (s showroom) productsWhere(test func(vram.Pool) bool) (products []string) {
	for _, pool := range s.pools {
		if test(pool) {
			products = append(products, pool.Flavor)
		}
	}
	return products
}

func nvidiaNode(product string, mib int64) fleet.Builder {
	return fleet.NVIDIA("n", strings.ReplaceAll(product, " ", "-"), mib, 1)
}

func amdNode(product string) fleet.Builder {
	return cpu.Label(plain+"product-name", strings.ReplaceAll(product, " ", "_")).Label(plain+"vram", "999G").Resource(fleet.GPU, "1")
}

// everyProduct has a node for each product in the catalogues, and for some that they lack.
func everyProduct() map[string]fleet.Builder {
	nodes := map[string]fleet.Builder{}
	for _, product := range []string{"AMD Radeon 8060S Graphics", "AMD Radeon RX 7900 XT", "AMD Radeon RX 7900 XTX"} {
		nodes[product] = amdNode(product)
	}
	for _, product := range []string{"NVIDIA GeForce RTX 3090", "NVIDIA GeForce RTX 3090 Ti", "NVIDIA RTX 5000 Ada Generation"} {
		nodes[product] = nvidiaNode(product, 24576)
	}
	for product, id := range map[string]string{
		"AMD Instinct MI325 OAM": "74a5", "AMD Instinct MI355 OAM": "75a3", "AMD Instinct MI350 OAM": "75a0",
		"AMD Radeon PRO V710 MxGPU": "7461", "AMD Radeon PRO W7900 Dual Slot": "744a", "AMD Radeon PRO W7900D": "744b",
	} {
		nodes[product] = amdNode(product).Label(plain+"device-id", id)
	}
	for product, mib := range map[string]int64{
		"Tesla V100-SXM2-16GB": 16384, "Tesla V100S-PCIE-32GB": 32768, "Tesla P100-PCIE-16GB": 16384, "Tesla P100-PCIE-12GB": 12193,
	} {
		nodes[product] = nvidiaNode(product, mib)
	}
	for product, mib := range inspect.NVIDIAProducts() {
		nodes[product] = nvidiaNode(product, mib)
	}
	for model, vendor := range inspect.New(settings.Default()).Catalogue().Models {
		switch name := strings.ToUpper(strings.ReplaceAll(model, "-", " ")); {
		case vendor == kaiwo.AMD && strings.HasPrefix(model, "mi"):
			nodes["AMD Instinct "+name+" OAM"] = amdNode("AMD Instinct " + name + " OAM")
		case vendor == kaiwo.AMD && strings.HasPrefix(model, "ai-"):
			product := "AMD Radeon AI PRO" + strings.TrimPrefix(name, "AI")
			nodes[product] = amdNode(product)
		case vendor == kaiwo.AMD && strings.HasPrefix(model, "rx-"):
			nodes["AMD Radeon "+name] = amdNode("AMD Radeon " + name)
		case vendor == kaiwo.AMD:
			nodes["AMD Radeon PRO "+name] = amdNode("AMD Radeon PRO " + name)
		case vendor == kaiwo.Intel:
			product := "Intel Arc " + name + " Graphics"
			if series := strings.TrimRight(name, "0123456789"); len(series) > 1 {
				product = "Intel Data Center GPU " + series + " " + name[len(series):]
			}
			nodes[product] = cpu.Label("gpu.intel.com/product", name).Resource(fleet.I915, "1")
		}
	}
	return nodes
}

// typed returns a name in any case, with each space or hyphen changed to another separator. Or it leaves them all out.
func typed(t *rapid.T, name string) string {
	var text strings.Builder
	spaced := rapid.Bool().Draw(t, "spaced")
	for _, r := range name {
		switch {
		case r != ' ' && r != '-':
			text.WriteRune(rapid.SampledFrom([]rune{unicode.ToLower(r), unicode.ToUpper(r)}).Draw(t, "letter"))
		case spaced:
			text.WriteString(rapid.SampledFrom([]string{" ", "-", "_", "  "}).Draw(t, "separator"))
		}
	}
	return text.String()
}

func TestAProductsNameMatchesItsOwnNodeAndNoOther(t *testing.T) {
	s := newShowroom(t, everyProduct())
	rapid.Check(t, func(t *rapid.T) {
		for _, own := range s.pools {
			// Cards that differ only in their packaging are one type of device, in one flavor.
			want := s.productsWhere(func(pool vram.Pool) bool { return pool.Device == own.Device })
			if name := typed(t, own.Flavor); !slices.Equal(s.reach(name), want) {
				t.Fatalf("%q reaches %q, and should reach %q", name, s.reach(name), want)
			}
		}
	})
}

func TestOnlyPackagingMakesTwoProductsOneDevice(t *testing.T) {
	s := newShowroom(t, everyProduct())
	alike := map[string]int{}
	for _, own := range s.pools {
		if same := s.productsWhere(func(pool vram.Pool) bool { return pool.Device == own.Device }); len(same) > 1 {
			alike[own.Device.Model]++
		}
	}
	NewWithT(t).Expect(alike).To(Equal(map[string]int{
		"p100": 2, "v100": 4, "a100": 4, "a800": 2, "h100": 2, "h800": 2, "gh200": 2,
		"mi325x": 2, "mi350x": 2, "mi355x": 2, "v710": 2, "w7900": 3,
	}))
}

func TestAModelWithItsPackagingOrSizeMeansTheSameHoweverItIsTyped(t *testing.T) {
	s := newShowroom(t, everyProduct())
	a100 := []string{"NVIDIA A100 80GB PCIe", "NVIDIA A100-SXM4-80GB"}
	h100 := []string{"NVIDIA H100", "NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe"}
	rapid.Check(t, func(t *rapid.T) {
		for name, want := range map[string][]string{
			"A100 80GB": a100, "A100-80G": a100, "A100 SXM 80GB": a100, "H100 SXM": h100, "H100 SXM5 80GB": h100,
			"MI300X 192GB": {"AMD Instinct MI300X OAM"}, "A10 24GB": {"NVIDIA A10"}, "GH200 144G": {"NVIDIA GH200 144G HBM3e"},
		} {
			if name = typed(t, name); !slices.Equal(s.reach(name), want) {
				t.Fatalf("%q reaches %q, and should reach %q", name, s.reach(name), want)
			}
		}
	})
}

func TestShorterNames(t *testing.T) {
	const pro, ada, rtx4090 = "NVIDIA RTX PRO 6000 Blackwell Server Edition", "NVIDIA RTX 6000 Ada Generation", "NVIDIA GeForce RTX 4090"
	const sxm, nvl, b300, a100 = "NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL", "NVIDIA B300 SXM6 AC", "NVIDIA A100-SXM4-80GB"
	s := newShowroom(t, map[string]fleet.Builder{
		pro: nvidiaNode(pro, 97887), ada: nvidiaNode(ada, 49140), "Quadro RTX 6000": nvidiaNode("Quadro RTX 6000", 24576),
		"g7e": karpenter.Labels("karpenter.k8s.aws/instance-gpu-", "name=rtx-pro-server-6000 memory=98304"),
		sxm:   nvidiaNode(sxm, 81559), nvl: nvidiaNode(nvl, 95830), b300: nvidiaNode(b300, 275040), a100: nvidiaNode(a100, 81920),
		rtx4090: nvidiaNode(rtx4090, 24564),
	})
	for names, want := range map[string][]string{
		"rtx-pro-6000":             {pro, "g7e"},
		"RTX PRO 6000":             {pro, "g7e"},
		"rtx-server-6000":          {pro, "g7e"},
		"RTX 6000 Ada":             {ada},
		"RTX4090":                  {rtx4090},
		"b300":                     {b300},
		"b300-ac":                  {b300},
		"h100":                     {sxm, nvl},
		"H100NVL":                  {nvl},
		sxm + "+a100-80gb":         {a100, sxm},
		sxm + "+h100-80gb":         {sxm, nvl},
		"NVIDIA H100":              {sxm, nvl},
		"NVIDIA-A100-SXM4-40GB":    {a100},
		"RTX PRO 5000":             {"The cluster has no rtx-5000-blackwell; its nvidia models are"},
		"Voodoo 2":                 {"The cluster has no voodoo-2; its nvidia models are"},
		"Intel(R) Arc(TM) Pro B60": {"The cluster has no intel GPUs"},
	} {
		if got := s.reach(strings.Split(names, "+")...); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("%s reaches %q, want %q", names, got, want)
		}
	}
}
