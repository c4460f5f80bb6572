package solve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Why a pod would be refused, wherever it was to run.
const (
	RuntimeClassNotFound vram.Reason = "RuntimeClassNotFound"
	OutsideLimitRange    vram.Reason = "OutsideLimitRange"
	OverResourceQuota    vram.Reason = "OverResourceQuota"
	ZeroRequests         vram.Reason = "ZeroRequests"
)

// underRules returns a demand and its target with what the namespace's LimitRanges and the pod's RuntimeClass add to them, and with
// bounds on the defaults. The refusal says why the pod could not be created.
func (c Cluster) underRules(demand vram.Demand, target Target) (vram.Demand, Target, *vram.Refusal) {
	rules, pod := c.Rules.Of(target.Namespace), target.Pod
	completed := rules.WithResources(pod)
	if completed != pod {
		_, own := podspec.Requests(pod)
		_, all := podspec.Requests(completed)
		host := vram.Amounts{}
		maps.Copy(host, demand.Host)
		for name, amount := range vram.AmountsOf(all) {
			// The pod never takes less than it states, although Kueue may put a default request in the place of a limit.
			host[name] = vram.Sum(host[name], max(0, amount-vram.AmountOf(name, own[name])))
		}
		demand.Host = host
	}
	if len(demand.Unstated) > 0 && len(rules.Limits)+len(rules.Quotas) > 0 {
		demand.DefaultBounds = map[corev1.ResourceName]vram.Bounds{}
		for _, name := range demand.Unstated {
			least, most := rules.Bounds(name, demand.Host[name], int64(demand.Replicas)+target.OtherPods)
			demand.DefaultBounds[name] = vram.Bounds{Least: least, Most: most}
		}
	}
	target.Pod = rules.WithScheduling(pod)

	switch violation := rules.Violation(completed); {
	case pod.RuntimeClassName != nil && rules.RuntimeClassOf(pod) == nil && !c.Records.RuntimeClassesUnknown:
		return demand, target, refusalf(RuntimeClassNotFound,
			"There is no RuntimeClass %s; the cluster has %s.", *pod.RuntimeClassName, someNames(c.Records.RuntimeClasses))
	case pod.PriorityClassName != "" && c.Records.PodPriorities[pod.PriorityClassName] == nil && !c.Records.PodPrioritiesUnknown:
		return demand, target, refusalf(PriorityClassNotFound,
			"There is no PriorityClass %s; the cluster has %s.", pod.PriorityClassName, someNames(c.Records.PodPriorities))
	case violation != "":
		return demand, target, &vram.Refusal{Reason: OutsideLimitRange, Message: violation}
	case !demand.Request.WantsGPUs() && len(demand.Unstated) == 0 && c.WouldStopQueue(target.Namespace, target.ClusterQueue, pod):
		return demand, target, refusalf(ZeroRequests,
			"Every request of a pod is zero or too large to count, so Kueue cannot place it. Request some CPU or memory, such as cpu: 10m.")
	}
	return demand, target, nil
}

// WouldStopQueue says whether Kueue would try a pod for ever, and nothing behind it. It does so in a flavor with a topology if the pod
// has requests, and all are zero or overflow its arithmetic. A queue that does not exist yet may get such a flavor.
func (c Cluster) WouldStopQueue(namespace, clusterQueue string, pod *corev1.PodSpec) bool {
	queue := c.Model.ByName[clusterQueue]
	if clusterQueue == "" || queue != nil && len(queue.Flavors) > 0 && !slices.ContainsFunc(queue.Flavors, hasTopology) {
		return false
	}
	pod = c.Rules.Of(namespace).WithResources(pod)
	devices, all := podspec.Requests(pod)
	maps.Copy(all, devices)
	for _, amount := range vram.AmountsOf(all) {
		if amount < vram.Unlimited {
			return false
		}
	}
	// The sums leave out a request for zero GPUs, which Kueue takes for a request all the same.
	return len(all) > 0 || slices.ContainsFunc(podspec.Containers(pod), statesResources)
}

// WouldGetNoFlavor says whether Kueue would never admit a pod because it has no requests at all, and each flavor has a topology.
func (c Cluster) WouldGetNoFlavor(namespace, clusterQueue string, pod *corev1.PodSpec) bool {
	queue := c.Model.ByName[clusterQueue]
	if queue == nil || slices.ContainsFunc(queue.Flavors, func(flavor *queueing.Flavor) bool { return !hasTopology(flavor) }) {
		return false
	}
	pod = c.Rules.Of(namespace).WithResources(pod)
	devices, others := podspec.Requests(pod)
	return len(devices)+len(others)+len(pod.ResourceClaims) == 0 && !slices.ContainsFunc(podspec.Containers(pod), statesResources)
}

func hasTopology(flavor *queueing.Flavor) bool {
	return flavor.Spec.TopologyName != nil
}

func statesResources(container *corev1.Container) bool {
	return len(container.Resources.Requests)+len(container.Resources.Limits) > 0
}

// overQuota refuses a demand whose pods the namespace's ResourceQuotas could never hold, even with nothing else running.
// Its choice is nil if it wants no GPUs.
func (c Cluster) overQuota(demand vram.Demand, choice *kaiwo.Choice, namespace string) *vram.Refusal {
	rules := c.Rules.Of(namespace)
	if len(rules.Quotas) == 0 {
		return nil
	}
	each, pods := vram.Amounts{}, int64(cmp.Or(demand.MinReplicas, demand.Replicas))
	maps.Copy(each, demand.Host)
	if choice != nil {
		each[choice.Resource] = int64(choice.Count)
	}
	if !demand.Gang {
		pods = min(pods, 1)
	}
	if why := rules.OverQuota(each, pods); why != "" {
		return &vram.Refusal{Reason: OverResourceQuota, Message: why}
	}
	return nil
}

// blameRuntimeClass adds to a refusal the pod's RuntimeClass, if what that adds may be the cause.
func (c Cluster) blameRuntimeClass(refusal *vram.Refusal, target Target) *vram.Refusal {
	class := c.Rules.Of(target.Namespace).RuntimeClassOf(target.Pod)
	var added string
	switch {
	case refusal == nil || class == nil:
		return refusal
	case refusal.Reason == vram.NodesExcluded && class.Scheduling != nil && len(class.Scheduling.NodeSelector) > 0:
		added = fmt.Sprint("nodeSelector ", class.Scheduling.NodeSelector)
	case refusal.Reason == vram.NodeTooSmall && class.Overhead != nil:
		added = "overhead"
	default:
		return refusal
	}
	return refusalf(refusal.Reason, "%s That includes the %s of RuntimeClass %s.", refusal.Message, added, class.Name)
}
