package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Each kind of object is boiled down to the facts that a snapshot is built from.
// An update that changes none of them, such as a heartbeat, causes no rebuild.
// A nil result means that the object does not matter.

type nodeFacts struct {
	// object has just the name and labels, for the scheduler's affinity matcher.
	object *corev1.Node
	// taints are those that last and that keep pods off.
	taints      []corev1.Taint
	inService   bool
	allocatable vram.Amounts
	// extended is the capacity of what device plugins offer, which outlasts their restarts.
	extended vram.Amounts
}

// passingTaints take a node out of service for a while. They make work wait, and do not make it an error.
var passingTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler",
	"amd-dcm", "amd-gpu-driver-upgrade", "amd-gpu-unhealthy", "skyhook.nvidia.com", "nodewright.nvidia.com",
}

func factsOfNode(node *corev1.Node) *nodeFacts {
	if node.Labels[keys.NodePool] == "" {
		return nil
	}
	facts := &nodeFacts{
		object:      &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}},
		inService:   flavors.Usable(node),
		allocatable: vram.AmountsOf(node.Status.Allocatable),
		extended:    vram.AmountsOf(node.Status.Capacity),
	}
	if metav1.HasAnnotation(node.ObjectMeta, keys.Claimable) {
		// The flavor says of which class they are.
		for _, class := range inspect.DeviceClasses() {
			facts.allocatable[inspect.QuotaName(class)] = new(flavors.Allocatable(node, inspect.QuotaName(class))).Value()
		}
	}
	maps.DeleteFunc(facts.extended, func(name corev1.ResourceName, _ int64) bool { return !strings.Contains(string(name), "/") })
	for _, taint := range node.Spec.Taints {
		switch {
		case !repels(&taint):
		case slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) }):
			facts.inService = false
		default:
			facts.taints = append(facts.taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return facts
}

func repels(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}

type podFacts struct {
	node, run string
	devices   vram.Amounts
	leaving   bool
}

func factsOfPod(pod *corev1.Pod) *podFacts {
	facts := &podFacts{node: pod.Spec.NodeName, run: pod.Labels[keys.RunID], devices: devicesOf(&pod.Spec), leaving: pod.DeletionTimestamp != nil}
	if len(facts.devices) == 0 || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	return facts
}

func devicesOf(spec *corev1.PodSpec) vram.Amounts {
	devices, _ := Requests(spec)
	return vram.AmountsOf(devices)
}

type workloadFacts struct {
	namespace, localQueue string
	// run is the KaiwoJob or KaiwoService behind the Workload. That of a single
	// pod has no labels to tell by, and is traced through its owner.
	run, owner string
	// holder is the ClusterQueue in which the Workload holds quota. It is empty while the Workload waits.
	holder   string
	holds    map[flavorResource]int64
	wants    []want
	priority int32
	created  time.Time
}

// want is a set of pods with GPUs.
type want struct {
	claim

	// needs is all that a pod requests, and host that without its GPUs.
	needs, host vram.Amounts
	pod         *corev1.PodSpec
	topology    Topology
	likeness    likeness
}

type flavorResource struct {
	flavor   string
	resource corev1.ResourceName
}

func factsOfWorkload(workload *kueue.Workload) *workloadFacts {
	admission := workload.Status.Admission
	if meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) || admission == nil && !ptr.Deref(workload.Spec.Active, true) {
		return nil
	}
	facts := &workloadFacts{namespace: workload.Namespace, localQueue: string(workload.Spec.QueueName), priority: ptr.Deref(workload.Spec.Priority, 0), created: workload.CreationTimestamp.Time}
	if owner := metav1.GetControllerOf(workload); owner != nil {
		facts.owner = owner.Name
	}
	for _, podSet := range workload.Spec.PodSets {
		facts.run = cmp.Or(facts.run, podSet.Template.Labels[keys.RunID])
		facts.wants = append(facts.wants, wantsOf(&podSet)...)
	}
	if admission == nil {
		return facts
	}
	facts.holder, facts.holds = string(admission.ClusterQueue), map[flavorResource]int64{}
	for _, assignment := range admission.PodSetAssignments {
		for name, quantity := range assignment.ResourceUsage {
			key := flavorResource{string(assignment.Flavors[name]), name}
			facts.holds[key] = vram.Sum(facts.holds[key], vram.AmountOf(name, quantity))
		}
	}
	return facts
}

