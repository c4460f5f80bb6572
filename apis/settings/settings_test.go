package settings_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

var vendors = []kaiwo.Vendor{kaiwo.AMD, kaiwo.Intel, kaiwo.NVIDIA}

func TestParse(t *testing.T) {
	unchanged := func(*settings.Settings) {}
	cases := map[string]struct {
		file string
		want func(*settings.Settings)
	}{
		"empty":         {"", unchanged},
		"comments only": {"---\n# nothing yet\n", unchanged},
		"BOM and CRLF": {"\uFEFFdefaultQueue: gpus\r\ncpuSpillOver: false\r\n", func(s *settings.Settings) {
			s.DefaultQueue, s.CPUSpillOver = "gpus", false
		}},
		"no cohort": {`defaultCohort: ""`, func(s *settings.Settings) { s.DefaultCohort = "" }},
		"nested fields": {`
topology: {rackLabel: example.com/rack}
models:
  amd: [{name: mi400, deviceIds: ["75c0"], vramGiB: 432, computeUnits: 256, partitions: {CPX: 8}}]`,
			func(s *settings.Settings) {
				s.Topology.RackLabel = "example.com/rack"
				s.Models.AMD = []settings.AMDModel{{
					Name: "mi400", DeviceIDs: []string{"75c0"}, VRAMGiB: 432, ComputeUnits: 256,
					Partitions: map[settings.ComputeMode]int64{settings.CPX: 8},
				}}
			}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			got, err := settings.Parse([]byte(tc.file), vendors)
			if err != nil {
				t.Fatal(err)
			}
			want := settings.Default()
			tc.want(&want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestParseNamesTheFieldAndTheFix(t *testing.T) {
	for file, want := range map[string]string{
		"defaultGPUVendor: amd":                    `"defaultGPUVendor": use one of defaultQueue, defaultCohort, access, defaultGpuVendor`,
		"access: closed":                           "use Auto, Open or Closed",
		"flavorLabels: [kubernetes.io/hostname]":   "flavorLabels[0]",
		"kueue: {transformedResources: [credits]}": "such as example.com/credits",
		"kueue: {prefixes: [rdma/]}":               "use one of excludeResourcePrefixes",
		"topology: {rack: a}":                      `"topology.rack": use one of blockLabel, rackLabel`,
		"defaultQueue: a\ndefaultQueue: b":         `"defaultQueue" already set`,
		"- a":                                      "must be a map of fields",
		"cpuSpillOver: maybe":                      "cpuSpillOver must be true or false",
		"excludeNodes: a=b":                        "excludeNodes must be a list",
		"defaultQueue: My_Queue":                   `defaultQueue is "My_Queue": use up to 63 lower-case`,
		"defaultGpuVendor: arm":                    `defaultGpuVendor is "arm": use one of amd, intel, nvidia`,
		"vramPolicy: leastwaste":                   "use RoomFirst or LeastWaste",
		`defaultImage: ""`:                         `defaultImage is "": name an image`,
		`excludeNodes: [""]`:                       `excludeNodes[0] is "": use a label selector`,
		`excludeNodes: ["a in"]`:                   `excludeNodes[0] is "a in": use a label selector`,

		"excludeNodes: [kaiwo.silogen.ai/node.type=gpu]":         "labels that Kaiwo does not write",
		"topology: {blockLabel: kaiwo.silogen.ai/topology.rack}": "label that Kaiwo does not write",
		"dcm: {namespaces: []}":                                  "list the namespaces of AMD's DaemonSets",
		"dcm: {namespaces: [amd, 'a,b']}":                        `dcm.namespaces[1] is "a,b": use the name of one namespace`,
		"nvidia: {namespaces: []}":                               "list the namespaces of NVIDIA's DaemonSets",
		"nvidia: {namespace: gpu}":                               "use one of namespaces",
		"dcm: {namespaces: amd}":                                 "dcm.namespaces must be a list",
		"dcm: {namespace: amd}":                                  "use one of namespaces",
		"models: {amd: [{name: MI400}]}":                         `models.amd[0].name is "MI400"`,
		"models: {amd: [{deviceIds: [7448]}]}":                   "deviceIds must be text, in quotes",
		"models: {amd: [{partitions: {CPX: 8}}]}":                "models.amd[0].computeUnits is 0",

		"models: {nvidia: [{name: z900}]}":                "models.nvidia[0].vramGiB is 0",
		"models: {nvidia: [{deviceIds: ['0x233B']}]}":     "four lower-case hex digits",
		"models: {nvidia: [{mig: [{profile: 1g}]}]}":      `models.nvidia[0].mig[0].profile is "1g": use a name such as`,
		"models: {nvidia: [{mig: [{profile: 1g.18gb}]}]}": "models.nvidia[0].mig[0].perGpu is 0",
		"models: {nvidia: [{mig: [{instances: 7}]}]}":     "use one of profile, perGpu, vramGiB",
		"models: {nvidia: [{product: NVIDIA-H200-NVL}]}":  "use one of name, products, deviceIds",
	} {
		if _, err := settings.Parse([]byte(file), vendors); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q in it", file, err, want)
		}
	}
}

func TestDCMNamespacesReplaceTheDefaults(t *testing.T) {
	s, err := settings.Parse([]byte("dcm: {namespaces: [amd]}"), vendors)
	if err != nil || strings.Join(s.DCM.Namespaces, ",") != "amd" {
		t.Errorf("got %q, %v", s.DCM.Namespaces, err)
	}
}

func TestExcluded(t *testing.T) {
	excluded := settings.Settings{ExcludeNodes: []string{"control-plane", "team=storage,!gpu"}}.Excluded()
	for _, tc := range []struct {
		node labels.Set
		want bool
	}{
		{nil, false},
		{labels.Set{"control-plane": ""}, true},
		{labels.Set{"team": "storage"}, true},
		{labels.Set{"team": "storage", "gpu": "yes"}, false},
	} {
		if got := excluded(tc.node); got != tc.want {
			t.Errorf("excluded(%v) = %t", tc.node, got)
		}
	}
}
