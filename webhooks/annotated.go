// Package webhooks expands, on admission, any workload that carries a GPU request as an annotation.
package webhooks

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// Expansion is the outcome of expanding an object, which means turning its GPU request into resources, affinity and tolerations.
type Expansion struct {
	// Result is the solver's answer. It is nil if there was nothing to solve.
	Result *vram.Result
	// Denied is set if the request can never run and the object cannot wait either.
	Denied   bool
	Warnings []string
}

// Expand solves the GPU requests in an object's annotations, and writes the chosen devices into its pod templates. On
// an update, stored is the object as it was, and otherwise nil. An error means that the request is malformed, or that an object
// is over a limit.
func Expand(snapshot *inventory.Snapshot, object, stored *unstructured.Unstructured) (Expansion, error) {
	if _, known := kindOf(object.GroupVersionKind()); !known {
		return Expansion{}, nil
	}
	for _, version := range []*unstructured.Unstructured{object, stored} {
		if version == nil {
			continue
		}
		if err := checkLimits(version); err != nil {
			return Expansion{}, err
		}
	}
	return expandChecked(snapshot, answers{}, object, stored)
}

// expandChecked is Expand for objects that are known to be within the limits.
func expandChecked(snapshot *inventory.Snapshot, recent answers, object, stored *unstructured.Unstructured) (Expansion, error) {
	k, known := kindOf(object.GroupVersionKind())
	if !known {
		return Expansion{}, nil
	}
	a := annotated{kind: k, snapshot: snapshot, answers: recent, object: object}
	if err := a.read(stored); err != nil {
		return Expansion{}, err
	}
	if stored == nil && !a.requested() {
		return Expansion{}, nil
	}
	if err := a.expand(stored != nil); err != nil {
		return Expansion{}, err
	}
	a.Warnings = limits.Warnings(a.Warnings)
	if a.Denied {
		return a.Expansion, nil
	}
	for _, t := range a.podTemplates {
		if err := a.finish(t); err != nil {
			return Expansion{}, err
		}
	}
	return a.Expansion, nil
}

// annotated holds the state of one call to Expand.
type annotated struct {
	kind
	Expansion

	snapshot     *inventory.Snapshot
	answers      answers
	object       *unstructured.Unstructured
	podTemplates []*template
}

// read finds and decodes the object's pod templates, each with its request and with its stored version, if any.
func (a *annotated) read(stored *unstructured.Unstructured) error {
	var storedTemplates []rawTemplate
	if stored != nil {
		storedTemplates = a.rawTemplates(stored)
	}
	for _, s := range a.rawTemplates(a.object) {
		t, err := a.readTemplate(s, storedTemplates)
		if err != nil {
			return err
		}
		a.podTemplates = append(a.podTemplates, t)
	}
	if err := a.checkComponents(); err != nil {
		return err
	}
	_, asks, _ := unstructured.NestedFieldNoCopy(a.object.Object, "metadata", "annotations", keys.GPUResources)
	if asks && !a.requested() {
		return field.Forbidden(annotationAt(nil),
			fmt.Sprintf("this %s has no pod template at %s to give GPUs to", a.name, a.templates[0].path))
	}
	return nil
}

// requested says whether a request applies to any of the object's templates.
func (a *annotated) requested() bool {
	return slices.ContainsFunc(a.podTemplates, func(t *template) bool { return t.requested })
}

// expand updates each decoded template. One whose request is unchanged keeps its choice, and the others are solved together.
func (a *annotated) expand(updating bool) error {
	var unsolved []*template
	for _, t := range a.podTemplates {
		if kept, err := t.keepOrClear(updating); err != nil {
			return err
		} else if kept || !t.requested {
			continue
		}
		if devices, _ := podspec.Requests(&t.pod.Spec); len(devices) > 0 {
			a.warn("the request replaces the pod's own %v", slices.Sorted(maps.Keys(devices)))
		}
		a.Result = &vram.Result{}
		if !t.request.WantsGPUs() {
			expand.ApplyNone(t.pod)
			continue
		}
		if err := a.checkCounted(t, updating); err != nil {
			return err
		}
		unsolved = append(unsolved, t)
	}
	if len(unsolved) == 0 {
		return nil
	}
	return a.solve(unsolved)
}

