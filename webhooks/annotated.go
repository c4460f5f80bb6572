// Package webhooks expands, on admission, any workload that carries a GPU request as an annotation.
package webhooks

import (
	"fmt"
	"maps"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	if err := a.read(stored); err != nil {
		return Expansion{}, err
	}
	if stored == nil && !slices.ContainsFunc(a.found, func(t *template) bool { return t.requested }) {
		return Expansion{}, nil
	}
	if err := a.expand(stored != nil); err != nil || a.Denied {
		return a.Expansion, err
	}
	for _, t := range a.found {
		if k.fixed && t.stored != nil && t.pod.Annotations[keys.GPUChoice] != t.stored.Annotations[keys.GPUChoice] {
			return Expansion{}, field.Forbidden(annotationAt(nil), fmt.Sprintf("the GPUs of a %s cannot change; delete it and create it again", k.name))
		}
		err := t.writeBack()
		if err == nil && t.ray != 0 {
			err = t.tellRay()
		}
		if err != nil {
			return Expansion{}, err
		}
	}
	return a.Expansion, nil
}

type annotated struct {
	kind
	Expansion

	snapshot *inventory.Snapshot
	object   *unstructured.Unstructured
	found    []*template
}

func (a *annotated) read(stored *unstructured.Unstructured) error {
	var storedSites []site
	if stored != nil {
		storedSites = a.sites(stored)
	}
	for _, s := range a.sites(a.object) {
		t, err := readTemplate(s, storedSites, a.snapshot.Catalogue())
		if err != nil {
			return err
		}
		a.found = append(a.found, t)
	}
	_, asks, _ := unstructured.NestedFieldNoCopy(a.object.Object, "metadata", "annotations", keys.GPUResources)
	if asks && !slices.ContainsFunc(a.found, func(t *template) bool { return t.requested }) {
		return field.Forbidden(annotationAt(nil), fmt.Sprintf("this %s has no pod template at %s to give GPUs to", a.name, a.templates[0].path))
	}
	return nil
}

func (a *annotated) expand(updating bool) error {
	var unsolved []*template
	for _, t := range a.found {
		if kept, err := t.keepOrClear(updating); err != nil {
			return err
		} else if kept || !t.requested {
			continue
		}
		if devices, _ := inventory.Requests(&t.pod.Spec); len(devices) > 0 {
			a.warn("the request replaces the pod's own %v", slices.Sorted(maps.Keys(devices)))
		}
		if a.Result = (&vram.Result{}); t.request.WantsGPUs() {
			unsolved = append(unsolved, t)
		} else {
			expand.ApplyNone(t.pod)
		}
	}
	if len(unsolved) == 0 {
		return nil
	}
	return a.solve(unsolved)
}

func (a *annotated) solve(templates []*template) error {
	parts := make([]inventory.Part, len(templates))
	for i, t := range templates {
		target := a.target(t)
		if target.LocalQueue == "" {
			a.warn("this %s has no %s label, so it bypasses quota", a.name, keys.KueueQueue)
		}
		replicas := int32(min(t.replicas(t.site), math.MaxInt32))
		parts[i] = inventory.Part{Demand: expand.Demand(&t.pod.Spec, t.request, replicas, a.gang && target.LocalQueue != ""), Target: target}
	}
	solution := a.snapshot.SolveAll(parts)
	if a.Result, a.Denied = &solution.Result, slices.Contains(solution.Choices, nil); a.Denied {
		return nil
	}
	if solution.Refusal != nil {
		a.warn("it will wait, because it cannot run as things stand (%s): %s", solution.Refusal.Reason, solution.Refusal.Message)
	}
	if shortage := solution.Shortage; shortage != nil && shortage.Reason == inventory.WaitingForPartitioning {
		a.warn("%s", shortage.Message)
	}
	if solution.Caveat != "" {
		a.warn("%s", solution.Caveat)
	}
	for i, t := range templates {
		if err := expand.Apply(t.pod, expand.NewRecord(t.pod, t.request, *solution.Choices[i])); err != nil {
			return err
		}
	}
	return nil
}

// target takes the outermost queue label, as Kueue does.
func (a *annotated) target(t *template) inventory.Target {
	target := inventory.Target{Namespace: a.object.GetNamespace(), Pod: &t.pod.Spec, Topology: inventory.TopologyOf(t.pod.Annotations)}
	holders := t.way
	if a.unqueued {
		holders = holders[1:]
	}
	for _, holder := range holders {
		if target.LocalQueue, _, _ = unstructured.NestedString(holder.mapping, "metadata", "labels", keys.KueueQueue); target.LocalQueue != "" {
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
	if warning := "kaiwo: " + fmt.Sprintf(format, args...); !slices.Contains(a.Warnings, warning) {
		a.Warnings = append(a.Warnings, warning)
	}
}
