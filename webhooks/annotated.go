// Package webhooks expands, on admission, any workload that carries a GPU request as an annotation.
package webhooks

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// Expansion is what became of an object's request.
type Expansion struct {
	// Result is the solver's answer. It is nil if there was nothing to solve.
	Result *vram.Result
	// Denied is set if the request can never run and the object cannot wait either.
	Denied   bool
	Warnings []string
}

// Expand writes the choice for an object's request into the object. On an update,
// stored is the object as it was; else it is nil. An error means that the request is malformed.
func Expand(snapshot *inventory.Snapshot, object, stored *unstructured.Unstructured) (Expansion, error) {
	k, known := kindOf(object.GroupVersionKind())
	if !known {
		return Expansion{}, nil
	}
	a := annotated{kind: k, snapshot: snapshot, object: object}
	request, requestPath, err := a.request()
	if err != nil || requestPath == nil && stored == nil {
		return Expansion{}, err
	}

	raw := k.template.in(object.Object)
	template, err := k.decode(raw)
	if err != nil {
		return Expansion{}, err
	}
	var previous *corev1.PodTemplateSpec
	if stored != nil {
		if previous, err = k.decode(k.template.in(stored.Object)); err != nil {
			return Expansion{}, err
		}
	}
	if requestPath != nil {
		if _, err := expand.Container(&template.Spec, request.Container); err != nil {
			return Expansion{}, field.Invalid(requestPath.Child("container"), request.Container, err.Error())
		}
	}

	original := template.DeepCopy()
	if err := a.expand(template, previous, request, requestPath != nil); err != nil || a.Denied {
		return a.Expansion, err
	}
	if k.fixed && previous != nil && template.Annotations[keys.GPUChoice] != previous.Annotations[keys.GPUChoice] {
		return Expansion{}, field.Forbidden(annotationPath(self), fmt.Sprintf("the GPUs of a %s cannot change; delete it and create it again", k.Kind))
	}
	return a.Expansion, writeBack(raw, original, template)
}

type annotated struct {
	kind
	Expansion

	snapshot *inventory.Snapshot
	object   *unstructured.Unstructured
}

// request reads the innermost annotation. The path is nil if there is none.
func (a *annotated) request() (vram.Request, *field.Path, error) {
	for _, holder := range slices.Backward(slices.Concat(a.holders, []path{a.template})) {
		value, found, _ := unstructured.NestedFieldNoCopy(holder.in(a.object.Object), "metadata", "annotations", keys.GPUResources)
		if !found {
			continue
		}
		where := annotationPath(holder)
		text, isText := value.(string)
		if !isText {
			return vram.Request{}, where, field.TypeInvalid(where, value, `must be a string; put the request in quotes, as in '{"count": 2}'`)
		}
		request, errs := vram.ParseAnnotation(text, a.snapshot.Catalogue(), where)
		return request, where, errs.ToAggregate()
	}
	return vram.Request{}, nil, nil
}

func annotationPath(holder path) *field.Path {
	fields := append(holder.fields(), "metadata", "annotations")
	return field.NewPath(fields[0], fields[1:]...).Key(keys.GPUResources)
}

func (a *annotated) expand(template, previous *corev1.PodTemplateSpec, request vram.Request, requested bool) error {
	standing, stands := a.standingRecord(template, previous, request)
	if sent, found := expand.RecordOf(template); found {
		if !stands || !vram.SameDevices(sent.Choice, standing.Choice) {
			expand.Remove(template, sent)
		}
	} else if stored, found := expand.RecordOf(previous); found && !stands && expand.Binds(template, stored) {
		expand.Remove(template, stored)
	}
	if stands {
		return expand.Apply(template, standing)
	}
	delete(template.Annotations, keys.GPUChoice)
	if !requested {
		return nil
	}
	if devices, _ := inventory.Requests(&template.Spec); len(devices) > 0 {
		a.warn("the request replaces the pod's own %v", slices.Sorted(maps.Keys(devices)))
	}
	if !request.WantsGPUs() {
		expand.ApplyNone(template)
		a.Result = &vram.Result{}
		return nil
	}
	return a.solve(template, request)
}

// standingRecord finds the choice that an update keeps, so that nothing rolls while the request is unchanged.
func (a *annotated) standingRecord(template, previous *corev1.PodTemplateSpec, request vram.Request) (expand.Record, bool) {
	if previous == nil {
		return expand.Record{}, false
	}
	// The record that was sent comes second: it is the one that `kubectl rollout undo` brings back.
	for _, source := range []*corev1.PodTemplateSpec{previous, template} {
		if record, found := expand.RecordOf(source); found && record.Answers(request) {
			return record, true
		}
	}
	return expand.Record{}, false
}

func (a *annotated) solve(template *corev1.PodTemplateSpec, request vram.Request) error {
	target := a.target(&template.Spec)
	queued := target.LocalQueue != ""
	if !queued {
		a.warn("this %s has no %s label, so it bypasses quota", a.Kind, keys.KueueQueue)
	}
	replicas := a.replicas(a.template.parent().in(a.object.Object))
	result := a.snapshot.Solve(expand.Demand(&template.Spec, request, replicas, a.gang && queued), target)
	a.Result = &result
	if a.Denied = result.Choice == nil; a.Denied {
		return nil
	}
	if result.Refusal != nil {
		a.warn("it will wait, because it cannot run as things stand (%s): %s", result.Refusal.Reason, result.Refusal.Message)
	}
	return expand.Apply(template, expand.NewRecord(template, request, *result.Choice))
}

func (a *annotated) target(pod *corev1.PodSpec) inventory.Target {
	target := inventory.Target{Namespace: a.object.GetNamespace(), Pod: pod}
	for _, holder := range a.queueHolders {
		if target.LocalQueue, _, _ = unstructured.NestedString(holder.in(a.object.Object), "metadata", "labels", keys.KueueQueue); target.LocalQueue != "" {
			target.ClusterQueue, _ = a.snapshot.ClusterQueueOf(target.Namespace, target.LocalQueue)
			return target
		}
	}
	// Kueue's webhook, which runs after ours, will send it to a LocalQueue called default.
	if queue, exists := a.snapshot.ClusterQueueOf(target.Namespace, metav1.NamespaceDefault); exists {
		target.LocalQueue, target.ClusterQueue = metav1.NamespaceDefault, queue
	}
	return target
}

func (a *annotated) warn(format string, args ...any) {
	a.Warnings = append(a.Warnings, "kaiwo: "+fmt.Sprintf(format, args...))
}

func (k kind) decode(raw map[string]any) (*corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &template); err != nil {
		return nil, fmt.Errorf("reading the %s's pod template: %w", k.Kind, err)
	}
	return &template, nil
}

func writeBack(raw map[string]any, original, expanded *corev1.PodTemplateSpec) error {
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(original)
	if err != nil {
		return err
	}
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(expanded)
	if err != nil {
		return err
	}
	carryOverMap(raw, before, after)
	return nil
}
