package whatif

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Running is alike pods that allow partitions and have started. If a smaller device would have served them, it will serve their like.
type Running struct {
	// Name is that of the oldest pod's Workload, as in Waiting, and Since is when that was created.
	Name, Queue string
	Since       time.Time
	Pods        int64
	// GiB is the memory of all the devices that one pod holds.
	GiB int64
	// Takes says whether such a pod could run on one device of a place.
	Takes func(*Place, vram.Device) bool
}

// runningKey is equal for pods that hold as much, and could take the same devices.
type runningKey struct {
	queue, models  string
	device         vram.Device
	held, leastGiB int64
	placement      unique.Handle[string]
}

// running lists the pods that allow partitions, and that Kueue has admitted.
func (p *planning) running() []Running {
	groups, requests := map[runningKey]*Running{}, map[string]*vram.Request{}
	for _, pod := range p.set.Pods {
		if pod.FlexibleChoice == "" || pod.Terminating {
			continue
		}
		if _, decoded := requests[pod.FlexibleChoice]; !decoded {
			requests[pod.FlexibleChoice] = requestIn(pod.FlexibleChoice)
		}
		request, workload := requests[pod.FlexibleChoice], p.set.Workloads[pod.Workload]
		device, count := p.devicesOf(pod)
		if request == nil || count == 0 || workload == nil || workload.Admission == nil {
			continue
		}
		queue := p.queues.ByName[workload.Admission.ClusterQueue]
		at := slices.IndexFunc(workload.PodSets, func(set records.PodSet) bool { return len(set.Choices) > 0 })
		if queue == nil || at < 0 {
			continue
		}
		key := runningKey{
			queue: queue.Name, models: strings.Join(request.Models, " "), device: device, held: count * device.GiB,
			leastGiB: (max(request.TotalBytes, request.MinBytes) - 1) >> 30, placement: workload.PodSets[at].PlacementKey,
		}
		group := groups[key]
		if group == nil {
			allows := domainAmong(queue.Flavors, beforeItsChoice(workload.PodSets[at]))
			group = &Running{Name: nameOf(workload), Queue: queue.Name, Since: workload.Created, GiB: key.held}
			group.Takes = func(place *Place, other vram.Device) bool {
				if other.Vendor != device.Vendor || !request.ServedByOne(other) {
					return false
				}
				_, allowed := allows(place)
				return allowed
			}
			groups[key] = group
		}
		group.Pods++
		if cmp.Or(workload.Created.Compare(group.Since), cmp.Compare(nameOf(workload), group.Name)) < 0 {
			group.Name, group.Since = nameOf(workload), workload.Created
		}
	}
	var all []Running
	for group := range maps.Values(groups) {
		all = append(all, *group)
	}
	slices.SortFunc(all, func(a, b Running) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name)) })
	return all
}

// requestIn returns the request of a recorded choice, or nil if it cannot be read or does not allow partitions.
func requestIn(choice string) *vram.Request {
	var record struct {
		Request vram.Request `json:"request"`
	}
	if json.Unmarshal([]byte(choice), &record) != nil || !record.Request.AllowPartitions {
		return nil
	}
	return &record.Request
}

// devicesOf returns the type of device that a pod holds on its node, and how many.
func (p *planning) devicesOf(pod *records.Pod) (vram.Device, int64) {
	if flavor := p.set.FlavorOf(p.set.Nodes[pod.Node]); flavor != nil {
		for _, devices := range flavor.Shape.Devices {
			if count := pod.Requests[devices.Resource]; count > 0 {
				return devices.Device, min(count, devices.Count)
			}
		}
	}
	return vram.Device{}, 0
}

// beforeItsChoice returns a pod set without its affinity to Kaiwo's labels, which names only the devices that there were when it was
// solved.
func beforeItsChoice(set records.PodSet) *records.PodSet {
	pod := *set.Pod
	pod.Affinity, set.Pod = pod.Affinity.DeepCopy(), &pod
	terms := podspec.RequiredTerms(&pod)
	for i := range terms {
		for j, requirement := range terms[i].MatchExpressions {
			if strings.HasPrefix(requirement.Key, keys.Prefix+"node.") {
				// It cannot just go, since an empty term matches no node.
				terms[i].MatchExpressions[j] = corev1.NodeSelectorRequirement{Key: keys.NodePool, Operator: corev1.NodeSelectorOpExists}
			}
		}
	}
	return &set
}
