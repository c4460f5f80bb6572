package dcm

import (
	"testing"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var (
	wholeNode, splitNode = fleet.MI300X("n"), fleet.MI300XCPX("n")

	toSPX   = infra.Target{Profile: "spx", Layout: []infra.GPUGroup{{Mode: "SPX/NPS1", GPUs: 8, DevicesPerGPU: 1}}}
	toCPX   = infra.Target{Profile: "cpx", Layout: []infra.GPUGroup{{Mode: "CPX/NPS4", GPUs: 8, DevicesPerGPU: 8}}}
	toMixed = infra.Target{Profile: "mixed", Layout: []infra.GPUGroup{
		{Mode: "CPX/NPS1", GPUs: 3, DevicesPerGPU: 8}, {Mode: "SPX/NPS1", GPUs: 5, DevicesPerGPU: 1},
	}}

	clientless = newDriver(nil, nil, settings.Default())
)

const layoutLabel = "amd.com/gpu.compute-memory-partition"

func labelled(node fleet.Builder, profile, state string) fleet.Builder {
	return node.Label(profileLabel, profile).Label(stateLabel, state)
}

type difference struct {
	node   fleet.Builder
	target infra.Target
	want   string
}

func TestShortfall(t *testing.T) {
	allButOne := infra.Target{Layout: []infra.GPUGroup{{Mode: "CPX/NPS4", GPUs: 7, DevicesPerGPU: 8}}, SkippedGPUs: 1}
	for name, tc := range map[string]difference{
		"all":                {splitNode, toCPX, ""},
		"63, under the mode": {fleet.MI300XCPXOneShort("n"), toCPX, ""},
		"62":                 {splitNode.Allocatable(fleet.GPU, "62"), toCPX, "64 devices in CPX/NPS4"},
		"still whole":        {wholeNode, toCPX, "64 devices in CPX/NPS4"},
		"still split":        {splitNode, toSPX, "8 devices in SPX/NPS1"},
		"7 of 8":             {wholeNode.Allocatable(fleet.GPU, "7"), toSPX, "8 devices in SPX/NPS1"},
		"another memory mode": {
			splitNode.Resource(fleet.GPU, "0").Resource("amd.com/cpx_nps1", "64"), toCPX, "64 devices in CPX/NPS4",
		},
		"mixed":                    {fleet.MI300XMixed("n"), toMixed, ""},
		"mixed under one name":     {wholeNode.Resource(fleet.GPU, "29"), toMixed, "24 devices in CPX/NPS1 and 5 devices in SPX/NPS1"},
		"a skipped GPU is alike":   {splitNode, allButOne, ""},
		"too few beside a skipped": {wholeNode, allButOne, "56 devices in CPX/NPS4"},
	} {
		if got := clientless.Shortfall(tc.node.Node(), tc.target); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestDrift(t *testing.T) {
	done := labelled(splitNode, "cpx", stateSuccess)
	for name, tc := range map[string]difference{
		"none":                {done, toCPX, ""},
		"63":                  {fleet.MI300XCPXOneShort("n"), toCPX, ""},
		"mixed":               {fleet.MI300XMixed("n"), toMixed, ""},
		"a lost GPU":          {labelled(fleet.MI300XCPX("n").GPUs(7), "cpx", stateSuccess), toCPX, ""},
		"a sick GPU":          {done.Allocatable(fleet.GPU, "56"), toCPX, ""},
		"the plugin is away":  {done.Resource(fleet.GPU, "0"), toCPX, ""},
		"no profile label":    {labelled(splitNode, "", stateFailure), toCPX, ""},
		"a reboot":            {labelled(wholeNode, "cpx", stateSuccess), toCPX, "it shows 8 amd.com/gpu of 192Gi, not 8 GPUs in CPX/NPS4"},
		"DCM failed":          {labelled(splitNode, "cpx", stateFailure), toCPX, "DCM reports a failure"},
		"relabelled":          {labelled(splitNode, "spx", stateSuccess), toCPX, "its label " + profileLabel + " is spx, not cpx"},
		"another memory mode": {done.Label(layoutLabel, "cpx_nps1"), toCPX, "its labels say cpx_nps1, not 8 GPUs in CPX/NPS4"},
	} {
		if got := clientless.Drift(tc.node.Node(), tc.target); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestHasLayoutWantsProof(t *testing.T) {
	known := config{Profiles: map[string]*profile{
		"cpx": new(profileOf(entry{"CPX", "NPS4", 8})), "alias": new(profileOf(entry{"CPX", "NPS4", 0})),
		"nps1": new(profileOf(entry{"CPX", "NPS1", 8})),
	}}
	for name, tc := range map[string]struct {
		node   fleet.Builder
		target infra.Target
		want   bool
	}{
		"whole GPUs have one memory mode": {wholeNode, toSPX, true},
		"whole, not split":                {wholeNode, toCPX, false},
		"no word of the memory mode":      {splitNode, toCPX, false},
		"the labeller names it":           {splitNode.Label(layoutLabel, "cpx_nps4"), toCPX, true},
		"the resource names it":           {splitNode.Resource(fleet.GPU, "0").Resource("amd.com/cpx_nps4", "64"), toCPX, true},
		"DCM names it":                    {labelled(splitNode, "cpx", stateSuccess), toCPX, true},
		"in other words":                  {labelled(splitNode, "alias", stateSuccess), toCPX, true},
		"a lost state":                    {labelled(splitNode, "cpx", ""), toCPX, true},
		"DCM is at work":                  {labelled(splitNode, "cpx", stateInProgress), toCPX, false},
		"another memory mode":             {labelled(splitNode, "nps1", stateSuccess), toCPX, false},
		"an unknown profile":              {labelled(splitNode, "gone", stateSuccess), toCPX, false},
		"DCM would split it again":        {labelled(wholeNode, "cpx", stateSuccess), toSPX, false},
		"stale labels":                    {fleet.MI300XStale("n"), toSPX, false},
	} {
		if got := clientless.hasLayout(tc.node.Node(), known, tc.target); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
