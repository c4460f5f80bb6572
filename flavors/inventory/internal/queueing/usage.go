package queueing

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// unknownDevice stands in where Kaiwo knows no node that could serve a Workload. Each such device counts as one GPU.
var unknownDevice = vram.Device{Model: "unknown"}

// Account is one namespace's use of one model of GPU through one ClusterQueue.
type Account struct {
	ClusterQueue, Namespace, Model string
}

// Usage is what an account holds and waits for. GPUs are physical ones, so a partition or a share is its fraction of one.
type Usage struct {
	GPUs, VRAMBytes, WaitingGPUs float64
}

// Usage sums the GPUs of all Workloads by account. Its cost grows with the cluster, so it is worked out only when asked for.
func (m *Model) Usage() map[Account]Usage {
	t := tally{Model: m, accounts: map[Account]Usage{}, nodes: m.nodesOfGPUPods(), tried: map[waitingShape][]devices{}}
	for _, workload := range m.set.Workloads {
		if workload.Admission != nil {
			t.addAdmitted(workload)
		}
	}
	for _, pending := range m.Pending {
		if pending.LastAttempt != records.Refused && !m.standbyAdmitted(pending) {
			t.addWaiting(pending)
		}
	}
	return t.accounts
}

// standbyAdmitted says whether a job's wait is over although its own Workload is still pending.
func (m *Model) standbyAdmitted(pending *Pending) bool {
	return pending.hasAlternatives &&
		slices.ContainsFunc(m.runs[pending.Run], func(w *records.Workload) bool { return w.Standby && w.Admission != nil })
}

// gpuPods are the pods that request one resource in one Workload, which is given as namespace/name.
type gpuPods struct {
	workload string
	resource corev1.ResourceName
}

// nodesOfGPUPods lists the nodes on which the pods of each Workload hold GPUs.
func (m *Model) nodesOfGPUPods() map[gpuPods][]string {
	nodes := map[gpuPods][]string{}
	for _, pod := range m.set.Pods {
		if workload := m.set.Workloads[pod.Workload]; workload != nil {
			for resource := range pod.Requests {
				if _, isGPU := choiceOf(workload, resource); isGPU {
					key := gpuPods{pod.Workload, resource}
					nodes[key] = append(nodes[key], pod.Node)
				}
			}
		}
	}
	return nodes
}

// choiceOf returns what a Workload's pods ask of the devices of a resource. It finds nothing if those are not GPUs.
func choiceOf(workload *records.Workload, resource corev1.ResourceName) (choice kaiwo.Choice, found bool) {
	for i := range workload.PodSets {
		for _, choice := range workload.PodSets[i].Choices {
			if choice.Resource == resource {
				return choice, true
			}
		}
	}
	return kaiwo.Choice{}, false
}

// tally adds Workloads up.
type tally struct {
	*Model

	accounts map[Account]Usage
	nodes    map[gpuPods][]string
	// tried keeps what alike Workloads wait for, since a backlog has thousands of few shapes.
	tried map[waitingShape][]devices
}

type waitingShape struct {
	queue *Queue
	shape unique.Handle[string]
}

// devices are a number of devices of one type.
type devices struct {
	vram.Device

	count int64
}

func (d devices) gpus() float64 {
	return float64(d.count) / float64(max(d.PerGPU, 1))
}

func (t tally) addAdmitted(workload *records.Workload) {
	for key, count := range workload.Admission.Quota {
		device, found := t.deviceHeld(workload, key)
		if !found || count == 0 {
			continue
		}
		account := Account{workload.Admission.ClusterQueue, workload.Namespace, device.Model}
		usage, gpus := t.accounts[account], devices{device, count}.gpus()
		if workload.Admission.AwaitsChecks {
			usage.WaitingGPUs += gpus
		} else {
			usage.GPUs += gpus
			usage.VRAMBytes += float64(count) * float64(device.GiB) * (1 << 30)
		}
		t.accounts[account] = usage
	}
}

// deviceHeld finds the type of device behind some of a Workload's quota. Where the flavor and the pods' nodes leave several, it is the
// smallest that the pods allow. status.gpuSeconds is counted by the same rule, so that the two agree.
func (t tally) deviceHeld(workload *records.Workload, quota records.FlavorResource) (device vram.Device, found bool) {
	choice, isGPU := choiceOf(workload, quota.Resource)
	if !isGPU {
		return vram.Device{}, false
	}
	nodes := t.nodes[gpuPods{workload.Namespace + "/" + workload.Name, quota.Resource}]
	offered := slices.DeleteFunc(t.cluster.PoolsIn(quota.Flavor, nodes), func(pool vram.Pool) bool {
		return pool.Device.Resource != quota.Resource
	})
	if len(offered) == 0 {
		// An admin's flavor may have nodes that Kaiwo cannot read. One of Kaiwo's own has lost its nodes, and nothing is held.
		flavor := t.cluster.Flavors[quota.Flavor]
		return unknownDevice, flavor == nil || flavor.Shape == nil
	}
	allowed := slices.IndexFunc(offered, func(pool vram.Pool) bool { return vram.Covers(choice, pool) })
	return offered[max(allowed, 0)].Device, true
}

func (t tally) addWaiting(pending *Pending) {
	key := waitingShape{pending.Queue, pending.Shape}
	wanted, known := t.tried[key]
	if !known {
		for i := range pending.PodSets {
			set := &pending.PodSets[i]
			for _, choice := range set.Choices {
				if set.Count > 0 {
					wanted = append(wanted, devices{pending.Queue.firstDevice(set, choice), int64(choice.Count) * set.Count})
				}
			}
		}
		t.tried[key] = wanted
	}
	for _, d := range wanted {
		account := Account{pending.Queue.Name, pending.Namespace, d.Model}
		usage := t.accounts[account]
		usage.WaitingGPUs += d.gpus()
		t.accounts[account] = usage
	}
}

// firstDevice returns the type of device in the first flavor that Kueue would try for a pod set.
func (q *Queue) firstDevice(set *records.PodSet, choice kaiwo.Choice) vram.Device {
	for _, flavor := range q.Flavors {
		at := slices.IndexFunc(flavor.Pools, func(pool *pools.Pool) bool { return vram.Covers(choice, pool.Pool) })
		if at >= 0 && slices.Contains(flavor.Covers, choice.Resource) && flavor.Accepts(set) {
			return flavor.Pools[at].Device
		}
	}
	return unknownDevice
}
