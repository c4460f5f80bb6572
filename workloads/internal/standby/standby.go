// Package standby builds and reads standbys. It is pure, with no client, clock or I/O.
//
// A standby is a Kueue Workload without a job, with which a KaiwoJob or KaiwoService waits for another choice of GPUs than its child's.
// If it gets quota first, the child is replaced by one that names it as its prebuilt Workload. It has no pods, so nothing runs twice.
package standby

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// Standby is a standby Workload with what it was made from.
type Standby struct {
	*kueue.Workload

	// Solution renders the child whose pods the Workload describes.
	Solution inventory.Solution
}

// record is the value of the annotation keys.StandbyChoices.
type record struct {
	SpecHash  string             `json:"specHash"`
	Choices   []*kaiwo.Choice    `json:"choices"`
	OthersGet []vram.WithoutGPUs `json:"othersGet"`
}

// Of reads a Workload as a standby of a parent. It is not one if it was made for another run, or before an edit.
func Of(p *parent.Parent, workload *kueue.Workload) (standby Standby, valid bool) {
	var r record
	text := []byte(workload.Annotations[keys.StandbyChoices])
	if workload.Labels[keys.Standby] != p.RunID() || len(limits.CheckJSON(text, &r, nil)) > 0 || json.Unmarshal(text, &r) != nil ||
		r.SpecHash != p.SpecHash() || len(r.Choices) == 0 || r.Choices[0] == nil {
		return Standby{}, false
	}
	solution := inventory.Solution{Result: vram.Result{Choice: r.Choices[0]}, Choices: r.Choices, OthersGet: r.OthersGet}
	return Standby{workload, solution}, true
}

// infix is in the name of every standby.
const infix = "-standby-"

// Named returns the standby that a child's labels name as its prebuilt Workload. It is empty if they name none, or a user's own.
func Named(labels map[string]string) string {
	if name := labels[keys.KueuePrebuiltWorkload]; strings.Contains(name, infix) {
		return name
	}
	return ""
}

// Name is that of the standby for a choice, beside a child's own Workload. It is short enough to be a label's value.
func Name(p *parent.Parent, own *kueue.Workload, choice *kaiwo.Choice) string {
	const maxPrefix = 40
	prefix := strings.TrimRight(p.GetName()[:min(len(p.GetName()), maxPrefix)], ".-")
	return prefix + infix + parent.Hash(own.UID, own.Spec.Priority, choice.Resource, choice.Count, choice.Affinity)[:10]
}

// New returns the standby for a solution. It takes the child's own Workload, whole, and the child that the solution gives, as the API
// server would store it. Kueue ends a prebuilt Workload whose containers differ in anything from those that it derives from its job.
func New(p *parent.Parent, own *kueue.Workload, solution inventory.Solution, stored child.Child) *kueue.Workload {
	choices, _ := json.Marshal(record{p.SpecHash(), solution.Choices, solution.OthersGet}) // API types always encode.
	// The child will be its controller. Until then this reference has it deleted with the parent.
	owner := p.OwnerReference()
	owner.Controller, owner.BlockOwnerDeletion = nil, nil
	workload := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.GetNamespace(), Name: Name(p, own, solution.Choice), OwnerReferences: []metav1.OwnerReference{owner},
			Labels:      map[string]string{keys.Standby: p.RunID(), keys.Name: p.GetName(), keys.Type: string(p.Type)},
			Annotations: map[string]string{keys.StandbyChoices: string(choices)},
		},
		Spec: *own.Spec.DeepCopy(),
	}
	workload.Spec.QueueName = kueue.LocalQueueName(stored.Object().GetLabels()[keys.KueueQueue])
	for _, set := range stored.PodSets() {
		if i := slices.IndexFunc(workload.Spec.PodSets, func(s kueue.PodSet) bool { return string(s.Name) == set.Name }); i >= 0 {
			template := &workload.Spec.PodSets[i].Template
			template.Annotations, template.Spec = set.Template.Annotations, asKueueSees(set, template.Spec.Containers)
		}
	}
	return workload
}

// asKueueSees returns a pod as Kueue puts it in a Workload, given the containers that it has put in the child's own.
func asKueueSees(set child.PodSet, own []corev1.Container) corev1.PodSpec {
	pod := *set.Template.Spec.DeepCopy()
	for _, container := range podspec.Containers(&pod) {
		container.Env = withoutRepeats(container.Env)
	}
	if set.Role == child.Head && len(own) >= len(pod.Containers) {
		// Kueue charges a Ray head for what KubeRay adds to it, as more resources or as one more container.
		for i := range pod.Containers {
			pod.Containers[i].Resources = own[i].Resources
		}
		pod.Containers = append(pod.Containers, own[len(pod.Containers):]...)
	}
	return pod
}

// withoutRepeats keeps the last value of each variable, in the place of its first.
func withoutRepeats(env []corev1.EnvVar) []corev1.EnvVar {
	var kept []corev1.EnvVar
	places := map[string]int{}
	for _, variable := range env {
		if at, repeated := places[variable.Name]; repeated {
			kept[at] = variable
		} else {
			places[variable.Name], kept = len(kept), append(kept, variable)
		}
	}
	return kept
}

// Release takes from a standby what made it one, once a child has adopted it. It then lives and dies with that child.
func Release(workload *kueue.Workload) {
	run := workload.Labels[keys.Standby]
	isParent := func(owner metav1.OwnerReference) bool { return string(owner.UID) == run }
	workload.OwnerReferences = slices.DeleteFunc(workload.OwnerReferences, isParent)
	delete(workload.Labels, keys.Standby)
	delete(workload.Annotations, keys.StandbyChoices)
}

// Compare orders choices by waste and then by the number of devices, the better first.
func Compare(a, b *kaiwo.Choice) int {
	waste := func(choice *kaiwo.Choice) int64 {
		quantity, _ := limits.ParseQuantity(choice.Waste) // It is empty, and so zero, unless the request has totalVram.
		return quantity.Value()
	}
	return cmp.Or(cmp.Compare(waste(a), waste(b)), cmp.Compare(a.Count, b.Count))
}
