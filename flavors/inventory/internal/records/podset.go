package records

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// PodSet is the alike pods of a Workload, to which Kueue gives one flavor.
type PodSet struct {
	// Count leaves out the pods that have finished.
	Count int64
	// Requests are what one pod takes of its node, and Charges what all of them take of the quota.
	Requests, Charges vram.Amounts
	// Choices describe the GPUs that one pod asks for, with an element for each resource name.
	Choices []kaiwo.Choice

	// Pod has the resources, the node selector, the affinity and the tolerations.
	Pod      *corev1.PodSpec
	Topology Topology
	// AsksForTopology is set if the pods ask for topology-aware scheduling in any form, even without a level.
	AsksForTopology bool

	// RequestsKey is equal for pods that request the same, and PlacementKey for pods that may go to the same nodes.
	// They are worked out here once, because each snapshot compares thousands of pod sets.
	RequestsKey, PlacementKey unique.Handle[string]

	// resourcesKey is equal for pods to which a namespace's rules add the same.
	resourcesKey unique.Handle[string]
	// chargesReported is set if Charges are Kueue's own figures.
	chargesReported bool
}

// Topology asks that the pods of a gang run close together.
type Topology struct {
	// Level is a node label, such as the rack's. It is empty if the pods may run anywhere.
	Level string
	// Required is set if the pods must all run within one value of that label, and not only should.
	Required bool
}

func ofPodSet(given *kueue.PodSet, status *kueue.WorkloadStatus) PodSet {
	pod := &given.Template.Spec
	set := PodSet{Count: int64(given.Count), Requests: requestsOf(pod), Choices: choicesOf(pod), Pod: pod}
	for _, finished := range status.ReclaimablePods {
		if finished.Name == given.Name {
			set.Count = max(0, set.Count-int64(finished.Count))
		}
	}
	set.Charges = chargesOf(&set)
	// Once Kueue has tried the Workload it reports its own figures, which allow for the resources that it excludes or transforms.
	for _, reported := range status.ResourceRequests {
		if reported.Name == given.Name {
			set.Charges, set.chargesReported = vram.AmountsOf(reported.Resources), true
			delete(set.Charges, corev1.ResourcePods)
		}
	}
	if request := given.TopologyRequest; request != nil {
		set.Topology = Topology{Level: ptr.Deref(cmp.Or(request.Required, request.Preferred), ""), Required: request.Required != nil}
		set.AsksForTopology = set.Topology.Level != "" || request.Unconstrained != nil || request.PodSetSliceRequiredTopology != nil
	}
	// Protobuf is the quickest encoding that follows pointers, and it sorts maps. It cannot fail on a decoded object.
	placement, _ := (&corev1.PodSpec{NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations}).Marshal()
	set.PlacementKey = unique.Make(fmt.Sprint(set.Topology, set.AsksForTopology) + string(placement))
	resources, _ := new(podspec.OnlyResources(pod)).Marshal()
	set.RequestsKey, set.resourcesKey = keyOf(set.Requests), unique.Make(string(resources))
	return set
}

func keyOf(requests vram.Amounts) unique.Handle[string] {
	return unique.Make(fmt.Sprint(requests))
}

// chargesOf returns the quota that all pods of a set take, going by their requests.
func chargesOf(set *PodSet) vram.Amounts {
	charges := vram.Amounts{}
	for resource, amount := range set.Requests {
		if resource != corev1.ResourcePods {
			charges[resource] = Times(amount, set.Count)
		}
	}
	return charges
}

// Times multiplies an amount, stopping at vram.Unlimited.
func Times(amount, count int64) int64 {
	if count > 0 && amount > vram.Unlimited/count {
		return vram.Unlimited
	}
	return amount * count
}

// choicesOf describes the GPUs that a pod requests, with one choice for each resource name.
func choicesOf(pod *corev1.PodSpec) []kaiwo.Choice {
	var affinity []corev1.NodeSelectorRequirement
	// The first term will do, since Kaiwo adds a choice's affinity to every term.
	if terms := podspec.RequiredTerms(pod); len(terms) > 0 {
		affinity = OnOurLabels(terms[0].MatchExpressions)
	}
	if affinity == nil {
		// A plain request does not tolerate the taint of a partitioned or shared flavor.
		affinity = append(affinity, vram.In(keys.NodePartitioned, "false", keys.Mixed), vram.In(keys.NodeShared, "false", keys.Mixed))
	}
	devices, _ := podspec.Requests(pod)
	var choices []kaiwo.Choice
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		count := min(vram.AmountOf(name, devices[name]), math.MaxInt32)
		choices = append(choices, kaiwo.Choice{Resource: name, Count: int32(count), Affinity: affinity})
	}
	return choices
}

// OnOurLabels keeps the part of an affinity that describes devices by Kaiwo's node labels.
func OnOurLabels(requirements []corev1.NodeSelectorRequirement) []corev1.NodeSelectorRequirement {
	var ours []corev1.NodeSelectorRequirement
	for _, requirement := range requirements {
		if requirement.Operator == corev1.NodeSelectorOpIn && strings.HasPrefix(requirement.Key, keys.Prefix+"node.") {
			ours = append(ours, requirement)
		}
	}
	return ours
}
