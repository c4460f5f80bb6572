// Package render turns a KaiwoJob or KaiwoService into its child. It is pure, with no client, clock or I/O.
//
// NewDraft checks the spec and builds as much of the child as is known without a choice of GPUs. The draft is then solved against a
// snapshot, and Render completes the child with the choices.
package render

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// Draft is a checked parent with its child, as far as that is known before GPUs are chosen.
type Draft struct {
	*parent.Parent

	Child   child.Child
	Request vram.Request
	// Companions must be made before the child.
	Companions []child.Companion

	// total is spec.gpus, the number of GPUs of all replicas together, if it has yet to be spread over replicas.
	total int32
	// clusterQueue is empty if a label names the LocalQueue.
	localQueue, clusterQueue string
	// sideQueues has the queue of each lane but the usual one. It is empty if the parent names a queue.
	sideQueues map[Lane]string

	// except rules out the pools of these choices while SolveOther runs.
	except *[]kaiwo.Choice
	// inPlace is set by InPlace.
	inPlace bool

	// ownVendor is that of the GPUs which the pod itself asked for, before the request took their place.
	ownVendor kaiwo.Vendor
	// ownKind is the kind of the pod's own GPUs, if an earlier choice says so. Their resource name may not.
	ownKind kaiwo.DeviceKind

	rules podspec.Rules
	// generated are the pods whose container Kaiwo wrote, and main has each template's workload container.
	generated []*corev1.PodSpec
	main      map[*corev1.PodTemplateSpec]*corev1.Container

	// inheritedLabels and inheritedAnnotations are those of the parent that pass to the child and its pods.
	inheritedLabels, inheritedAnnotations map[string]string

	env       []corev1.EnvVar
	mounts    []mount
	downloads downloads
}

// NewDraft checks a parent and drafts its child. It is also the admission check, so a parent that was admitted can be rendered.
// Its errors are few, short and safe to print.
func NewDraft(p *parent.Parent, s settings.Settings, snapshot *inventory.Snapshot) (*Draft, field.ErrorList) {
	d, errs := newDraft(p, s, snapshot)
	return d, limits.Errors(errs)
}

func newDraft(p *parent.Parent, s settings.Settings, snapshot *inventory.Snapshot) (*Draft, field.ErrorList) {
	d := &Draft{
		Parent: p, Child: child.KindFor(p).New(), env: slices.Clone(p.Spec.Env),
		rules: snapshot.RulesOf(p.GetNamespace()), main: map[*corev1.PodTemplateSpec]*corev1.Container{},
		inheritedLabels: parent.Inherited(p.GetLabels()), inheritedAnnotations: parent.Inherited(p.GetAnnotations()),
	}
	catalogue, path := snapshot.Catalogue(), field.NewPath("spec", p.Embedded.Field)
	if errs := d.decodeEmbedded(path); len(errs) > 0 {
		return nil, errs
	}
	d.dropLeftovers()
	d.Child.Scaffold(p, d.generatePod)
	if errs := append(checkQuantities(p.Spec.Resources, d.Child), d.checkCopies()...); len(errs) > 0 {
		return nil, errs
	}
	errs := slices.Concat(checkSpec(p), checkImages(p.Spec, catalogue),
		d.chooseQueue(s, snapshot), d.setMetadata(path), d.readRequest(catalogue), d.readVolumes(), d.readNetwork())
	if len(errs) > 0 {
		return nil, errs
	}
	for _, set := range d.Child.PodSets() {
		if errs := d.addOwnVolumes(set); len(errs) > 0 {
			return nil, errs
		}
		d.fillPod(set, d.commonImage(s))
	}
	if errs = d.adoptOwnDevices(catalogue); len(errs) == 0 {
		errs = d.checkImagesAreUsed()
	}
	for _, set := range d.Child.PodSets() {
		expand.TolerateOwnDevices(&set.Template.Spec)
		d.fitStatedResources(set)
	}
	return d, append(errs, d.Child.Prepare(p, path, d.Request.WantsGPUs())...)
}

// decodeEmbedded reads the object that the parent embeds, if any, into the child. An unknown field is an error.
func (d *Draft) decodeEmbedded(path *field.Path) field.ErrorList {
	object, want := d.Child.Object(), d.Child.GVK()
	if d.Unused != "" {
		return field.ErrorList{field.Forbidden(field.NewPath("spec", d.Unused),
			"is of no use on Ray; embed a whole "+want.Kind+" as "+d.Embedded.Field+", or leave Ray out")}
	}
	if d.Embedded.Object != nil {
		if errs := limits.CheckJSON(d.Embedded.Object.Raw, object, path); len(errs) > 0 {
			return errs
		}
		if problems := decodeStrictly(d.Embedded.Object.Raw, object); len(problems) > 0 {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{},
				"must be a whole "+want.Kind+", with its fields under spec: "+strings.Join(problems, "; "))}
		}
	}
	var errs field.ErrorList
	given := object.GetObjectKind().GroupVersionKind()
	if given.Kind != "" && given.Kind != want.Kind {
		errs = append(errs, field.NotSupported(path.Child("kind"), given.Kind, []string{want.Kind}))
	}
	if version := given.GroupVersion(); !version.Empty() && version != want.GroupVersion() {
		errs = append(errs, field.NotSupported(path.Child("apiVersion"), version.String(), []string{want.GroupVersion().String()}))
	}
	object.GetObjectKind().SetGroupVersionKind(want)
	return errs
}

