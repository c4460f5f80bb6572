package dcm

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

var (
	mi300x = settings.AMDModel{Name: "mi300x", Partitions: map[settings.ComputeMode]int64{
		settings.DPX: 2, settings.QPX: 4, settings.CPX: 8,
	}}
	mi300a = settings.AMDModel{Name: "mi300a", Partitions: map[settings.ComputeMode]int64{settings.TPX: 3, settings.CPX: 6}}
)

func profileOf(entries ...entry) profile {
	return profile{Entries: entries}
}

func (p profile) skipping(ids ...uint32) profile {
	p.SkippedGPUs.IDs = ids
	return p
}

func TestLayoutOf(t *testing.T) {
	cpx := func(gpus uint32) entry { return entry{"CPX", "NPS1", gpus} }
	for _, tc := range []struct {
		profile profile
		model   settings.AMDModel
		want    string
	}{
		{profileOf(cpx(8)), mi300x, "8 GPUs in CPX/NPS1: 64 devices, 0 skipped"},
		{profileOf(cpx(0)), mi300a, "8 GPUs in CPX/NPS1: 48 devices, 0 skipped"},
		{profileOf(cpx(0)).skipping(7, 0), mi300x, "6 GPUs in CPX/NPS1: 48 devices, 2 skipped"},
		{profileOf(cpx(1), entry{"SPX", "NPS1", 0}, cpx(2)), mi300x, "3 GPUs in CPX/NPS1 and 5 GPUs in SPX/NPS1: 29 devices"},
		{profileOf(), mi300x, `has no "profiles" list`},
		{profileOf(cpx(4)), mi300x, "is for 4 GPUs, and the node has 8"},
		{profileOf(cpx(8)).skipping(0), mi300x, "is for 9 GPUs, and the node has 8"},
		{profileOf(cpx(7)).skipping(8), mi300x, "skips the GPUs [8]; the node has 0 to 7"},
		{profileOf(cpx(6)).skipping(1, 1), mi300x, "each may stand once"},
		{profileOf(cpx(0), cpx(0)), mi300x, "no GPU is left"},
		{profileOf(cpx(8), cpx(0)), mi300x, "no GPU is left"},
		{profileOf(entry{"cpx", "NPS1", 8}), mi300x, `has the modes "cpx" and "NPS1"`},
		{profileOf(entry{"CPX", " NPS1", 8}), mi300x, `has the modes "CPX" and " NPS1"`},
		{profileOf(entry{"TPX", "NPS1", 8}), mi300a, `has the modes "TPX"`},
		{profileOf(cpx(4), entry{"CPX", "NPS4", 4}), mi300x, "a node has one memory mode"},
		{profileOf(entry{"SPX", "NPS4", 8}), mi300x, "SPX works only with NPS1"},
		{profileOf(entry{"DPX", "NPS1", 8}), mi300a, "asks for DPX, which an mi300a does not have"},
	} {
		layout, skipped, err := layoutOf(tc.profile, tc.model, 8)
		got := fmt.Sprintf("%s: %d devices, %d skipped", describeLayout(layout), deviceCount(layout), skipped)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("layoutOf(%v) gives %q, want %q in it", tc.profile, got, tc.want)
		}
	}
}

func TestALayoutIsForExactlyTheNodesGPUs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		p := profileOf().skipping(rapid.SliceOfNDistinct(rapid.Uint32Range(0, 2), 0, 2, rapid.ID).Draw(t, "skipped")...)
		gpus, byMode := int64(len(p.SkippedGPUs.IDs)), map[string]int64{}
		for _, count := range rapid.SliceOfN(rapid.Uint32Range(1, 4), 3, 6).Draw(t, "counts") {
			compute := rapid.SampledFrom(computeModes).Draw(t, "compute")
			p.Entries = append(p.Entries, entry{compute, "NPS1", count})
			gpus += int64(count)
			byMode[compute+"/NPS1"] += int64(count)
		}
		g.Expect(layoutOf(p, mi300x, gpus+1)).Error().To(HaveOccurred())
		g.Expect(layoutOf(p, mi300x, gpus-1)).Error().To(HaveOccurred())

		if open := rapid.IntRange(-1, len(p.Entries)-1).Draw(t, "without a count"); open >= 0 {
			p.Entries[open].GPUs = 0
		}
		layout, _, err := layoutOf(p, mi300x, gpus)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(layout).To(HaveLen(len(byMode)))
		for _, group := range layout {
			g.Expect(byMode).To(HaveKeyWithValue(group.Mode, group.GPUs))
		}
	})
}
