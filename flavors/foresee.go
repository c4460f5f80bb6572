package flavors

import (
	"maps"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Foresee returns the flavor that a node of this shape would join or found, with its labels and taints.
// The known flavors are by name, with a nil shape for those that are not ours.
func Foresee(s settings.Settings, shape inspect.Shape, known map[string]*inspect.Shape) (name string, spec kueue.ResourceFlavorSpec) {
	for _, other := range slices.Sorted(maps.Keys(known)) {
		if name == "" && known[other] != nil && matches(shape, *known[other]) {
			name = other
		}
	}
	if name == "" {
		name = freeName(baseName(shape), func(name string) bool {
			_, taken := known[name]
			return taken
		})
	}
	return name, (&planner{settings: s}).flavorFor(&group{name: name, shape: shape, labels: describe(name, shape)}, "").Spec
}
