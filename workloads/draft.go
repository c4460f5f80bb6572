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
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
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
}

// newDraft is the admission check: a workload that it accepts can be rendered.
func newDraft(w *workload, s settings.Settings, catalogue map[string]kaiwo.Vendor) (*draft, field.ErrorList) {
	d := &draft{workload: w, child: w.newChild()}
	path := field.NewPath("spec", w.embeddedField)
	if errs := d.decodeEmbedded(path); len(errs) > 0 {
		return nil, errs
	}
	if pod := &d.child.template().Spec; len(pod.Containers) == 0 {
		generatePod(pod, "workload", w.spec.Dangerous)
	}
	if errs := checkQuantities(w.spec.Resources, &d.child.template().Spec); len(errs) > 0 {
		return nil, errs
	}
	errs := slices.Concat(checkSpec(w), d.chooseQueue(s.DefaultQueue), d.setMetadata(path), d.child.prepare(w, path), d.readRequest(catalogue))
	if len(errs) > 0 {
		return nil, errs
	}
	d.fillPod(cmp.Or(w.spec.Image, s.DefaultImage))
	return d, d.adoptOwnDevices(catalogue)
}

func (d *draft) decodeEmbedded(path *field.Path) field.ErrorList {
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

func (d *draft) workloadContainer() *corev1.Container {
	container, _ := expand.Container(&d.child.template().Spec, d.request.Container) // Checked by readRequest.
	return container
}

func (d *draft) target(snapshot *inventory.Snapshot) inventory.Target {
	target := inventory.Target{
		Namespace: d.GetNamespace(), LocalQueue: d.localQueue, ClusterQueue: d.clusterQueue,
		PriorityClass: d.spec.PriorityClass, Pod: &d.child.template().Spec,
	}
	if target.ClusterQueue == "" {
		target.ClusterQueue, _ = snapshot.ClusterQueueOf(target.Namespace, d.localQueue)
	}
	return target
}

func (d *draft) demand(replicas int32) vram.Demand {
	demand := expand.Demand(&d.child.template().Spec, d.request, replicas, d.child.gang())
	unstated := unstatedResources(d.workloadContainer())
	if d.request.WantsGPUs() {
		demand.Unstated = unstated
		return demand
	}
	for _, name := range unstated {
		demand.Host[name] = vram.Sum(demand.Host[name], vram.AmountOf(name, withoutGPUs[name]))
	}
	return demand
}

func (d *draft) solve(snapshot *inventory.Snapshot) vram.Result {
	if d.total > 0 {
		return d.spreadTotal(snapshot)
	}
	return snapshot.Solve(d.demand(d.child.replicas()), d.target(snapshot))
}

// recheck solves for replicas that are bound to a choice, which is nil without GPUs.
func (d *draft) recheck(snapshot *inventory.Snapshot, choice *kaiwo.Choice, replicas int32) vram.Result {
	if choice == nil {
		return snapshot.Solve(d.demand(replicas), d.target(snapshot))
	}
	return snapshot.Recheck(d.demand(replicas), *choice, d.target(snapshot))
}

// render completes the child for a choice, which is nil without GPUs. It uses the draft up.
func (d *draft) render(choice *kaiwo.Choice) (child, error) {
	template, replicas, count, defaults := d.child.template(), d.child.replicas(), int32(0), withoutGPUs
	if choice != nil {
		count, defaults = choice.Count, choice.Defaults
		if d.total > 0 && replicas > 0 {
			replicas = spreadOver(d.total, count)
		}
		if err := expand.Apply(template, expand.NewRecord(template, d.request, *choice)); err != nil {
			return nil, err
		}
	}
	applyDefaults(d.workloadContainer(), defaults)
	announceGPUs(&template.Spec, replicas, count)
	d.child.finish(replicas, choice)
	if d.GetUID() != "" {
		d.child.object().SetOwnerReferences([]metav1.OwnerReference{d.ownerReference()})
	}
	return d.child, nil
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
	plan := Plan{Result: d.solve(snapshot.Without(w.run()))}
	if plan.Refusal != nil {
		plan.Choice = nil
		return plan, nil
	}
	rendered, err := d.render(plan.Choice)
	if err != nil {
		return Plan{}, err
	}
	plan.Child = rendered.object()
	return plan, nil
}
