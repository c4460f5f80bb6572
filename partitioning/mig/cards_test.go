package mig

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// As in NVIDIA's all-balanced, one config has an entry for each card, with two small slices, a medium one and a large one.
func TestEachCardTakesItsOwnEntryOfAConfigForAll(t *testing.T) {
	all := []struct {
		product, ids string
		mib          int64
		// named are the GB in the slices' names, and sizes their GiB.
		named, sizes [3]int
	}{
		{"NVIDIA-A800-40GB-Active", "20F6", 40960, [3]int{5, 10, 20}, [3]int{5, 10, 20}},
		{"NVIDIA-A800-SXM4-80GB", "20F3", 81920, [3]int{10, 20, 40}, [3]int{10, 20, 40}},
		{"NVIDIA-H800", "2324", 81559, [3]int{10, 20, 40}, [3]int{10, 20, 40}},
		{"NVIDIA-H800-NVL", "233A", 95830, [3]int{12, 24, 47}, [3]int{11, 22, 47}},
		{"NVIDIA-H100", "2339", 95830, [3]int{12, 24, 47}, [3]int{11, 22, 47}},
		{"NVIDIA-H20", "2329", 97871, [3]int{12, 24, 48}, [3]int{11, 23, 47}},
		{"NVIDIA-GH200-480GB", "2342", 97871, [3]int{12, 24, 48}, [3]int{11, 23, 47}},
		{"NVIDIA-GH200-144G-HBM3e", "2348", 146831, [3]int{18, 36, 72}, [3]int{18, 36, 72}},
		{"NVIDIA-H200-NVL", "233B", 143771, [3]int{18, 35, 71}, [3]int{16, 33, 70}},
		{"NVIDIA-GB200", "2941", 189471, [3]int{23, 47, 93}, [3]int{22, 46, 92}},
		{"NVIDIA-B300-SXM6-AC", "3182", 275040, [3]int{34, 67, 135}, [3]int{34, 67, 135}},
		{"NVIDIA-GB300", "31C2 31C3", 284208, [3]int{35, 70, 139}, [3]int{34, 70, 139}},
	}
	var entries []string
	for _, c := range all {
		filter := `["0x` + strings.ReplaceAll(c.ids, " ", `10DE", "0x`) + `10DE"]`
		instances := fmt.Sprintf("1g.%dgb: 2, 2g.%dgb: 1, 3g.%dgb: 1", c.named[0], c.named[1], c.named[2])
		entries = append(entries, filtered(filter, on("all", instances)))
	}
	for _, c := range all {
		want := fmt.Sprintf("16 partitioned mig-1g.%dgb %dGi, 8 partitioned mig-2g.%dgb %dGi, 8 partitioned mig-3g.%dgb %dGi, reboot",
			c.named[0], c.sizes[0], c.named[1], c.sizes[1], c.named[2], c.sizes[2])
		if got := outcome(t, card(c.product, c.mib).Label(strategyLabel, mixed), strings.Join(entries, ","), ""); got != want {
			t.Errorf("%s: got %q, want %q", c.product, got, want)
		}
	}
}

func TestACardFromTheSettingsIsCheckedLikeAnyOther(t *testing.T) {
	g, s := NewWithT(t), settings.Default()
	s.Models.NVIDIA = []settings.NVIDIAModel{{
		Name: "z900", DeviceIDs: []string{"7777"}, VRAMGiB: 80,
		MIG: []settings.MIGProfile{{Profile: "1g.20gb", PerGPU: 4, VRAMGiB: 18}, {Profile: "2g.40gb", PerGPU: 2}},
	}}
	resolve := func(instances string) string {
		entries := filtered(`"0x777710DE"`, on("all", instances)) + "," + filtered(`"0x888810DE"`, off("all"))
		return outcomeWith(t, &migDriver{inspector: inspect.New(s)}, unheardOf, entries, "")
	}
	g.Expect(resolve("1g.20gb: 4")).To(Equal("32 partitioned gpu 18Gi, reboot"))
	g.Expect(resolve("1g.20gb: 7")).To(ContainSubstring("holds 4"))
	g.Expect(resolve("1g.20gb: 3, 2g.40gb: 1")).To(ContainSubstring("the NVIDIA-Z900 has 4g.80gb"))
}
