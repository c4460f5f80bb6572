// Package explain builds the report of `kaiwo explain`: which GPUs a workload gets, and why each other pool lost.
// It calls the operator's own functions for every decision, so the two cannot disagree.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

// maxNameBytes holds any real kind and name, and leaves room in a message for what is wrong.
const maxNameBytes = 320

// Subject is an object that may hold a request.
type Subject struct {
	object *unstructured.Unstructured
	// workload is the same object decoded, if it is a KaiwoJob or KaiwoService.
	workload client.Object
	// origin is its place in a file. A live object has none.
	origin string
}

// FromFile makes a subject of an object that is yet to be applied. The namespace is for an object that names none.
func FromFile(saved manifest.Object, namespace string) (Subject, error) {
	object, err := saved.Unstructured()
	if err != nil {
		return Subject{}, fmt.Errorf("%s: %w", saved.Origin, err)
	}
	s := Subject{object: object, origin: saved.Origin}
	object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))

	_, expandable := webhooks.Templates(object)
	switch workload, kind := emptyWorkload(saved.Kind); {
	case workload == nil && !expandable:
		return s, nil
	case workload == nil:
		err = checkTypes(saved)
	case saved.GroupVersionKind() != kaiwo.GroupVersion.WithKind(kind):
		err = fmt.Errorf("needs apiVersion: %s and kind: %s", kaiwo.GroupVersion, kind)
	default:
		s.workload, err = workload, decodeAsAdmitted(saved, workload)
		workload.SetNamespace(object.GetNamespace())
	}
	if err == nil && s.name() == "" {
		err = errors.New("needs a metadata.name")
	}
	if err != nil {
		return Subject{}, s.wrapError(err)
	}
	return s, nil
}

// decodeAsAdmitted decodes a KaiwoJob or KaiwoService after the changes that admission makes, such as days to hours.
func decodeAsAdmitted(saved manifest.Object, into client.Object) (err error) {
	if saved.JSON, err = workloads.Normalize(saved.JSON); err != nil {
		return err
	}
	return saved.DecodeStrictly(into)
}

// checkTypes refuses what the API server would before any webhook sees it, such as replicas: "2".
func checkTypes(saved manifest.Object) error {
	typed, err := scheme.Scheme.New(saved.GroupVersionKind())
	if runtime.IsNotRegisteredError(err) {
		return nil // Its own controller's schema says what it takes.
	} else if err != nil {
		return err
	}
	return saved.Decode(typed)
}

// FromCluster makes a subject of an object that was read from the API server.
func FromCluster(object *unstructured.Unstructured) (Subject, error) {
	object.SetManagedFields(nil)
	s := Subject{object: object}
	s.workload, _ = emptyWorkload(object.GetKind())
	if s.workload == nil {
		return s, nil
	}
	if err := manifest.Convert(object.Object, s.workload); err != nil {
		return Subject{}, s.wrapError(err)
	}
	return s, nil
}

// emptyWorkload returns a new KaiwoJob or KaiwoService and the right spelling of its kind, or nil for any other kind. It ignores
// case, so that a misspelt kind is reported and not skipped.
func emptyWorkload(kind string) (workload client.Object, spelt string) {
	switch strings.ToLower(kind) {
	case "kaiwojob":
		return &kaiwo.KaiwoJob{}, "KaiwoJob"
	case "kaiwoservice":
		return &kaiwo.KaiwoService{}, "KaiwoService"
	}
	return nil, ""
}

func (s Subject) live() bool {
	return s.origin == ""
}

func (s Subject) name() string {
	return cmp.Or(s.object.GetName(), s.object.GetGenerateName())
}

func (s Subject) String() string {
	return limits.Text(strings.TrimSpace(s.object.GetKind()+" "+s.name()), maxNameBytes)
}

// wrapError adds to an error which subject it is about, and where in which file that is.
func (s Subject) wrapError(err error) error {
	if s.live() {
		return fmt.Errorf("%s: %w", s, err)
	}
	return fmt.Errorf("%s: %s: %w", s.origin, s, err)
}

// lacksRequest returns the error for a live object without a request. It points to the object that does hold one, if there seems to
// be one.
func (s Subject) lacksRequest() error {
	problem := fmt.Sprintf("%s has no annotation %s that Kaiwo expands", s, keys.GPUResources)
	if labels := s.object.GetLabels(); labels[keys.RunID] != "" {
		return fmt.Errorf("%s; try its workload, kaiwo%s/%s", problem, labels[keys.Type], labels[keys.Name])
	}
	if owner := metav1.GetControllerOf(s.object); owner != nil {
		return fmt.Errorf("%s; try its owner, %s/%s", problem, strings.ToLower(owner.Kind), owner.Name)
	}
	return fmt.Errorf("%s, and is not a KaiwoJob or KaiwoService", problem)
}

// Mentions lists the namespaces, queues and priority classes that subjects refer to.
func Mentions(subjects []Subject) cluster.Mentions {
	var m cluster.Mentions
	for _, s := range subjects {
		m.Namespaces = append(m.Namespaces, s.object.GetNamespace())
		m.Queues = append(m.Queues, valuesOf(keys.KueueQueue, s.object.Object)...)
		if s.workload != nil {
			queue, _, _ := unstructured.NestedString(s.object.Object, "spec", "clusterQueue")
			priority, _, _ := unstructured.NestedString(s.object.Object, "spec", "priorityClass")
			m.Queues, m.Priorities = append(m.Queues, queue), append(m.Priorities, priority)
		}
	}
	return cluster.Mentions{Namespaces: distinct(m.Namespaces), Queues: distinct(m.Queues), Priorities: distinct(m.Priorities)}
}

// valuesOf returns the values of a label at any depth of an object, since each kind has its own places for labels.
func valuesOf(key string, object map[string]any) []string {
	var values []string
	for name, value := range object {
		if text, ok := value.(string); ok && name == key {
			values = append(values, text)
		} else if inner, ok := value.(map[string]any); ok {
			values = append(values, valuesOf(key, inner)...)
		}
	}
	return values
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
