// Package render turns a KaiwoJob or KaiwoService into its child. It is pure, with no client, clock or I/O.
//
// NewDraft checks the spec and builds as much of the child as is known without a choice of GPUs. The draft is then solved against a
// snapshot, and Render completes the child with the choices.
package render

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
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
	// PVCs are the PersistentVolumeClaims that the child mounts, and that must be made before it.
	PVCs []corev1.PersistentVolumeClaim

	// total is spec.gpus, the number of GPUs of all replicas together, if it has yet to be spread over replicas.
	total int32
	// clusterQueue is empty if a label names the LocalQueue.
	localQueue, clusterQueue string
	// draQueue is where the child goes if its devices are claimed. It is empty if the parent names a queue.
	draQueue string

	env    []corev1.EnvVar
	mounts []mount
}

// NewDraft checks a parent and drafts its child. It is also the admission check, so a parent that was admitted can be rendered.
func NewDraft(p *parent.Parent, s settings.Settings, catalogue vram.Catalogue) (*Draft, field.ErrorList) {
	d := &Draft{Parent: p, Child: child.KindFor(p).New(), env: slices.Clone(p.Spec.Env)}
	path := field.NewPath("spec", p.Embedded.Field)
	if errs := d.decodeEmbedded(path); len(errs) > 0 {
		return nil, errs
	}
	d.Child.Scaffold(p)
	if errs := checkQuantities(p.Spec.Resources, d.Child); len(errs) > 0 {
		return nil, errs
	}
	errs := slices.Concat(checkSpec(p), d.chooseQueue(s), d.setMetadata(path), d.readRequest(catalogue), d.readVolumes())
	if len(errs) > 0 {
		return nil, errs
	}
	image := s.DefaultImage
	if p.OnRay {
		image = s.DefaultRayImage
	}
	for _, set := range d.Child.PodSets() {
		d.fillPod(set, cmp.Or(p.Spec.Image, image))
	}
	errs = d.adoptOwnDevices(catalogue)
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
		unknown, err := strictjson.UnmarshalStrict(d.Embedded.Object.Raw, object)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{},
				"must be a whole "+want.Kind+", with its fields under spec: "+err.Error())}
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

// requestOf returns the GPU request of a pod set, which is empty for all but workers.
func (d *Draft) requestOf(set child.PodSet) vram.Request {
	if set.Role != child.Worker {
		return vram.Request{}
	}
	return d.Request
}

// mainContainer returns the container that does a pod's work, and so gets the GPUs, the entrypoint and the defaults.
func (d *Draft) mainContainer(set child.PodSet) *corev1.Container {
	container, _ := expand.Container(&set.Template.Spec, d.requestOf(set).Container) // readRequest has checked the name.
	return container
}

// Render completes the child with a choice for each pod set, which is nil for one without GPUs. It can be called only once.
func (d *Draft) Render(choices []*kaiwo.Choice) (child.Child, error) {
	if d.total > 0 && child.Replicas(d.Child) > 0 && choices[0] != nil {
		d.Child.Scale(spreadOver(d.total, choices[0].Count))
	}
	if AnyClaimed(choices) && d.draQueue != "" {
		d.Child.Object().GetLabels()[keys.KueueQueue] = d.draQueue
	}
	var gpus, perReplica int64
	for i, set := range d.Child.PodSets() {
		defaults := withoutGPUs
		if i < len(choices) && choices[i] != nil {
			choice := *choices[i]
			if err := expand.Apply(set.Template, expand.NewRecord(set.Template, d.Request, choice)); err != nil {
				return nil, err
			}
			defaults, perReplica = choice.Defaults, cmp.Or(perReplica, int64(choice.Count))
			gpus += int64(set.Replicas) * int64(choice.Count)
			setRayGPUs(set, expand.RayGPUsFor(choice))
		} else if devices, _ := podspec.Requests(&set.Template.Spec); set.Role == child.Head && len(devices) == 0 {
			// Otherwise a head on a GPU node would take the host's GPUs for its own.
			setRayGPUs(set, "0")
		}
		applyDefaults(&set.Template.Spec, d.mainContainer(set), defaults)
	}
	for _, set := range d.Child.PodSets() {
		announceGPUs(&set.Template.Spec, gpus, int64(child.Replicas(d.Child)), perReplica)
	}
	if d.GetUID() != "" {
		d.Child.Object().SetOwnerReferences([]metav1.OwnerReference{d.OwnerReference()})
	}
	return d.Child, nil
}

// setRayGPUs tells Ray how many GPUs the pods of a set have, unless the user has.
func setRayGPUs(set child.PodSet, gpus string) {
	if _, given := set.RayParams[expand.RayGPUs]; set.RayParams != nil && gpus != "" && !given {
		set.RayParams[expand.RayGPUs] = gpus
	}
}
