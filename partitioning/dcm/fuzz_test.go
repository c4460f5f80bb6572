package dcm

import (
	"reflect"
	"testing"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`, `{"gpu-config-profiles": null}`, `{"gpu-config-profile": {"a": {}}}`,
		`{"GPU-config-profiles": {"a": {}}, "gpu-config-profiles": null}`,
		`{"gpu-config-profiles": {"a": {"skippedGPUs": {"ids": [0]}, "profiles": [{"computePartition": "CPX", "numGPUsAssigned": 7}]}}}`,
	} {
		f.Add(seed)
	}
	added := uniformProfile(infra.AMDLayout{Compute: "CPX", Memory: "NPS4"}, 8)
	name := generatedName(added)
	f.Fuzz(func(t *testing.T, text string) {
		defer budget.Limit(t, len(text))()
		before, err := parseConfig(text)
		if _, taken := before.Profiles[name]; err != nil || taken {
			return
		}
		edited, err := withProfile(text, name, added)
		if err != nil {
			return
		}
		after, err := parseConfig(edited)
		if err != nil {
			t.Fatalf("the edit broke the file: %v\n%s", err, edited)
		}
		if found, err := after.find(name, 8); err != nil || !reflect.DeepEqual(found, added) {
			t.Errorf("the added profile is %+v, %v\n%s", found, err, edited)
		}
		for other, want := range before.Profiles {
			if !reflect.DeepEqual(after.Profiles[other], want) {
				t.Errorf("the edit changed the profile %q\n%s", other, edited)
			}
		}
	})
}
