package webhooks

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// path names a field from the top of an object, with dots, as in spec.template. One of its steps may be "*", for every
// element of a list.
type path string

const (
	// self is the object itself.
	self path = ""
	// each stands for every element of a list.
	each = "*"
)

func (p path) steps() []string {
	if p == self {
		return nil
	}
	return strings.Split(string(p), ".")
}

// holders lists the paths along this one that have metadata, and so may be annotated: each object that has a spec, and
// the end of the path.
func (p path) holders() []path {
	var holders []path
	for i, step := range p.steps() {
		if step == "spec" {
			holders = append(holders, path(strings.Join(p.steps()[:i], ".")))
		}
	}
	return append(holders, p)
}

// rawTemplate is one pod template inside an unstructured object.
type rawTemplate struct {
	templateField

	// id identifies the template in another version of the object, even if a list is reordered.
	id string
	// chain holds the nested mappings from the object down to the template. They are the object's own, not copies.
	chain []nestedMap
}

// nestedMap is a mapping inside an object, with its path for error messages.
type nestedMap struct {
	mapping map[string]any
	at      *field.Path
}

// ancestor returns the mapping that is so many levels above the template. Level 0 is the template itself.
func (s rawTemplate) ancestor(levels int) map[string]any {
	return s.chain[len(s.chain)-1-levels].mapping
}

// at returns the template's path, for error messages.
func (s rawTemplate) at() *field.Path {
	return s.chain[len(s.chain)-1].at
}

// rawTemplates finds all pod templates in an object of this kind.
func (k kind) rawTemplates(object *unstructured.Unstructured) []rawTemplate {
	found := k.reach(topOf(object))
	if k.wraps {
		return unwrap(found)
	}
	for i, s := range found {
		if s.assemble != nil {
			found[i].chain = append(slices.Clip(s.chain), nestedMap{s.assemble(s), s.at()})
		}
	}
	return found
}

// topOf returns the start of every path into an object.
func topOf(object *unstructured.Unstructured) rawTemplate {
	return rawTemplate{chain: []nestedMap{{mapping: object.Object}}}
}

// reach returns what is at the kind's paths, in the object at the end of a chain.
func (k kind) reach(object rawTemplate) []rawTemplate {
	var found []rawTemplate
	for _, p := range k.templates {
		root := rawTemplate{templateField: p, id: object.id + "/" + string(p.path), chain: object.chain}
		found = append(found, root.descend(p.path.steps())...)
	}
	return found
}

// descend follows the remaining steps of a path from the end of the chain, and returns the templates that it reaches.
func (s rawTemplate) descend(steps []string) []rawTemplate {
	if len(steps) == 0 {
		return []rawTemplate{s}
	}
	here := s.chain[len(s.chain)-1]
	at, value := here.at.Child(steps[0]), here.mapping[steps[0]]
	if len(steps) == 1 || steps[1] != each {
		if mapping, found := value.(map[string]any); found {
			s.chain = append(slices.Clip(s.chain), nestedMap{mapping, at})
			return s.descend(steps[1:])
		}
		return nil
	}
	var rawTemplates []rawTemplate
	list, _ := value.([]any)
	for i, element := range list {
		if mapping, found := element.(map[string]any); found {
			group, _ := mapping["groupName"].(string)
			name, _ := mapping["name"].(string)
			next := rawTemplate{
				templateField: s.templateField,
				id:            s.id + "/" + cmp.Or(name, group, strconv.Itoa(i)),
				chain:         append(slices.Clip(s.chain), nestedMap{mapping, at.Index(i)}),
			}
			rawTemplates = append(rawTemplates, next.descend(steps[2:])...)
		}
	}
	return rawTemplates
}

// decode returns a typed copy of the template.
func (s rawTemplate) decode() (*corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(s.ancestor(0), &template); err != nil {
		return nil, fmt.Errorf("reading the pod template %s: %w", s.at(), err)
	}
	return &template, nil
}

// Templates returns the pod templates that Expand writes to, and not copies of them. For a kind that has none, such as a TrainJob, it
// makes one from the object's fields. The second result is false for a kind that Expand does not handle.
func Templates(object *unstructured.Unstructured) (templates []map[string]any, known bool) {
	k, known := kindOf(object.GroupVersionKind())
	for _, s := range k.rawTemplates(object) {
		templates = append(templates, s.ancestor(0))
	}
	return templates, known
}

// mappingAt returns a mapping inside an object, and not a copy. It is nil if there is none.
func mappingAt(object map[string]any, fields ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, fields...)
	mapping, _ := value.(map[string]any)
	return mapping
}

// mappingsAt is mappingAt for a list of mappings.
func mappingsAt(object map[string]any, fields ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, fields...)
	list, _ := value.([]any)
	var mappings []map[string]any
	for _, element := range list {
		if mapping, found := element.(map[string]any); found {
			mappings = append(mappings, mapping)
		}
	}
	return mappings
}