func wantsOf(podSet *kueue.PodSet) []want {
	affinity := describedDevices(&podSet.Template.Spec)
	if affinity == nil {
		// A plain request does not tolerate the taint of a partitioned or shared flavor.
		for _, key := range []string{keys.NodePartitioned, keys.NodeShared} {
			affinity = append(affinity, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"false", keys.Mixed}})
		}
	}
	var topology Topology
	if request := podSet.TopologyRequest; request != nil {
		topology = Topology{Level: ptr.Deref(cmp.Or(request.Required, request.Preferred), ""), Required: request.Required != nil}
	}
	devices, host := Requests(&podSet.Template.Spec)
	var wants []want
	for name, count := range vram.AmountsOf(devices) {
		choice := kaiwo.Choice{Resource: name, Count: int32(min(count, maxDevices)), Affinity: affinity}
		needs := vram.AmountsOf(host)
		needs[name] = count
		pod := &podSet.Template.Spec
		wants = append(wants, want{newClaim(choice, podSet.Count), needs, vram.AmountsOf(host), pod, topology, likenessOf(name, needs, pod, topology)})
	}
	slices.SortFunc(wants, func(a, b want) int { return strings.Compare(a.key, b.key) })
	return wants
}

// describedDevices returns the affinity on our labels. The first term will do, since a choice is added to each.
func describedDevices(spec *corev1.PodSpec) []corev1.NodeSelectorRequirement {
	if terms := requiredTerms(spec); len(terms) > 0 {
		return onOurLabels(terms[0].MatchExpressions)
	}
	return nil
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func onOurLabels(requirements []corev1.NodeSelectorRequirement) []corev1.NodeSelectorRequirement {
	var ours []corev1.NodeSelectorRequirement
	for _, requirement := range requirements {
		if requirement.Operator == corev1.NodeSelectorOpIn && strings.HasPrefix(requirement.Key, keys.Prefix+"node.") {
			ours = append(ours, requirement)
		}
	}
	return ours
}

type flavorFacts struct {
	name string
	spec kueue.ResourceFlavorSpec
	// shape is recorded on the flavors that we generate, and nil on others.
	shape *inspect.Shape
}

func factsOfFlavor(flavor *kueue.ResourceFlavor) *flavorFacts {
	facts := &flavorFacts{name: flavor.Name, spec: flavor.Spec}
	if shape, generated := flavors.ShapeOf(flavor); generated {
		facts.shape = &shape
	}
	return facts
}

type queueFacts struct {
	name      string
	spec      kueue.ClusterQueueSpec
	generated bool
	// share is set on a team's queue whose quota follows the nodes.
	share *flavors.Share
	// inactive is Kueue's reason for admitting nothing.
	inactive string
}

func factsOfQueue(queue *kueue.ClusterQueue) *queueFacts {
	facts := &queueFacts{name: queue.Name, spec: queue.Spec, generated: flavors.Managed(queue)}
	if share, follows := flavors.ShareOf(queue); follows {
		facts.share, facts.generated = &share, false
	}
	if active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive); active != nil && active.Status == metav1.ConditionFalse {
		facts.inactive = active.Message
	}
	return facts
}

func factsOfCohort(cohort *kueue.Cohort) *kueue.CohortSpec {
	return &cohort.Spec
}

func factsOfLocalQueue(queue *kueue.LocalQueue) *kueue.LocalQueueSpec {
	return &queue.Spec
}

func factsOfPriority(class *kueue.WorkloadPriorityClass) *int32 {
	return &class.Value
}

type namespaceFacts struct {
	labels map[string]string
}

func factsOfNamespace(namespace *corev1.Namespace) *namespaceFacts {
	return &namespaceFacts{labels: namespace.Labels}
}
