package expand

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Record is what expansion notes on a pod template, as JSON in the annotation keys.GPUChoice, so that it can later keep
// or undo the choice. Stored objects carry it, so fields may be added to it but never changed.
type Record struct {
	kaiwo.Choice

	// Request is what was solved. While it stays the same, so does the choice.
	Request vram.Request `json:"request"`
	// Had lists what the choice would add but the user had already written. Remove leaves those in place.
	Had had `json:"had,omitzero"`
	// Container names the workload container if that is not the first.
	Container string `json:"container,omitempty"`
	// Protected is set if the pods are batch work in an elastic pool, which the autoscalers must leave alone.
	Protected bool `json:"protected,omitempty"`
	// Version says what Apply adds. A stored record keeps its version, so that upgrading Kaiwo rolls no pods.
	Version int `json:"version,omitempty"`
}

// currentVersion is that of new records. Version 0 tolerates the vendor's taint only as NoSchedule, and sets no GPUCountVariable.
const currentVersion = 1

// Anyone can write a record, and Apply copies its affinity into every node selector term. These bounds are above what the 256 flavors
// that a ClusterQueue can have would need.
const (
	maxRecordBytes        = 32 << 10
	maxRecordItems        = 1024
	maxRecordRequirements = 16
	maxRecordValues       = 320
)

// had lists the affinity requirements, tolerations and annotations that a template had before expansion, by their keys.
type had struct {
	Affinity    []string `json:"affinity,omitempty"`
	Tolerations []string `json:"tolerations,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Count is set if the workload container had its own GPUCountVariable.
	Count bool `json:"count,omitempty"`
}

// NewRecord returns the record of a choice, for a template that has not been expanded yet.
func NewRecord(template *corev1.PodTemplateSpec, request vram.Request, choice kaiwo.Choice) Record {
	// Leave out the replicas, because scaling must not change the template.
	choice.Replicas = 0
	record := Record{Choice: choice, Request: request, Version: currentVersion}.For(template)
	if container, err := record.container(&template.Spec); err == nil {
		record.Had.Count = slices.ContainsFunc(container.Env, isCount)
	}
	for _, requirement := range slices.Concat(choice.Affinity, slices.Concat(record.alternatives()...)) {
		for _, term := range podspec.RequiredTerms(&template.Spec) {
			if hasRequirement(term.MatchExpressions, requirement) {
				record.Had.Affinity = append(record.Had.Affinity, requirement.Key)
				break
			}
		}
	}
	for _, toleration := range record.tolerations() {
		if hasToleration(template.Spec.Tolerations, toleration) {
			record.Had.Tolerations = append(record.Had.Tolerations, toleration.Key)
		}
	}
	return record
}

// ForBatch returns the record for a template whose pods would lose their work if they were evicted.
func (r Record) ForBatch(template *corev1.PodTemplateSpec) Record {
	if r.Protected = vram.IsElastic(&r.Choice); r.Protected {
		r.Had.Annotations = ownProtection(template)
	}
	return r
}

// RecordOf reads the record on a template, and reports whether there is one. The template may be nil. A record that is
// damaged or over a limit counts as none.
func RecordOf(template *corev1.PodTemplateSpec) (Record, bool) {
	if template == nil {
		return Record{}, false
	}
	text, found := template.Annotations[keys.GPUChoice]
	var record Record
	if !found || len(text) > maxRecordBytes || strings.Count(text, ",") > maxRecordItems {
		return Record{}, false
	}
	if len(limits.CheckJSON([]byte(text), &record, nil)) > 0 || json.Unmarshal([]byte(text), &record) != nil || !record.plausible() {
		return Record{}, false
	}
	return record, true
}

// plausible says whether Kaiwo could have written the record.
func (r Record) plausible() bool {
	values := 0
	for _, requirement := range r.Affinity {
		values += len(requirement.Values)
		if slices.ContainsFunc(requirement.Values, tooLongForALabel) {
			return false
		}
	}
	return r.Count >= 1 && isGPU(r.Resource) && r.DeviceClass == inspect.ClassOf(r.Resource) &&
		len(r.Affinity) <= maxRecordRequirements && values <= maxRecordValues && !tooLongForALabel(r.Request.Tuning)
}

func tooLongForALabel(value string) bool {
	return len(value) > validation.LabelValueMaxLength
}

// Answers says whether the record was made for this request.
func (r Record) Answers(request vram.Request) bool {
	// Older releases recorded no products, and an upgrade must not roll their pods.
	if len(r.Request.Products) == 0 {
		request.Products = nil
	}
	return equality.Semantic.DeepEqual(r.Request, request)
}

// For returns the record for a template whose containers may have been added to or renamed since the record was made.
func (r Record) For(template *corev1.PodTemplateSpec) Record {
	if _, err := Container(&template.Spec, r.Container); r.Version < currentVersion || r.Container != "" && err == nil {
		return r
	}
	r.Container = ""
	if container, err := WorkloadContainer(template, r.Request.Container); err == nil && container != &template.Spec.Containers[0] {
		r.Container = container.Name
	}
	return r
}

// container returns the container that the record gives the devices to.
func (r Record) container(spec *corev1.PodSpec) (*corev1.Container, error) {
	return Container(spec, cmp.Or(r.Container, r.Request.Container))
}

// setsCount says whether the workload container's GPUCountVariable is ours to set and to remove.
func (r Record) setsCount() bool {
	return r.Version >= currentVersion && !r.Had.Count
}

func (r Record) encode() string {
	text, _ := json.Marshal(r)
	return string(text)
}

// tolerations returns the tolerations that a pod needs to reach the chosen devices.
func (r Record) tolerations() []corev1.Toleration {
	namesFlavor := slices.ContainsFunc(r.Affinity, func(requirement corev1.NodeSelectorRequirement) bool {
		return requirement.Key == keys.NodePool && requirement.Operator == corev1.NodeSelectorOpIn
	})
	if r.Version < currentVersion {
		return podspec.Tolerations(r.Vendor, r.Kind, namesFlavor)
	}
	if r.Request.AllowPartitions {
		// Its affinity may admit partitions, although whole GPUs won.
		return podspec.TolerationsOfAnyEffect(r.Vendor, kaiwo.Partitioned, namesFlavor)
	}
	return podspec.TolerationsOfAnyEffect(r.Vendor, r.Kind, namesFlavor)
}

// alternatives returns the sets of node requirements for the request's tuning, of which a node must meet one. It is
// empty without a tuning.
func (r Record) alternatives() [][]corev1.NodeSelectorRequirement {
	return inspect.Tuning(r.Request.Tuning).Alternatives()
}
