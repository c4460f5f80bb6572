package webhooks

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// keptAnswers is how many parsed requests and solutions are kept.
const keptAnswers = 128

// answers remembers what recent requests were parsed and solved to. A burst, such as the Jobs of a sweep, asks the same question many
// times, and one snapshot always gives it the same answer. The zero value remembers nothing.
type answers struct {
	recent *lru.Cache
}

// question is the key of an answer. It does not keep its snapshot in memory.
type question[T comparable] struct {
	snapshot weak.Pointer[inventory.Snapshot]
	about    T
}

// parse is vram.ParseAnnotation. Errors are not remembered, since they name their path.
func (a answers) parse(snapshot *inventory.Snapshot, text string, where *field.Path) (vram.Request, field.ErrorList) {
	if a.recent == nil {
		return vram.ParseAnnotation(text, snapshot.Catalogue(), where)
	}
	key := question[string]{weak.Make(snapshot), text}
	if known, found := a.recent.Get(key); found {
		return known.(vram.Request), nil
	}
	request, errs := vram.ParseAnnotation(text, snapshot.Catalogue(), where)
	if len(errs) == 0 {
		a.recent.Add(key, request)
	}
	return request, errs
}

// solve is Snapshot.SolveAll. Other admissions may have the same solution, so it must not be changed.
func (a answers) solve(snapshot *inventory.Snapshot, parts []inventory.Part) inventory.Solution {
	if a.recent == nil {
		return snapshot.SolveAll(parts)
	}
	key := question[[sha256.Size]byte]{weak.Make(snapshot), digestOf(parts)}
	if known, found := a.recent.Get(key); found {
		return known.(inventory.Solution)
	}
	solution := snapshot.SolveAll(parts)
	a.recent.Add(key, solution)
	return solution
}

// digestOf is equal for parts that differ only in what their containers run and mount, which the solver does not read.
func digestOf(parts []inventory.Part) [sha256.Size]byte {
	parts = slices.Clone(parts)
	for i := range parts {
		pod := *parts[i].Target.Pod
		pod.InitContainers, pod.Containers, pod.Volumes = slices.Clone(pod.InitContainers), slices.Clone(pod.Containers), nil
		for _, c := range podspec.Containers(&pod) {
			*c = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
		parts[i].Target.Pod = &pod
	}
	text, _ := json.Marshal(parts) // They hold nothing that JSON lacks.
	return sha256.Sum256(text)
}
