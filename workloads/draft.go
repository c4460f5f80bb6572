package workloads

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// draft is a checked workload with its child as far as that is known before a choice is made.
type draft struct {
	*workload

	child   child
	request vram.Request
	// total is the older gpus field where it is still to be spread over replicas.
	total int32
	// clusterQueue is empty if a label names the LocalQueue.
	localQueue, clusterQueue string
	// draQueue is where the workload goes if its devices are claimed. It is empty if the workload names a queue.
	draQueue string

	env    []corev1.EnvVar
	mounts []mount
	claims []corev1.PersistentVolumeClaim
}

// newDraft is the admission check: a workload that it accepts can be rendered.
func newDraft(w *workload, s settings.Settings, catalogue vram.Catalogue) (*draft, field.ErrorList) {
	d := &draft{workload: w, child: w.newChild(), env: slices.Clone(w.spec.Env)}
	path := field.NewPath("spec", w.embeddedField)
	if errs := d.decodeEmbedded(path); len(errs) > 0 {
		return nil, errs
	}
	d.child.scaffold(w)
	if errs := checkQuantities(w.spec.Resources, d.child); len(errs) > 0 {
		return nil, errs
	}
	if errs := slices.Concat(checkSpec(w), d.chooseQueue(s), d.setMetadata(path), d.readRequest(catalogue), d.readVolumes()); len(errs) > 0 {
		return nil, errs
	}
	image := s.DefaultImage
	if w.onRay {
		image = s.DefaultRayImage
	}
	for _, set := range d.child.podSets() {
		d.fillPod(set, cmp.Or(w.spec.Image, image))
	}
	errs := d.adoptOwnDevices(catalogue)
	return d, append(errs, d.child.prepare(w, path, d.request.WantsGPUs())...)
}

func (d *draft) decodeEmbedded(path *field.Path) field.ErrorList {
	if d.stray != "" {
		return field.ErrorList{field.Forbidden(field.NewPath("spec", d.stray), "is of no use on Ray; embed a whole "+d.child.gvk().Kind+" as "+d.embeddedField+", or leave Ray out")}
	}
	object, want := d.child.object(), d.child.gvk()
	if d.embedded != nil {
		unknown, err := strictjson.UnmarshalStrict(d.embedded.Raw, object)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must be a whole "+want.Kind+", with its fields under spec: "+err.Error())}
		}
	}
	var errs field.ErrorList
	given := object.GetObjectKind().GroupVersionKind()
	if given.Kind != "" && given.Kind != want.Kind {
		errs = append(errs, field.NotSupported(path.Child("kind"), given.Kind, []string{want.Kind}))
	}
	if !given.GroupVersion().Empty() && given.GroupVersion() != want.GroupVersion() {
		errs = append(errs, field.NotSupported(path.Child("apiVersion"), given.GroupVersion().String(), []string{want.GroupVersion().String()}))
	}
	object.GetObjectKind().SetGroupVersionKind(want)
	return errs
}

// requestOf is empty for all but workers.
func (d *draft) requestOf(set podSet) vram.Request {
	if set.role != worker {
		return vram.Request{}
	}
	return d.request
}

func (d *draft) mainContainer(set podSet) *corev1.Container {
	container, _ := expand.Container(&set.template.Spec, d.requestOf(set).Container) // Checked by readRequest.
	return container
}

// parts has an element for each pod set.
func (d *draft) parts(snapshot *inventory.Snapshot, claimed bool) []inventory.Part {
	queue := d.routeFor(snapshot, claimed)
	var parts []inventory.Part
	for _, set := range d.child.podSets() {
		demand := expand.Demand(&set.template.Spec, d.requestOf(set), set.replicas, d.child.gang())
		if demand.Unstated = unstatedResources(&set.template.Spec, d.mainContainer(set)); !demand.Request.WantsGPUs() {
			for _, name := range demand.Unstated {
				demand.Host[name] = vram.Sum(demand.Host[name], vram.AmountOf(name, withoutGPUs[name]))
			}
			demand.Unstated = nil
		}
		parts = append(parts, inventory.Part{Demand: demand, Target: inventory.Target{
			Namespace: d.GetNamespace(), LocalQueue: queue.local, ClusterQueue: queue.cluster, PriorityClass: d.spec.PriorityClass,
			Topology: inventory.TopologyOf(set.template.Annotations), Pod: &set.template.Spec,
		}})
	}
	return parts
}

