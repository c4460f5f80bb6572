package explain

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

// Namespace returns the subject's namespace.
func (s Subject) Namespace() string { return s.object.GetNamespace() }

// Origin returns its place in a file. It is empty for a live object.
func (s Subject) Origin() string { return s.origin }

// Object returns it as it was read.
func (s Subject) Object() *unstructured.Unstructured { return s.object }

// MayHaveRequest is false for an object from a file whose kind Kaiwo does not expand. Such an object, which may be a Secret, is never
// sent to the operator.
func (s Subject) MayHaveRequest() bool {
	_, expandable := webhooks.Templates(s.object)
	return s.live() || expandable || s.workload != nil
}

// Warnings returns the report of a subject for which MayHaveRequest is false. It needs no cluster, and is empty unless the subject has an
// annotation that looks like a request.
func (s Subject) Warnings() Report {
	if e := s.warnOfIdleAnnotations(nil); e != nil {
		return Report{*e}
	}
	return nil
}

// WithoutOtherNamespaces returns the report for a user who may know of other namespaces only how much of their work waits and runs.
func (r Report) WithoutOtherNamespaces() Report {
	r = slices.Clone(r)
	for i, e := range r {
		if e.Live == nil {
			continue
		}
		r[i].Live = new(*e.Live)
		r[i].Live.WaitsFor = nil
		for _, w := range e.Live.WaitsFor {
			r[i].Live.WaitsFor = append(r[i].Live.WaitsFor, w.within(e.Namespace))
		}
	}
	return r
}

// within replaces the waiters of other namespaces by one without a name, and likewise their holders.
func (w wait) within(namespace string) wait {
	ahead := slices.DeleteFunc(slices.Clone(w.Ahead), func(other work) bool { return other.Namespace != namespace })
	if len(ahead) < len(w.Ahead) {
		ahead = append(ahead, work{})
	}
	var others holder
	w.Ahead, w.HeldBy = ahead, slices.DeleteFunc(slices.Clone(w.HeldBy), func(h holder) bool {
		if h.Namespace != namespace {
			others.Devices += h.Devices
		}
		return h.Namespace != namespace
	})
	if others.Devices > 0 {
		w.HeldBy = append(w.HeldBy, others)
	}
	return w
}

// UnmarshalJSON reads what the operator has sent. The object's type is not known here, so it stays unstructured.
func (e *explanation) UnmarshalJSON(text []byte) error {
	type fields explanation
	e.Object = &unstructured.Unstructured{}
	return json.Unmarshal(text, (*fields)(e))
}
