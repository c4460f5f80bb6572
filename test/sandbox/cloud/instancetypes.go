package cloud

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// InstanceType names a kind of machine. It is the value of the label node.kubernetes.io/instance-type.
type InstanceType string

// The instance types are named for their GPUs and how many they have.
const (
	CPU    InstanceType = "cpu"
	A100   InstanceType = "a100-8"
	H100   InstanceType = "h100-8"
	L40S   InstanceType = "l40s-4"
	MI300X InstanceType = "mi300x-8"
	// SoldOut has no offering, so a pool of it never gets a node.
	SoldOut InstanceType = "mi325x-8"
)

var machines = map[InstanceType]fleet.Builder{
	CPU:     fleet.CPU(""),
	A100:    fleet.NVIDIA("", "NVIDIA-A100-SXM4-40GB", 40960, 8).Label("nvidia.com/mig.capable", "true"),
	H100:    fleet.H100(""),
	L40S:    fleet.NVIDIA("", "NVIDIA-L40S", 46068, 4),
	MI300X:  fleet.MI300X(""),
	SoldOut: fleet.MI325X(""),
}

// CapacityType is how a machine is bought. It is the value of CapacityTypeLabel.
type CapacityType string

// Every instance type but SoldOut is offered in both ways.
const (
	OnDemand CapacityType = "on-demand"
	Spot     CapacityType = "spot"
)

// instanceTypesJSON lists the instance types as Karpenter's provider reads them. It leaves out the vendors' labels, which
// Karpenter does not know in a real cloud either.
func instanceTypesJSON() ([]byte, error) {
	type offering struct {
		Price        float64
		Requirements []corev1.NodeSelectorRequirement
	}
	type entry struct {
		Name             InstanceType        `json:"name"`
		Architecture     string              `json:"architecture"`
		OperatingSystems []corev1.OSName     `json:"operatingSystems"`
		Resources        corev1.ResourceList `json:"resources"`
		Offerings        []offering          `json:"offerings"`
	}
	offer := func(capacityType CapacityType, price float64) offering {
		return offering{Price: price, Requirements: []corev1.NodeSelectorRequirement{
			{Key: CapacityTypeLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{string(capacityType)}},
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"zone-a"}},
		}}
	}
	var entries []entry
	for name, machine := range machines {
		e := entry{
			Name: name, Architecture: "amd64", OperatingSystems: []corev1.OSName{corev1.Linux}, Resources: machine.Node().Status.Capacity,
		}
		// The provider takes every offering to be available, whatever the file says.
		if name != SoldOut {
			e.Offerings = []offering{offer(OnDemand, 3), offer(Spot, 1)}
		}
		entries = append(entries, e)
	}
	return json.Marshal(entries)
}
