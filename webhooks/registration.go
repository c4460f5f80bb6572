package webhooks

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Registrations says, for each kind, which requests the API server sends to the
// Handler. The webhook fails closed, so whatever is sent is blocked while Kaiwo is
// down: these conditions let everything pass that it has no need to see.
func Registrations() []admissionv1.MutatingWebhook {
	webhooks := make([]admissionv1.MutatingWebhook, len(kinds))
	for i, k := range kinds {
		operations := []admissionv1.OperationType{admissionv1.Create}
		conditions := []admissionv1.MatchCondition{
			{Name: "has-or-had-a-request", Expression: k.hasRequest("object")},
			{Name: "not-made-from-an-expanded-template", Expression: k.notInherited()},
		}
		if k.templates[0].path != self {
			operations = append(operations, admissionv1.Update)
			conditions[0].Expression += " || oldObject != null && " + k.hasRequest("oldObject")
			conditions = append(conditions, admissionv1.MatchCondition{Name: "changes-the-request-or-what-was-added", Expression: k.changesOurs()})
		}
		webhooks[i] = admissionv1.MutatingWebhook{
			Name: k.resource + ".expand.kaiwo.silogen.ai",
			Rules: []admissionv1.RuleWithOperations{{
				Operations: operations,
				Rule:       admissionv1.Rule{APIGroups: []string{k.group}, APIVersions: []string{k.version}, Resources: []string{k.resource}},
			}},
			MatchConditions: conditions,
		}
	}
	return webhooks
}

// The methods below write CEL. Their argument is object or oldObject.

func (k kind) hasRequest(object string) string {
	return celAnyAnnotated(object, k.holders(), keys.GPUResources)
}

func (k kind) requests(object string) string {
	return fmt.Sprintf("%s.map(holder, %s)", celList(object, k.holders()), celAnnotation("holder", keys.GPUResources))
}

func (k kind) holders() []path {
	var holders []path
	for _, template := range k.paths() {
		holders = append(holders, template.holders()...)
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

func (k kind) paths() []path {
	paths := make([]path, len(k.templates))
	for i, template := range k.templates {
		paths[i] = template.path
	}
	return paths
}

func (k kind) notInherited() string {
	return fmt.Sprintf("oldObject != null || !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) || !%s",
		celAnyAnnotated("object", k.paths(), keys.GPUChoice))
}

// changesOurs is false for Kueue's edits, which add and remove selectors and tolerations of its own.
func (k kind) changesOurs() string {
	added := func(object string) string {
		containers := func(list string) string {
			return fmt.Sprintf("dyn(t.?spec.?%s.orValue([]).map(c, [c.?name, c.?resources]))", list)
		}
		// A client replaces the list of tolerations whole, so one of ours stands for all.
		ourTolerations := fmt.Sprintf("dyn(t.?spec.?tolerations.orValue([]).exists(o, o.?key.orValue('') == '%s'))", keys.TaintGPU)
		return fmt.Sprintf("%s.map(t, [dyn(%s), dyn(t.?spec.?affinity), dyn(t.?spec.?resourceClaims), %s, %s, %s])",
			celList(object, k.paths()), celAnnotation("t", keys.GPUChoice), containers("containers"), containers("initContainers"), ourTolerations)
	}
	return fmt.Sprintf("oldObject == null || %s != %s || %s != %s", k.requests("object"), k.requests("oldObject"), added("object"), added("oldObject"))
}

// celList lists what is at the paths, each as an optional.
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

// celAnyAnnotated builds no list where a path has none, as the API server runs it for every Pod.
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

func celAnnotation(holder, key string) string {
	return fmt.Sprintf("%s.?metadata.?annotations[?'%s']", holder, key)
}
