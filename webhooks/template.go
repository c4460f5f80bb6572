package webhooks

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// template is a site while it is being expanded.
type template struct {
	site

	// sent stays as it came, and pod is changed. On an update, stored is the site as it was, if it was there.
	sent, pod, stored *corev1.PodTemplateSpec
	request           vram.Request
	requested         bool
}

func readTemplate(s site, storedSites []site, catalogue vram.Catalogue) (t *template, err error) {
	t = &template{site: s}
	where, err := t.readRequest(catalogue)
	if err != nil {
		return nil, err
	}
	if t.sent, err = s.decode(); err != nil {
		return nil, err
	}
	t.pod = t.sent.DeepCopy()
	if _, err := expand.Container(&t.pod.Spec, t.request.Container); t.requested && err != nil {
		return nil, field.Invalid(where.Child("container"), t.request.Container, err.Error())
	}
	if i := slices.IndexFunc(storedSites, func(stored site) bool { return stored.id == s.id }); i >= 0 {
		t.stored, err = storedSites[i].decode()
	}
	return t, err
}

// readRequest reads the innermost annotation, and says where that is.
func (t *template) readRequest(catalogue vram.Catalogue) (*field.Path, error) {
	holders := t.way
	if t.ray == rayHead {
		holders = holders[len(holders)-1:]
	}
	for _, holder := range slices.Backward(holders) {
		value, found, _ := unstructured.NestedFieldNoCopy(holder.mapping, "metadata", "annotations", keys.GPUResources)
		if !found {
			continue
		}
		where := annotationAt(holder.at)
		text, isText := value.(string)
		if !isText {
			return nil, field.TypeInvalid(where, value, `must be a string; put the request in quotes, as in '{"count": 2}'`)
		}
		request, errs := vram.ParseAnnotation(text, catalogue, where)
		t.request, t.requested = request, true
		return where, errs.ToAggregate()
	}
	return nil, nil
}

func annotationAt(holder *field.Path) *field.Path {
	return holder.Child("metadata", "annotations").Key(keys.GPUResources)
}

// keepOrClear applies the choice that an update keeps, so that nothing rolls while the
// request is unchanged. Without one it takes out whatever an earlier choice added.
func (t *template) keepOrClear(updating bool) (kept bool, err error) {
	var standing expand.Record
	// The record that was sent comes second: it is the one that `kubectl rollout undo` brings back.
	for _, source := range []*corev1.PodTemplateSpec{t.stored, t.sent} {
		if record, found := expand.RecordOf(source); updating && !kept && found && record.Answers(t.request) {
			standing, kept = record, true
		}
	}
	if sent, found := expand.RecordOf(t.sent); found {
		if !kept || !sent.Answers(t.request) || !vram.SameDevices(sent.Choice, standing.Choice) {
			expand.Remove(t.pod, sent)
		}
	} else if stored, found := expand.RecordOf(t.stored); found && !kept && expand.Binds(t.pod, stored) {
		expand.Remove(t.pod, stored)
	}
	if kept {
		t.keepAdmission()
		return true, expand.Apply(t.pod, standing)
	}
	delete(t.pod.Annotations, keys.GPUChoice)
	return false, nil
}

// keepAdmission puts back what Kueue added when it admitted the template, if a client has replaced it
// whole, as kubectl does with a list of Ray groups. KubeRay would start a second cluster, outside the quota.
func (t *template) keepAdmission() {
	const kueues = "kueue.x-k8s.io/"
	if _, recorded := t.sent.Annotations[keys.GPUChoice]; recorded || t.stored == nil || t.stored.Labels[kueues+"podset"] == "" {
		return
	}
	carry := func(to *map[string]string, from map[string]string, prefix string) {
		for key, value := range from {
			if _, sent := (*to)[key]; !sent && strings.HasPrefix(key, prefix) {
				*to = labels.Merge(*to, labels.Set{key: value})
			}
		}
	}
	carry(&t.pod.Labels, t.stored.Labels, kueues)
	carry(&t.pod.Annotations, t.stored.Annotations, kueues)
	carry(&t.pod.Spec.NodeSelector, t.stored.Spec.NodeSelector, keys.Prefix)
	for _, gate := range t.stored.Spec.SchedulingGates {
		if strings.HasPrefix(gate.Name, kueues) && !slices.Contains(t.pod.Spec.SchedulingGates, gate) {
			t.pod.Spec.SchedulingGates = append(t.pod.Spec.SchedulingGates, gate)
		}
	}
}

func (t *template) writeBack() error {
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(writableOf(t.sent))
	if err != nil {
		return err
	}
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(writableOf(t.pod))
	if err != nil {
		return err
	}
	carryOverMap(t.ancestor(0), before, after)
	return nil
}

// tellRay sets how many GPUs a Ray node has where KubeRay would get it wrong, and keeps a user's own value.
func (t *template) tellRay() error {
	const params = "rayStartParams"
	valueFor := func(pod *corev1.PodTemplateSpec) string {
		if record, found := expand.RecordOf(pod); found {
			return expand.RayGPUsFor(record.Choice)
		}
		return ""
	}
	group, wanted := t.ancestor(1), valueFor(t.pod)
	if devices, _ := inventory.Requests(&t.pod.Spec); t.ray == rayHead && len(devices) == 0 {
		// Or on a GPU node it would take the host's GPUs for its own.
		wanted = "0"
	}
	if group[params] == nil {
		// Kueue's webhook would write null here, which KubeRay's schema refuses.
		group[params] = map[string]any{}
	}
	given, found, _ := unstructured.NestedFieldNoCopy(group, params, expand.RayGPUs)
	if text, _ := given.(string); found && (text == "" || text != valueFor(t.sent)) {
		return nil
	}
	if wanted == "" {
		unstructured.RemoveNestedField(group, params, expand.RayGPUs)
		return nil
	}
	return unstructured.SetNestedField(group, wanted, params, expand.RayGPUs)
}