// solve chooses devices for the templates and applies them. It denies the object if any template gets no choice, and
// warns if the object will have to wait.
func (a *annotated) solve(templates []*template) error {
	parts := make([]inventory.Part, len(templates))
	for i, t := range templates {
		parts[i] = a.part(t, t.impliedRequest())
		if parts[i].Target.LocalQueue == "" {
			a.warn("this %s has no %s label, so it bypasses quota", a.name, keys.KueueQueue)
		}
	}
	var solution inventory.Solution
	if size := podGroupSize(templates[0]); size > 0 && parts[0].Target.LocalQueue != "" {
		solution = a.solvePodGroup(parts[0], size)
	} else {
		solution = a.answers.solve(a.snapshot, parts)
	}
	a.Result, a.Denied = &solution.Result, slices.Contains(solution.Choices, nil)
	for i, t := range templates {
		for _, warning := range expand.Warnings(t.pod, parts[i].Demand.Request, solution.Choices[i], a.snapshot) {
			a.warn("%s", warning)
		}
	}
	if a.Denied {
		return nil
	}
	a.warnOfWaiting(solution.Result)
	a.warnOfEmptyTemplates()
	for i, t := range templates {
		choice := *solution.Choices[i].DeepCopy()
		if a.noClaims && choice.DeviceClass != "" {
			return field.Forbidden(t.requestAt, fmt.Sprintf("these GPUs come through DRA, and Kueue cannot count the claims of %s; "+
				"use a JobSet, or GPUs of a device plugin", oneOf(a.name)))
		}
		if solution.Refusal == nil && a.lacksRoomToSurge(parts[i], choice, t.stored != nil) {
			a.warn("%s", surgeWarning)
		}
		record := expand.NewRecord(t.pod, parts[i].Demand.Request, choice)
		// An update is compared with what the user wrote, and not with what the pod implied.
		record.Request = t.request
		if a.isBatch(t) {
			record = record.ForBatch(t.pod)
		}
		if err := expand.Apply(t.pod, record); err != nil {
			return err
		}
		renewRoleHash(t, record)
	}
	return nil
}

// warnOfEmptyTemplates warns of a launcher or a head that would keep the whole object waiting, with a message that does not say why.
func (a *annotated) warnOfEmptyTemplates() {
	for _, t := range a.podTemplates {
		if t.request.WantsGPUs() || t.replicas(t.rawTemplate) == 0 {
			continue
		}
		if target := a.target(t); a.snapshot.WouldGetNoFlavor(target.Namespace, target.ClusterQueue, target.Pod) {
			a.warn("%s requests nothing, so Kueue cannot place its pods; request some CPU there, such as cpu: 100m", t.at())
		}
	}
}

// isBatch says whether a template's pods would lose their work if they were evicted. A service's are replaced at no loss.
func (a *annotated) isBatch(t *template) bool {
	policy := t.pod.Spec.RestartPolicy
	isBarePod := a.name == "Pod" && metav1.GetControllerOfNoCopy(a.object) == nil
	return a.batch || isBarePod || policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure
}

// isProtected says whether any of the object's templates is, since its work is lost with its head or launcher too.
func (a *annotated) isProtected() bool {
	return len(a.podTemplates) > 1 && slices.ContainsFunc(a.podTemplates, func(t *template) bool {
		record, _ := expand.RecordOf(t.pod)
		return record.Protected
	})
}

// part returns a template's pods as the solver takes them.
func (a *annotated) part(t *template, request vram.Request) inventory.Part {
	target := a.target(t)
	replicas := int32(min(t.replicas(t.rawTemplate), math.MaxInt32))
	demand := expand.Demand(&t.pod.Spec, request, replicas, a.gang && target.LocalQueue != "")
	if demand.Gang && t.minReplicas != nil {
		demand.MinReplicas = int32(t.minReplicas(t.rawTemplate))
	}
	return inventory.Part{Demand: demand, Target: target}
}

// warnOfWaiting passes on what the solver has to say against its own choice.
func (a *annotated) warnOfWaiting(result vram.Result) {
	if result.Refusal != nil {
		a.warn("it will wait, because it cannot run as things stand (%s): %s", result.Refusal.Reason, result.Refusal.Message)
	}
	if shortage := result.Shortage; shortage != nil && shortage.Reason == inventory.WaitingForPartitioning {
		a.warn("%s", shortage.Message)
	}
	for _, remark := range result.Remarks() {
		a.warn("%s", remark)
	}
}

// finish checks that a template may change as it has, and writes it and the fields that follow from it into the object.
func (a *annotated) finish(t *template) error {
	if err := a.checkChange(t); err != nil {
		return err
	}
	if afresh := a.Result != nil; a.requested() {
		t.tolerateOwnDevices(afresh)
		if a.isProtected() {
			expand.Protect(t.pod)
		}
		if t.ray == rayWorker {
			t.setRayReplicas(afresh)
		}
	}
	if err := t.writeBack(); err != nil || t.follow == nil {
		return err
	}
	return t.follow(t)
}

// target returns where a template's pods are to run: their namespace, queue and topology. If several levels of the
// object have a queue label, the outermost counts, as in Kueue.
func (a *annotated) target(t *template) inventory.Target {
	target := inventory.Target{Namespace: a.object.GetNamespace(), Pod: &t.pod.Spec, Topology: inventory.TopologyOf(t.pod.Annotations)}
	if t.ray != 0 || len(a.podTemplates) > 1 {
		target.Breadth = inventory.OneSize
	}
	holders := t.chain
	if a.ownLabelsIgnored {
		holders = holders[1:]
	}
	for _, holder := range holders {
		target.LocalQueue, _, _ = unstructured.NestedString(holder.mapping, "metadata", "labels", keys.KueueQueue)
		if target.LocalQueue != "" {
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

// warn adds a warning for the client, unless it is there already.
func (a *annotated) warn(format string, args ...any) {
	if warning := "kaiwo: " + fmt.Sprintf(format, args...); !slices.Contains(a.Warnings, warning) {
		a.Warnings = append(a.Warnings, warning)
	}
}
