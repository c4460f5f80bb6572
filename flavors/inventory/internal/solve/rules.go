package solve

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Why a pod would be refused, wherever it was to run.
const (
	RuntimeClassNotFound vram.Reason = "RuntimeClassNotFound"
	OutsideLimitRange    vram.Reason = "OutsideLimitRange"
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
	}
	return demand, target, nil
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
