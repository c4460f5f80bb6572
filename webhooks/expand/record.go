package expand

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Record is the value of the choice annotation. Stored objects carry it, so
// fields may be added to it but never changed.
type Record struct {
	kaiwo.Choice

	// Request is what was solved. While it stays the same, so does the choice.
	Request vram.Request `json:"request"`
	// Had is what the template had by itself of what the choice adds. It stays when the rest is taken out.
	Had had `json:"had,omitzero"`
}

// had names affinity requirements and tolerations by key.
type had struct {
	Affinity    []string `json:"affinity,omitempty"`
	Tolerations []string `json:"tolerations,omitempty"`
}

// NewRecord notes a choice for a template that has not been expanded.
func NewRecord(template *corev1.PodTemplateSpec, request vram.Request, choice kaiwo.Choice) Record {
	// Scaling must not change the template.
	choice.Replicas = 0
	record := Record{Choice: choice, Request: request}
	for _, requirement := range slices.Concat(choice.Affinity, slices.Concat(record.alternatives()...)) {
		for _, term := range terms(&template.Spec) {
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

// RecordOf reads the record of a template, which may be nil. One that cannot be read counts as none.
func RecordOf(template *corev1.PodTemplateSpec) (Record, bool) {
	if template == nil {
		return Record{}, false
	}
	text, found := template.Annotations[keys.GPUChoice]
	var record Record
	if !found || json.Unmarshal([]byte(text), &record) != nil || record.Count < 1 || !isGPU(record.Resource) || record.DeviceClass != inspect.ClassOf(record.Resource) {
		return Record{}, false
	}
	return record, true
}

// Answers says whether the record was made for this request.
func (r Record) Answers(request vram.Request) bool {
	return equal(r.Request, request)
}

func (r Record) encode() string {
	text, _ := json.Marshal(r)
	return string(text)
}

func (r Record) tolerations() []corev1.Toleration {
	namesFlavor := slices.ContainsFunc(r.Affinity, func(requirement corev1.NodeSelectorRequirement) bool {
		return requirement.Key == keys.NodePool && requirement.Operator == corev1.NodeSelectorOpIn
	})
	return flavors.Tolerations(r.Vendor, r.Kind, namesFlavor)
}

// alternatives are requirements of which a node must meet one set.
func (r Record) alternatives() [][]corev1.NodeSelectorRequirement {
	return inspect.Tuning(r.Request.Tuning).Alternatives()
}
