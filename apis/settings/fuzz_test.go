package settings

import (
	"encoding/json"
	"strings"
	"testing"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "defaultQueue: team\nvramPolicy: LeastWaste", "excludeNodes: ['a in (b), !c']\ndcm: {namespaces: [amd]}",
		"a: &a [x, x]\nb: &b [*a, *a]\nexcludeNodes: [*b, *b]",
		"topology: {rackLabel: a/b}", "models: {amd: [{name: x1, deviceIds: ['7fff'], vramGiB: 1, computeUnits: 8, partitions: {CPX: 8}}]}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		defer budget.Limit(t, len(file))()
		accepted, err := Parse(file, []kaiwo.Vendor{kaiwo.AMD, kaiwo.NVIDIA})
		if err != nil {
			if text := err.Error(); len(text) > (maxProblems+1)*maxProblemBytes || strings.ContainsAny(text, "\x1b\r") {
				t.Errorf("the error is long or not printable: %q", text)
			}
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
