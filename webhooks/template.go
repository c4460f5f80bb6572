package webhooks

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// template is one pod template while it is being expanded, in its raw and its decoded forms.
type template struct {
	rawTemplate

	// sent is the template as the client sent it, and pod is the copy that expansion changes. On an update, stored is
	// the template as it was before, or nil if it is new.
	sent, pod, stored *corev1.PodTemplateSpec
	// storedRaw is the raw form of stored.
	storedRaw rawTemplate
	request   vram.Request
	// requested is set if a request annotation applies to the template.
	requested bool
	// requestAt is that annotation's path, for error messages.
	requestAt *field.Path
}

// readTemplate decodes a pod template, reads its request, and finds its earlier version among storedTemplates.
func (a *annotated) readTemplate(s rawTemplate, storedTemplates []rawTemplate) (t *template, err error) {
	t = &template{rawTemplate: s}
	if t.requestAt, err = a.readRequest(t); err != nil {
		return nil, err
	}
	if t.sent, err = s.decode(); err != nil {
		return nil, err
	}
	t.pod = t.sent.DeepCopy()
	if _, err := expand.Container(&t.pod.Spec, t.request.Container); t.requested && err != nil {
		return nil, limits.Errors(field.ErrorList{field.Invalid(t.requestAt.Child("container"), t.request.Container, err.Error())})[0]
	}
	if i := slices.IndexFunc(storedTemplates, func(stored rawTemplate) bool { return stored.id == s.id }); i >= 0 {
		t.storedRaw = storedTemplates[i]
		t.stored, err = t.storedRaw.decode()
	}
	return t, err
}

// readRequest parses the request annotation that is nearest to the template, and returns its path for error messages.
func (a *annotated) readRequest(t *template) (*field.Path, error) {
	holders := t.chain
	if t.isHelper != nil && t.isHelper(t.rawTemplate) {
		holders = holders[len(holders)-1:]
	} else if t.assemble != nil {
		holders = holders[:1]
	}
	for _, holder := range slices.Backward(holders) {
		value, found, _ := unstructured.NestedFieldNoCopy(holder.mapping, "metadata", "annotations", keys.GPUResources)
		if !found {
			continue
		}
		where := annotationAt(holder.at)
		text, isText := value.(string)
		if !isText {
			err := field.TypeInvalid(where, value, `must be a string; put the request in quotes, as in '{"count": 2}'`)
			return nil, limits.Errors(field.ErrorList{err})[0]
		}
		request, errs := a.answers.parse(a.snapshot, text, where)
		t.request, t.requested = request, true
		return where, errs.ToAggregate()
	}
	return nil, nil
}

// annotationAt returns the path of the request annotation on the object at holder. A nil holder is the top level.
func annotationAt(holder *field.Path) *field.Path {
	return holder.Child("metadata", "annotations").Key(keys.GPUResources)
}

// keepOrClear applies the earlier choice again if an update leaves the request unchanged, so that no pods roll, and
// reports whether it did. Otherwise it removes whatever an earlier choice added.
func (t *template) keepOrClear(updating bool) (kept bool, err error) {
	var keptRecord expand.Record
	// Prefer the stored choice. The one that was sent counts too, because `kubectl rollout undo` brings an older one back.
	for _, source := range []*corev1.PodTemplateSpec{t.stored, t.sent} {
		if record, found := expand.RecordOf(source); updating && !kept && found && record.Answers(t.request) {
			keptRecord, kept = record, true
		}
	}
	if sent, found := expand.RecordOf(t.sent); found {
		if !kept || !sent.Answers(t.request) || !vram.SameDevices(sent.Choice, keptRecord.Choice) || sent.Version != keptRecord.Version {
			expand.Remove(t.pod, sent)
		}
	} else if stored, found := expand.RecordOf(t.stored); found && !kept && expand.Binds(t.pod, stored) {
		expand.Remove(t.pod, stored)
	}
	if kept {
		t.restoreKueueFields()
		return true, expand.Apply(t.pod, keptRecord.For(t.pod))
	}
	delete(t.pod.Annotations, keys.GPUChoice)
	return false, nil
}

// impliedRequest returns the request with what it leaves to the pod filled in. The pod's own GPU limit implies the vendor. An earlier
// choice has overwritten that limit, so when the request changes, that choice's vendor and container stand in for it.
func (t *template) impliedRequest() vram.Request {
	request, vendor := t.request, expand.OwnVendor(&t.pod.Spec)
	if earlier, found := expand.RecordOf(t.sent); found && vendor == "" {
		if earlier.Request.Vendor == "" && len(earlier.Request.Models) == 0 {
			vendor = earlier.Vendor
		}
		if request.Container == "" && earlier.Request.Container == "" {
			request.Container = earlier.For(t.sent).Container
		}
	}
	if request.Vendor == "" && len(request.Models) == 0 {
		request.Vendor = vendor
	}
	return request
}

// tolerateOwnDevices lets a template that has GPUs of its own, and no request, onto GPU nodes. Unless the object is solved afresh,
// it only puts back what the stored template had, so that no pods roll.
func (t *template) tolerateOwnDevices(afresh bool) {
	if devices, _ := podspec.Requests(&t.pod.Spec); t.requested || len(devices) == 0 {
		return
	}
	if !afresh && t.stored != nil {
		tolerant := t.stored.Spec.DeepCopy()
		expand.TolerateOwnDevices(tolerant)
		if len(tolerant.Tolerations) > len(t.stored.Spec.Tolerations) {
			return
		}
	}
	expand.TolerateOwnDevices(&t.pod.Spec)
}

// restoreKueueFields puts back the labels, annotations, selectors and gates that Kueue added on admission, if a client
// has replaced the template whole, as kubectl does with a list of Ray groups. Without them KubeRay would start a second
// cluster, outside the quota.
func (t *template) restoreKueueFields() {
	const kueuePrefix = "kueue.x-k8s.io/"
	if _, recorded := t.sent.Annotations[keys.GPUChoice]; recorded || t.stored == nil || t.stored.Labels[kueuePrefix+"podset"] == "" {
		return
	}
	carry := func(to *map[string]string, from map[string]string, prefix string) {
		kept := maps.Clone(from)
		maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(key, prefix) })
		if len(kept) > 0 {
			*to = labels.Merge(kept, *to)
		}
	}
	carry(&t.pod.Labels, t.stored.Labels, kueuePrefix)
	carry(&t.pod.Annotations, t.stored.Annotations, kueuePrefix)
	carry(&t.pod.Spec.NodeSelector, t.stored.Spec.NodeSelector, keys.Prefix)
	gates := sets.New(t.pod.Spec.SchedulingGates...)
	for _, gate := range t.stored.Spec.SchedulingGates {
		if strings.HasPrefix(gate.Name, kueuePrefix) && !gates.Has(gate) {
			gates.Insert(gate)
			t.pod.Spec.SchedulingGates = append(t.pod.Spec.SchedulingGates, gate)
		}
	}
}

// writeBack copies the changes to the decoded template into the raw object, and leaves all other fields as they are.
func (t *template) writeBack() error {
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(writableOf(t.sent))
	if err != nil {
		return err
	}
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(writableOf(t.pod))
	if err != nil {
		return err
	}
	mergeMapChange(t.ancestor(0), before, after)
	return nil
}
