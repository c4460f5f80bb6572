package settings

import (
	"encoding/json"
	"testing"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "defaultQueue: team\nvramPolicy: LeastWaste", "excludeNodes: ['a in (b), !c']\ndcm: {namespaces: [amd]}",
		"topology: {rackLabel: a/b}", "models: {amd: [{name: x1, deviceIds: ['7fff'], vramGiB: 1, computeUnits: 8, partitions: {CPX: 8}}]}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		accepted, err := Parse(file, []kaiwo.Vendor{kaiwo.AMD, kaiwo.NVIDIA})
		if err != nil {
			return
		}
		written, err := json.Marshal(accepted)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Parse(written, []kaiwo.Vendor{kaiwo.AMD, kaiwo.NVIDIA}); err != nil {
			t.Errorf("accepted settings are refused when written as %s: %v", written, err)
		}
	})
}