// decodeStrictly decodes an object and returns what is wrong with it. It lets the status have unknown fields, as that of a newer
// cluster may.
func decodeStrictly(data []byte, object metav1.Object) []string {
	unknown, err := strictjson.UnmarshalStrict(data, object)
	if err != nil {
		return []string{err.Error()}
	}
	var problems []string
	for _, err := range unknown {
		if at, ok := errors.AsType[strictjson.FieldError](err); !ok || !strings.HasPrefix(at.FieldPath(), "status.") {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// requestOf returns the GPU request of a pod set, which is empty for all but workers.
func (d *Draft) requestOf(set child.PodSet) vram.Request {
	if set.Role != child.Worker {
		return vram.Request{}
	}
	return d.Request
}

// mainContainer returns the container that does a pod's work, and so gets the GPUs, the entrypoint and the defaults. The answer is
// kept, since it depends on which container asks for GPUs, and drafting changes that.
func (d *Draft) mainContainer(set child.PodSet) *corev1.Container {
	if d.main[set.Template] == nil {
		d.main[set.Template] = &set.Template.Spec.Containers[0]
		if set.Role == child.Worker {
			d.main[set.Template], _ = expand.WorkloadContainer(set.Template, d.Request.Container) // readRequest has checked the name.
		}
	}
	return d.main[set.Template]
}

// Render completes the child with a solution for its pod sets. It can be called only once.
func (d *Draft) Render(solution inventory.Solution) (child.Child, error) {
	choices := solution.Choices
	if d.total > 0 && child.Replicas(d.Child) > 0 && choices[0] != nil {
		d.Child.Scale(spreadOver(d.total, choices[0].Count))
	}
	lane := d.laneOf(choices, solution.ClusterQueue)
	if queue := d.sideQueues[lane]; queue != "" {
		d.Child.Object().GetLabels()[keys.KueueQueue] = queue
	}
	d.giveImages(choices)
	var gpus, perReplica int64
	for i, set := range d.Child.PodSets() {
		if i < len(choices) && choices[i] != nil {
			if err := d.giveGPUs(set, *choices[i]); err != nil {
				return nil, err
			}
			gpus, perReplica = gpus+int64(set.Replicas)*int64(choices[i].Count), cmp.Or(perReplica, int64(choices[i].Count))
		} else if i < len(solution.OthersGet) {
			d.completeWithoutGPUs(set, solution.OthersGet[i])
		}
	}
	replicas := int64(child.Replicas(d.Child))
	for _, set := range d.Child.PodSets() {
		announceGPUs(&set.Template.Spec, gpus, replicas, perReplica, set.MinReplicas > 0)
		if d.Type == parent.Job && lane == elasticLane {
			expand.Protect(set.Template)
		}
	}
	if d.GetUID() != "" {
		d.Child.Object().SetOwnerReferences([]metav1.OwnerReference{d.OwnerReference()})
	}
	return d.Child, nil
}

func (d *Draft) giveGPUs(set child.PodSet, choice kaiwo.Choice) error {
	named := d.Request
	named.Container = d.mainContainer(set).Name
	record := expand.NewRecord(set.Template, named, choice)
	record.Request = d.Request
	setRayGPUs(set, expand.RayGPUsFor(choice))
	d.applyDefaults(set, choice.Defaults)
	return expand.Apply(set.Template, record)
}

func (d *Draft) completeWithoutGPUs(set child.PodSet, gets vram.WithoutGPUs) {
	if devices, _ := podspec.Requests(&set.Template.Spec); set.Role == child.Head && len(devices) == 0 {
		// Otherwise a head on a GPU node would take the host's GPUs for its own.
		setRayGPUs(set, "0")
	}
	d.applyDefaults(set, gets.Defaults)
	expand.RequireNodes(&set.Template.Spec, gets.Affinity)
}

// rayResourceGPUs is the key for GPUs in the resources of a Ray group.
const rayResourceGPUs = "GPU"

// setRayGPUs tells Ray how many GPUs the pods of a set have, unless the user has. KubeRay refuses a group that says so in its
// rayStartParams and has resources too.
func setRayGPUs(set child.PodSet, gpus string) {
	_, given := set.RayParams[expand.RayGPUs]
	for name := range set.RayResources {
		given = given || strings.HasSuffix(strings.ToLower(name), "gpu")
	}
	switch {
	case set.RayParams == nil || gpus == "" || given:
	case len(set.RayResources) > 0:
		set.RayResources[rayResourceGPUs] = gpus
	default:
		set.RayParams[expand.RayGPUs] = gpus
	}
}
