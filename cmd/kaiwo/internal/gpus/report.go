// Package gpus builds the report of `kaiwo gpus`: the pools with their free and total devices, and the nodes that cannot be read.
package gpus

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Report lists a cluster's nodes by name, and its flavors by the size of their devices.
type Report struct {
	Nodes   []node   `json:"nodes"`
	Flavors []flavor `json:"flavors"`
	// PoolProblems says what is wrong with ElasticPools.
	PoolProblems []string `json:"poolProblems,omitempty"`
}

type node struct {
	Name    string        `json:"name"`
	Flavor  string        `json:"flavor"`
	Problem string        `json:"problem"`
	Devices []nodeDevices `json:"devices"`
	// Note names the signs of GPUs on a node that counts as a CPU node.
	Note string `json:"note,omitempty"`
}

type device struct {
	Vendor     kaiwo.Vendor        `json:"vendor"`
	Model      string              `json:"model"`
	Resource   corev1.ResourceName `json:"resource"`
	Kind       kaiwo.DeviceKind    `json:"kind"`
	VRAMPerGPU string              `json:"vramPerGpu"`
}

type nodeDevices struct {
	device

	Allocatable int64 `json:"allocatable"`
}

type flavor struct {
	Name  string `json:"name"`
	Nodes int64  `json:"nodes"`
	// MaxNodes is set for an ElasticPool.
	MaxNodes int64 `json:"maxNodes,omitempty"`
	// Quota is that of the default queue, or of the queue of the DRA or the elastic flavors.
	Quota corev1.ResourceList `json:"quota"`
	Pools []pool              `json:"pools"`
}

type pool struct {
	device

	Free   int64 `json:"free"`
	Usable int64 `json:"usable"`
	Total  int64 `json:"total"`
	// Tainted devices would be free, but their nodes have a taint, such as Taint.
	Tainted int64  `json:"tainted,omitempty"`
	Taint   string `json:"taint,omitempty"`
}

// New builds the report for a cluster.
func New(state *cluster.State) Report {
	stock := state.Snapshot().Stock()
	return Report{Nodes: nodesOf(state, stock), Flavors: flavorsOf(state, stock), PoolProblems: state.PoolProblems()}
}

func nodesOf(state *cluster.State, stock []inventory.PoolStatus) []node {
	shapes := map[string]inspect.Shape{}
	for i := range state.Flavors {
		shapes[state.Flavors[i].Name], _ = flavors.ShapeOf(&state.Flavors[i])
	}
	for _, pool := range stock {
		if pool.MaxNodes > 0 && pool.PerNode > 0 {
			shapes[pool.Flavor] = inspect.Shape{Devices: []inspect.Devices{{Device: pool.Device}}}
		}
	}
	nodes := []node{}
	for _, n := range state.Nodes {
		entry := node{Name: n.Name, Flavor: n.Labels[keys.NodePool], Problem: state.Problems[n.Name], Devices: []nodeDevices{}}
		entry.Note = state.NoteOn(&n)
		for _, devices := range shapes[entry.Flavor].Devices {
			allocatable := vram.AmountOf(devices.Resource, flavors.Allocatable(&n, devices.Resource))
			entry.Devices = append(entry.Devices, nodeDevices{deviceOf(devices.Device), allocatable})
		}
		nodes = append(nodes, entry)
	}
	slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func flavorsOf(state *cluster.State, pools []inventory.PoolStatus) []flavor {
	all := []flavor{}
	for _, stock := range pools {
		i := slices.IndexFunc(all, func(f flavor) bool { return f.Name == stock.Flavor })
		if i < 0 {
			i = len(all)
			quota := quotaOf(state.OwnQueueOf(stock), stock.Flavor)
			all = append(all, flavor{Name: stock.Flavor, Nodes: stock.Nodes, MaxNodes: stock.MaxNodes, Quota: quota, Pools: []pool{}})
		}
		if stock.Device.Resource != "" {
			all[i].Pools = append(all[i].Pools, pool{
				deviceOf(stock.Device), stock.Free, stock.Usable, stock.Total, stock.Tainted, stock.Taint,
			})
		}
	}
	return all
}

func quotaOf(queue *kueue.ClusterQueue, flavor string) corev1.ResourceList {
	quota := corev1.ResourceList{}
	if queue == nil {
		return quota
	}
	for _, group := range queue.Spec.ResourceGroups {
		for _, entry := range group.Flavors {
			if string(entry.Name) == flavor {
				for _, resource := range entry.Resources {
					quota[resource.Name] = resource.NominalQuota
				}
			}
		}
	}
	return quota
}

func deviceOf(d vram.Device) device {
	size := keys.Unknown
	if d.GiB > 0 {
		size = strconv.FormatInt(d.GiB, 10) + "Gi"
	}
	return device{Vendor: d.Vendor, Model: d.Model, Resource: d.Resource, Kind: d.Kind, VRAMPerGPU: size}
}
