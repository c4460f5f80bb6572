package inspect_test

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestStatedLabelsWinOverTheCatalogueButNotOverTheLabeller(t *testing.T) {
	v710, rx9060 := radeon("7461", "54", "4G"), radeon("7590", "32", "16G")
	expectShapes(t, cases{
		"a size":            {stating(rx9060.WithoutLabels("vram"), "vram=8Gi"), "2 amd.com/gpu: rx-9060-xt whole 8Gi 1/1"},
		"a labelled size":   {stating(rx9060, "vram=8Gi"), "2 amd.com/gpu: rx-9060-xt whole 16Gi 1/1"},
		"only a model":      {stating(radeon("738c", "120", "32G"), "model=mi100"), "2 amd.com/gpu: mi100 whole 32Gi 1/1"},
		"only a kind":       {stating(v710, "kind=partitioned"), "2 amd.com/gpu: v710 partitioned 4Gi 1/7"},
		"a kind and a size": {stating(v710.WithoutLabels("vram"), "kind=partitioned vram=4Gi"), "2 amd.com/gpu: v710 partitioned 4Gi 1/7"},
		"split since":       {stating(cpx.WithoutLabels("vram"), "vram=96Gi"), splitMI300X},
		"made whole since":  {stating(mi300x.WithoutLabels("vram"), "kind=partitioned vram=24Gi"), wholeMI300X},
		"labelled as whole": {stating(radeon("7461", "54", "28G"), "kind=partitioned"), "2 amd.com/gpu: v710 whole 28Gi 1/1"},
	})
	expectProblems(t, cases{"a partition without a size": {stating(v710.WithoutLabels("vram"), "kind=partitioned"), "stated.gpu.vram"}})
}

func TestSharesAreNotTakenForWholeGPUs(t *testing.T) {
	unknown := stating(radeon("7fff", "64", "32G"), "model=foo vram=32Gi").Resource(fleet.GPU, "10")
	uncounted := cpu.Label(nfd+"0300-e20b.present", "true").Resource(fleet.Xe, "10")
	expectProblems(t, cases{
		"AMD":               {unknown, "10 amd.com/gpu and its labels count only 2"},
		"AMD, called whole": {stating(unknown, "kind=whole"), "10 amd.com/gpu and its labels count only 2"},
		"Intel":             {uncounted, "stated.gpu.kind"},
	})
	expectShapes(t, cases{
		"AMD, stated":         {stating(unknown, "kind=shared"), "10 amd.com/gpu: foo shared 32Gi 1/1 unreserved"},
		"Intel, stated":       {stating(uncounted, "kind=shared"), "10 gpu.intel.com/xe: b580 shared 12Gi 1/1 unreserved"},
		"Intel, stated whole": {stating(uncounted, "kind=whole"), "10 gpu.intel.com/xe: b580 whole 12Gi 1/1"},
	})
	if _, err := inspect.New(settings.Default()).Node(unknown.Node()); !inspect.Unusable(err) {
		t.Errorf("%v lets the node keep a flavor of whole GPUs", err)
	}
}
