package profile

import (
	"encoding/json"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// Hash identifies the layout that a profile asks for, whichever of the two fields holds its name. Descriptions do not count.
// NodePartitionings store it, so a different hash for an existing profile would re-partition nodes after an upgrade.
func Hash(spec infra.ProfileSpec) string {
	text, _ := json.Marshal(infra.ProfileSpec{ // It was decoded from JSON.
		ProfileName: infra.ConfigName(spec.Named()), AMD: spec.AMD, NVIDIA: spec.NVIDIA, ExpectedResources: spec.ExpectedResources,
	})
	return state.ShortHash(string(text))
}
