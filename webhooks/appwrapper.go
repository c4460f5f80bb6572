package webhooks

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// In the chain of a template inside an AppWrapper, these are the places of its entry in spec.components and of the object in that.
const (
	componentLevel = 2
	wrappedLevel   = 3
)

// maxPodSets is the most that an AppWrapper may have. Its own webhook checks that only after we have solved them all.
const maxPodSets = 8

// inferredKinds are those whose pod sets an AppWrapper finds by itself. Any other component must declare them.
var inferredKinds = []string{"Pod", "Deployment", "StatefulSet", "Job", "JobSet", "PyTorchJob", "RayCluster", "RayJob"}

// wrappedKind returns the kind of the wrapped object in a chain, and whether we expand it there.
func wrappedKind(s rawTemplate) (kind, bool) {
	k, known := kindOf((&unstructured.Unstructured{Object: s.chain[wrappedLevel].mapping}).GroupVersionKind())
	return k, known && k.canBeWrapped()
}

// canBeWrapped says whether the kind has whole pod templates of its own, which is all that an AppWrapper can show Kueue.
func (k kind) canBeWrapped() bool {
	return !k.wraps && k.templates[0].assemble == nil
}

// unwrap returns the pod templates of an AppWrapper's wrapped objects.
func unwrap(wrapped []rawTemplate) []rawTemplate {
	var found []rawTemplate
	for _, object := range wrapped {
		if k, expandable := wrappedKind(object); expandable {
			found = append(found, k.reach(object)...)
		}
	}
	for i := range found {
		found[i].minReplicas = nil // Kueue admits an AppWrapper only whole.
	}
	return found
}

// componentHolders returns the paths at which a wrapped object of any kind may have the request annotation.
func componentHolders() []path {
	var holders []path
	for _, k := range kinds {
		if k.canBeWrapped() {
			holders = append(holders, k.holders()...)
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

// checkComponents refuses more requests than an AppWrapper has pod sets, and a request in a wrapped object that we do not expand. The pods
// of that would get their GPUs after Kueue has counted.
func (a *annotated) checkComponents() error {
	if !a.wraps {
		return nil
	}
	wanting := slices.DeleteFunc(slices.Clone(a.podTemplates), func(t *template) bool { return !t.requested || !t.request.WantsGPUs() })
	if len(wanting) > maxPodSets {
		return field.Forbidden(field.NewPath("spec", "components"),
			fmt.Sprintf("%d pod templates ask for GPUs, and an AppWrapper takes at most %d; split it", len(wanting), maxPodSets))
	}
	holders := componentHolders()
	for _, object := range a.reach(topOf(a.object)) {
		if _, expandable := wrappedKind(object); expandable {
			continue
		}
		for _, p := range holders {
			for _, holder := range object.descend(p.steps()) {
				if _, asks := mappingAt(holder.ancestor(0), "metadata", "annotations")[keys.GPUResources]; asks {
					name, _ := object.ancestor(0)["kind"].(string)
					return field.Forbidden(annotationAt(holder.at()), fmt.Sprintf("Kaiwo does not expand %.100s in an AppWrapper, "+
						"so Kueue could not count its GPUs; request them in its containers' resources", oneOf(name)))
				}
			}
		}
	}
	return nil
}

// checkPodSet refuses a template in an AppWrapper if Kueue would not count all its pods.
func checkPodSet(t *template) error {
	component, pods := t.chain[componentLevel], t.replicas(t.rawTemplate)
	path := strings.TrimPrefix(t.at().String(), component.at.String()+".")
	if k, _ := wrappedKind(t.rawTemplate); slices.Contains(inferredKinds, k.name) {
		if t.ray == rayWorker && pods > rayReplicas(t.rawTemplate) {
			return field.Forbidden(t.requestAt,
				"an AppWrapper ignores a Ray group's numOfHosts, so Kueue would count too few GPUs; raise its replicas instead")
		}
		if len(mappingsAt(component.mapping, "podSets")) == 0 {
			return nil
		}
	}
	if slices.ContainsFunc(mappingsAt(component.mapping, "podSets"), func(set map[string]any) bool {
		return set["path"] == path && number(set, "replicas", 1) >= pods
	}) {
		return nil
	}
	return field.Required(component.at.Child("podSets"),
		fmt.Sprintf("Kueue counts only the GPUs of the pods listed here; it needs {path: %q, replicas: %d}", path, pods))
}
