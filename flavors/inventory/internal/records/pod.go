package records

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Pod is a pod, or a ResourceClaim, that takes up part of a node.
type Pod struct {
	// Node is empty while the pod has none.
	Node string
	// Run is the run ID of the KaiwoJob or KaiwoService that the pod belongs to, if any.
	Run string
	// Workload is the namespace/name of the Kueue Workload that admitted the pod, if any.
	Workload string
	Requests vram.Amounts
	// FlexibleChoice is the pod's annotation keys.GPUChoice, if its request allows partitions.
	FlexibleChoice string
	// Terminating is set once the pod is being deleted.
	Terminating bool
	// Permanent is set for a DaemonSet's pod and for a static one. Waiting does not free what those take.
	Permanent bool
	// SharedDevices names the devices of a claim that other claims may hold too. Each counts once in every one of Requests.
	SharedDevices []string
}

// OfPod returns the record of a pod, or nil if it has finished, or is somebody else's and has no node.
func OfPod(pod *corev1.Pod) *Pod {
	run := pod.Labels[keys.RunID]
	if podspec.Finished(pod) || pod.Spec.NodeName == "" && run == "" {
		return nil
	}
	record := &Pod{Node: pod.Spec.NodeName, Run: run, Requests: shared(requestsOf(&pod.Spec)), Terminating: pod.DeletionTimestamp != nil}
	if choice := pod.Annotations[keys.GPUChoice]; allowsPartitions(choice) {
		record.FlexibleChoice = choice
	}
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	record.Permanent = static || owner != nil && owner.Kind == "DaemonSet"
	if name := pod.Annotations[kueue.WorkloadAnnotation]; name != "" {
		record.Workload = pod.Namespace + "/" + name
	}
	return record
}

// allowsPartitions says, without decoding it, whether a recorded choice is for a request that allows partitions.
func allowsPartitions(choice string) bool {
	const longestOfOurs = 32 << 10
	return len(choice) <= longestOfOurs && strings.Contains(choice, `"allowPartitions":true`)
}

// requestsOf returns all that one pod takes of its node, including one of the node's pod slots.
func requestsOf(spec *corev1.PodSpec) vram.Amounts {
	devices, all := podspec.Requests(spec)
	maps.Copy(all, devices)
	requests := vram.AmountsOf(all)
	requests[corev1.ResourcePods] = 1
	return requests
}

// Without returns the record of a claim without the shared devices that are counted already, and adds its others to those.
func (p *Pod) Without(counted sets.Set[string]) *Pod {
	repeated := int64(len(p.SharedDevices) + counted.Len())
	repeated -= int64(counted.Insert(p.SharedDevices...).Len())
	if repeated == 0 {
		return p
	}
	rest := *p
	rest.Requests = vram.Amounts{}
	for name, devices := range p.Requests {
		rest.Requests[name] = max(0, devices-repeated)
	}
	return &rest
}

// OfClaim returns the record of a ResourceClaim that holds GPUs, and nil for any other.
// Claims from Kaiwo's own templates are left out, because their devices are counted through their pods.
func OfClaim(claim *resourcev1.ResourceClaim) *Pod {
	allocation := claim.Status.Allocation
	if allocation == nil || allocation.NodeSelector == nil || flavors.Managed(claim) {
		return nil
	}
	record := &Pod{Requests: vram.Amounts{}}
	for _, term := range allocation.NodeSelector.NodeSelectorTerms {
		if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
			record.Node = term.MatchFields[0].Values[0]
		}
	}
	for _, result := range allocation.Devices.Results {
		if ptr.Deref(result.AdminAccess, false) {
			continue
		}
		classes := inspect.ClassesOf(result.Driver)
		if result.ShareID != nil && len(classes) > 0 {
			device := path.Join(result.Driver, result.Pool, result.Device)
			if slices.Contains(record.SharedDevices, device) {
				continue
			}
			record.SharedDevices = append(record.SharedDevices, device)
		}
		// An allocation names the driver and not the class. A node's devices are all of one class, so counting each does no harm.
		for _, class := range classes {
			record.Requests[inspect.QuotaName(class)]++
		}
	}
	if len(record.Requests) == 0 {
		return nil
	}
	return record
}
