package webhooks

import (
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is a row of the table of what the webhook expands.
type kind struct {
	schema.GroupVersionKind

	resource string
	// template is where the pod template is.
	template path
	// holders are the objects around it whose annotation it inherits, the outermost first.
	holders []path
	// queueHolders are where Kueue looks for the queue label, in order.
	queueHolders []path
	// replicas is read from the object that has the template as a field.
	replicas func(parent map[string]any) int32
	// gang is set if Kueue admits all replicas together.
	gang bool
	// fixed is set if the template cannot be changed.
	fixed bool
}

var kinds = []kind{
	{
		GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, resource: "pods",
		template: self, queueHolders: []path{self}, replicas: one, fixed: true,
	},
	{
		GroupVersionKind: schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, resource: "jobs",
		template: "spec.template", holders: []path{self}, queueHolders: []path{self, "spec.template"},
		replicas: parallelism, gang: true, fixed: true,
	},
	{
		GroupVersionKind: schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "CronJob"}, resource: "cronjobs",
		template: "spec.jobTemplate.spec.template", holders: []path{self, "spec.jobTemplate"},
		queueHolders: []path{"spec.jobTemplate", "spec.jobTemplate.spec.template"}, replicas: parallelism, gang: true,
	},
	{
		GroupVersionKind: schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, resource: "deployments",
		template: "spec.template", holders: []path{self}, queueHolders: []path{self, "spec.template"}, replicas: replicas,
	},
	{
		GroupVersionKind: schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}, resource: "statefulsets",
		template: "spec.template", holders: []path{self}, queueHolders: []path{self, "spec.template"}, replicas: replicas, gang: true,
	},
}

func kindOf(gvk schema.GroupVersionKind) (kind, bool) {
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.GroupVersionKind == gvk }); i >= 0 {
		return kinds[i], true
	}
	return kind{}, false
}

func one(map[string]any) int32 {
	return 1
}

func replicas(parent map[string]any) int32 {
	return number(parent, "replicas", 1)
}

func parallelism(parent map[string]any) int32 {
	return min(number(parent, "parallelism", 1), number(parent, "completions", math.MaxInt32))
}

func number(object map[string]any, field string, fallback int32) int32 {
	if value, found, _ := unstructured.NestedInt64(object, field); found {
		return int32(min(max(value, 0), math.MaxInt32))
	}
	return fallback
}

// path names a field from the top of an object, with dots.
type path string

// self is the object itself.
const self path = ""

func (p path) fields() []string {
	if p == self {
		return nil
	}
	return strings.Split(string(p), ".")
}

func (p path) parent() path {
	return p[:max(strings.LastIndex(string(p), "."), 0)]
}

// in returns the mapping at the path, not a copy of it, or nil.
func (p path) in(object map[string]any) map[string]any {
	for _, name := range p.fields() {
		object, _ = object[name].(map[string]any)
	}
	return object
}
