package expand

import (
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
}

// had lists the affinity requirements and tolerations that a template had before expansion, by their keys.
type had struct {
	Affinity    []string `json:"affinity,omitempty"`
	Tolerations []string `json:"tolerations,omitempty"`
}

// NewRecord returns the record of a choice, for a template that has not been expanded yet.
func NewRecord(template *corev1.PodTemplateSpec, request vram.Request, choice kaiwo.Choice) Record {
	// Leave out the replicas, because scaling must not change the template.
	choice.Replicas = 0
	record := Record{Choice: choice, Request: request}
	for _, requirement := range slices.Concat(choice.Affinity, slices.Concat(record.alternatives()...)) {
		for _, term := range requiredTerms(&template.Spec) {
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

func (r Record) encode() string {
	text, _ := json.Marshal(r)
	return string(text)
}

// tolerations returns the tolerations that a pod needs to reach the chosen devices.
func (r Record) tolerations() []corev1.Toleration {
	namesFlavor := slices.ContainsFunc(r.Affinity, func(requirement corev1.NodeSelectorRequirement) bool {
		return requirement.Key == keys.NodePool && requirement.Operator == corev1.NodeSelectorOpIn
	})
	return podspec.Tolerations(r.Vendor, r.Kind, namesFlavor)
}

// alternatives returns the sets of node requirements for the request's tuning, of which a node must meet one. It is
// empty without a tuning.
func (r Record) alternatives() [][]corev1.NodeSelectorRequirement {
	return inspect.Tuning(r.Request.Tuning).Alternatives()
}
