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

// path names a field from the top of an object, with dots. One of its steps may be each.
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

// holders lists the objects on the way that have metadata, which are those with a spec, and the end itself.
func (p path) holders() []path {
	var holders []path
	for i, step := range p.steps() {
		if step == "spec" {
			holders = append(holders, path(strings.Join(p.steps()[:i], ".")))
		}
	}
	return append(holders, p)
}

// site is one pod template in an object.
type site struct {
	place

	// id is the same in another version of the object, even if a list is reordered.
	id string
	// way leads from the object to the template. Its mappings are the object's own, not copies.
	way []stop
}

type stop struct {
	mapping map[string]any
	at      *field.Path
}

// ancestor counts mappings upwards; 0 is the template.
func (s site) ancestor(levels int) map[string]any {
	return s.way[len(s.way)-1-levels].mapping
}

func (k kind) sites(object *unstructured.Unstructured) []site {
	var sites []site
	for _, p := range k.templates {
		sites = append(sites, site{place: p, id: string(p.path), way: []stop{{mapping: object.Object}}}.descend(p.path.steps())...)
	}
	return sites
}

func (s site) descend(steps []string) []site {
	if len(steps) == 0 {
		return []site{s}
	}
	here := s.way[len(s.way)-1]
	at, value := here.at.Child(steps[0]), here.mapping[steps[0]]
	if len(steps) == 1 || steps[1] != each {
		if mapping, found := value.(map[string]any); found {
			s.way = append(slices.Clip(s.way), stop{mapping, at})
			return s.descend(steps[1:])
		}
		return nil
	}
	var sites []site
	list, _ := value.([]any)
	for i, element := range list {
		if mapping, found := element.(map[string]any); found {
			group, _ := mapping["groupName"].(string)
			name, _ := mapping["name"].(string)
			next := site{place: s.place, id: s.id + "/" + cmp.Or(group, name, strconv.Itoa(i)), way: append(slices.Clip(s.way), stop{mapping, at.Index(i)})}
			sites = append(sites, next.descend(steps[2:])...)
		}
	}
	return sites
}

func (s site) decode() (*corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(s.ancestor(0), &template); err != nil {
		return nil, fmt.Errorf("reading the pod template %s: %w", s.way[len(s.way)-1].at, err)
	}
	return &template, nil
}

// Templates returns the pod templates that Expand writes to, and not copies of them.
// Known is false for a kind that it does not expand.
func Templates(object *unstructured.Unstructured) (templates []map[string]any, known bool) {
	k, known := kindOf(object.GroupVersionKind())
	for _, s := range k.sites(object) {
		templates = append(templates, s.ancestor(0))
	}
	return templates, known
}