// recheck solves for the choices that a child has. The replicas count where it has one set of workers.
func (d *draft) recheck(snapshot *inventory.Snapshot, current child, replicas int32) inventory.Solution {
	choices := choicesOf(current)
	parts := d.parts(snapshot, anyClaimed(choices))
	if len(parts) != len(choices) {
		return inventory.Solution{Result: vram.Result{Refusal: &vram.Refusal{Reason: reasonChildRejected, Message: "Someone has changed the pod sets of its child."}}}
	}
	if len(workersOf(current)) == 1 {
		parts[0].Demand.Replicas = replicas
	}
	return snapshot.RecheckAll(parts, choices)
}

// render completes the child with a choice for each pod set, which is nil without GPUs. It uses the draft up.
func (d *draft) render(choices []*kaiwo.Choice) (child, error) {
	if d.total > 0 && replicasOf(d.child) > 0 && choices[0] != nil {
		d.child.scale(spreadOver(d.total, choices[0].Count))
	}
	if anyClaimed(choices) && d.draQueue != "" {
		d.child.object().GetLabels()[keys.KueueQueue] = d.draQueue
	}
	var gpus, perReplica int64
	for i, set := range d.child.podSets() {
		defaults := withoutGPUs
		if i < len(choices) && choices[i] != nil {
			choice := *choices[i]
			if err := expand.Apply(set.template, expand.NewRecord(set.template, d.request, choice)); err != nil {
				return nil, err
			}
			defaults, gpus, perReplica = choice.Defaults, gpus+int64(set.replicas)*int64(choice.Count), cmp.Or(perReplica, int64(choice.Count))
			set.tellRay(expand.RayGPUsFor(choice))
		} else if devices, _ := podspec.Requests(&set.template.Spec); set.role == head && len(devices) == 0 {
			// Or on a GPU node it would take the host's GPUs for its own.
			set.tellRay("0")
		}
		applyDefaults(&set.template.Spec, d.mainContainer(set), defaults)
	}
	for _, set := range d.child.podSets() {
		announceGPUs(&set.template.Spec, gpus, int64(replicasOf(d.child)), perReplica)
	}
	if d.GetUID() != "" {
		d.child.object().SetOwnerReferences([]metav1.OwnerReference{d.ownerReference()})
	}
	return d.child, nil
}

// tellRay keeps a user's own value.
func (set podSet) tellRay(gpus string) {
	if _, given := set.rayParams[expand.RayGPUs]; set.rayParams != nil && gpus != "" && !given {
		set.rayParams[expand.RayGPUs] = gpus
	}
}

// Plan is what would become of a workload.
type Plan struct {
	vram.Result

	// Child is nil if the workload is refused.
	Child client.Object
}

// Explain solves a KaiwoJob or KaiwoService as the controller would. An error means that it is malformed.
func Explain(snapshot *inventory.Snapshot, s settings.Settings, object client.Object) (Plan, error) {
	w := workloadOf(object)
	if w == nil {
		return Plan{}, errors.New("not a KaiwoJob or KaiwoService")
	}
	d, errs := newDraft(w, s, snapshot.Catalogue())
	if len(errs) > 0 {
		return Plan{}, errs.ToAggregate()
	}
	solution := d.solve(snapshot.Without(w.run()))
	plan := Plan{Result: solution.Result}
	if plan.Refusal != nil {
		plan.Choice = nil
		return plan, nil
	}
	rendered, err := d.render(solution.Choices)
	if err != nil {
		return Plan{}, err
	}
	plan.Child = rendered.object()
	return plan, nil
}
