package webhooks

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// Registrations returns one mutating webhook for each kind, with the conditions under which the API server calls the
// Handler. The webhook fails closed, so whatever is sent to it is blocked while Kaiwo is down. The conditions therefore
// let everything pass that it has no need to see.
func Registrations() []admissionv1.MutatingWebhook {
	webhooks := make([]admissionv1.MutatingWebhook, len(kinds))
	for i, k := range kinds {
		operations := []admissionv1.OperationType{admissionv1.Create}
		clauses := []string{k.hasRequest("object"), k.notInherited()}
		if k.templates[0].path != self {
			operations = append(operations, admissionv1.Update)
			clauses[0] += " || oldObject != null && " + k.hasRequest("oldObject")
			clauses = append(clauses, k.changesExpansion())
		}
		webhooks[i] = admissionv1.MutatingWebhook{
			Name: k.resource + ".expand.kaiwo.silogen.ai",
			Rules: []admissionv1.RuleWithOperations{{
				Operations: operations,
				Rule: admissionv1.Rule{
					APIGroups: []string{k.group}, APIVersions: k.versions(), Resources: []string{k.resource},
				},
			}},
			// The API server evaluates every condition, even after a false one. Within one it stops at the first false clause, which for
			// most of a cluster's objects is the first.
			MatchConditions: []admissionv1.MatchCondition{{
				Name: "has-a-request-to-expand", Expression: "(" + strings.Join(clauses, ") && (") + ")",
			}},
		}
	}
	return webhooks
}

// The functions below build the CEL of the match conditions. Their argument object is "object" or "oldObject".

// hasRequest returns CEL that is true if the object has the request annotation at any level.
func (k kind) hasRequest(object string) string {
	if k.wraps {
		return fmt.Sprintf("(%s || %s.?spec.?components.orValue([]).exists(c, %s))",
			celAnyAnnotated(object, []path{self}, keys.GPUResources), object,
			celAnyAnnotated("c.?template", componentHolders(), keys.GPUResources))
	}
	return celAnyAnnotated(object, k.holders(), keys.GPUResources)
}

// requests returns CEL for the list of the object's request annotations.
func (k kind) requests(object string) string {
	return fmt.Sprintf("%s.map(holder, %s)", celList(object, k.holders()), celAnnotation("holder", keys.GPUResources))
}

// holders returns the paths at which an object of this kind may have the request annotation.
func (k kind) holders() []path {
	var holders []path
	for _, template := range k.paths() {
		holders = append(holders, template.holders()...)
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

// paths returns the paths of the kind's pod templates.
func (k kind) paths() []path {
	paths := make([]path, len(k.templates))
	for i, template := range k.templates {
		paths[i] = template.path
	}
	return paths
}

// notInherited returns CEL that is false when a controller creates the object from a template that was already
// expanded, as a Job does with its Pods.
func (k kind) notInherited() string {
	return fmt.Sprintf(
		"oldObject != null || !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) || !%s",
		celAnyAnnotated("object", k.paths(), keys.GPUChoice))
}

// changesExpansion returns CEL that is true for a create, and for an update that changes the request or a field that
// expansion writes. It is false for Kueue's edits, which add and remove selectors and tolerations of its own.
func (k kind) changesExpansion() string {
	added := func(object string) string {
		containers := func(list string) string {
			// Our variable comes first, so that the others can refer to it.
			return fmt.Sprintf("dyn(t.?spec.?%s.orValue([]).map(c, [dyn(c.?name), dyn(c.?resources), "+
				"dyn(c.?env[?0].?name.orValue('') == '%s')]))", list, expand.GPUCountVariable)
		}
		// A client replaces the list of tolerations whole, so it is enough to look for one of ours.
		ourTolerations := fmt.Sprintf("dyn(t.?spec.?tolerations.orValue([]).exists(o, o.?key.orValue('') == '%s'))", keys.TaintGPU)
		return fmt.Sprintf("%s.map(t, [dyn(%s), dyn(t.?spec.?affinity), dyn(t.?spec.?resourceClaims), %s, %s, %s])",
			celList(object, k.paths()), celAnnotation("t", keys.GPUChoice), containers("containers"),
			containers("initContainers"), ourTolerations)
	}
	changes := fmt.Sprintf("oldObject == null || %s != %s || %s != %s",
		k.requests("object"), k.requests("oldObject"), added("object"), added("oldObject"))
	// A Ray group's own resources decide where its number of GPUs must be written.
	var groupResources []path
	for _, template := range k.templates {
		if template.ray != 0 {
			groupResources = append(groupResources, path(strings.TrimSuffix(string(template.path), "template")+rayResources))
		}
	}
	if len(groupResources) > 0 {
		changes += fmt.Sprintf(" || %s != %s", celList("object", groupResources), celList("oldObject", groupResources))
	}
	if k.watched != "" {
		changes += fmt.Sprintf(" || %s != %s", fmt.Sprintf(k.watched, "object"), fmt.Sprintf(k.watched, "oldObject"))
	}
	return changes
}

// celList returns CEL for a list of the values at the paths, each as an optional.
func celList(object string, paths []path) string {
	reach := func(from string, p string) string {
		if p == "" {
			return "optional.of(dyn(" + from + "))"
		}
		return from + ".?" + strings.ReplaceAll(p, ".", ".?")
	}
	lists := make([]string, len(paths))
	for i, p := range paths {
		if list, inside, found := strings.Cut(string(p), "."+each+"."); found {
			lists[i] = fmt.Sprintf("%s.orValue([]).map(item, %s)", reach(object, list), reach("item", inside))
		} else {
			lists[i] = "[" + reach(object, string(p)) + "]"
		}
	}
	return "(" + strings.Join(lists, " + ") + ")"
}

// celAnyAnnotated returns CEL that is true if the value at any of the paths has the annotation. It builds a list only
// for a path that goes through one, because the API server evaluates this for every Pod.
func celAnyAnnotated(object string, paths []path, key string) string {
	tests := make([]string, len(paths))
	for i, p := range paths {
		if slices.Contains(p.steps(), each) {
			tests[i] = fmt.Sprintf("%s.exists(t, %s.hasValue())", celList(object, []path{p}), celAnnotation("t", key))
		} else {
			tests[i] = celAnnotation(strings.Join(append([]string{object}, p.steps()...), ".?"), key) + ".hasValue()"
		}
	}
	return "(" + strings.Join(tests, " || ") + ")"
}

// celAnnotation returns CEL for the optional value of an annotation.
func celAnnotation(holder, key string) string {
	return fmt.Sprintf("%s.?metadata.?annotations[?'%s']", holder, key)
}
