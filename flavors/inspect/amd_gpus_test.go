package inspect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestAMDGPUsCountsBeforePartitioning(t *testing.T) {
	for name, tc := range map[string]struct {
		node fleet.Builder
		want string
	}{
		"whole":              {mi300x, "8 mi300x"},
		"split":              {cpx, "8 mi300x"},
		"mixed":              {mixed, "8 mi300x"},
		"one split card":     {fleet.MI300XOneCardCPX("n"), "1 mi300x"},
		"63 partitions":      {fleet.MI300XCPXOneShort("n"), "8 mi300x"},
		"stale labels":       {fleet.MI300XStale("n"), "8 mi300x"},
		"the plugin is away": {cpx.Resource(fleet.GPU, "0"), "8 mi300x"},
		"no count labels":    {cpx.WithoutLabels(beta), "8 mi300x"},
		"no labeller":        {mi300x.Unlabelled(), "the node has AMD GPUs but no label"},
		"no GPUs":            {cpu, inspect.ErrNoAMDGPUs.Error()},
	} {
		model, gpus, err := inspect.New(settings.Default()).AMDGPUs(tc.node.Node())
		got := fmt.Sprint(gpus, " ", model.Name)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
