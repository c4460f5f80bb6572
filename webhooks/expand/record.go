package expand

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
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
	// Version says what Apply adds. A stored record keeps its version, so that upgrading Kaiwo rolls no pods.
	Version int `json:"version,omitempty"`
}

// currentVersion is that of new records. Version 0 tolerates the vendor's taint only as NoSchedule, and sets no GPUCountVariable.
const currentVersion = 1

// had lists the affinity requirements and tolerations that a template had before expansion, by their keys.
type had struct {
	Affinity    []string `json:"affinity,omitempty"`
	Tolerations []string `json:"tolerations,omitempty"`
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
			if contains(term.MatchExpressions, requirement) {
				record.Had.Affinity = append(record.Had.Affinity, requirement.Key)
				break
			}
		}
	}
	for _, toleration := range record.tolerations() {
		if contains(template.Spec.Tolerations, toleration) {
			record.Had.Tolerations = append(record.Had.Tolerations, toleration.Key)
		}
	}
	return record
}

// RecordOf reads the record on a template, and reports whether there is one. The template may be nil. A record that is
// damaged counts as none.
func RecordOf(template *corev1.PodTemplateSpec) (Record, bool) {
	if template == nil {
		return Record{}, false
	}
	text, found := template.Annotations[keys.GPUChoice]
	var record Record
	if !found || json.Unmarshal([]byte(text), &record) != nil || record.Count < 1 || !isGPU(record.Resource) ||
		record.DeviceClass != inspect.ClassOf(record.Resource) {
		return Record{}, false
	}
	return record, true
}

// Answers says whether the record was made for this request.
func (r Record) Answers(request vram.Request) bool {
	return equal(r.Request, request)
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
	return podspec.TolerationsOfAnyEffect(r.Vendor, r.Kind, namesFlavor)
}

// alternatives returns the sets of node requirements for the request's tuning, of which a node must meet one. It is
// empty without a tuning.
func (r Record) alternatives() [][]corev1.NodeSelectorRequirement {
	return inspect.Tuning(r.Request.Tuning).Alternatives()
}
