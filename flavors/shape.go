package flavors

import (
	"encoding/json"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// shapeRecord is the JSON of the annotation keys.Shape, which records on a flavor what hardware its nodes have.
// Clusters store it, so fields may be added but never changed or removed.
type shapeRecord struct {
	CPU     resource.Quantity `json:"cpu"`
	Memory  resource.Quantity `json:"memory"`
	Devices []devicesRecord   `json:"devices,omitempty"`
	Labels  string            `json:"labels,omitempty"`
}

// devicesRecord is one type of device in a shapeRecord, with the number that each node has.
type devicesRecord struct {
	vram.Device
	Count int64 `json:"count"`
}

// ShapeOf returns the node hardware that is recorded on a flavor. It returns false if Kaiwo did not make the flavor from
// nodes, or if the record is damaged.
func ShapeOf(flavor *kueue.ResourceFlavor) (inspect.Shape, bool) {
	var record shapeRecord
	if !Managed(flavor) || elastic.IsOurs(flavor) || json.Unmarshal([]byte(flavor.Annotations[keys.Shape]), &record) != nil ||
		record.CPU.Sign() <= 0 || record.Memory.Sign() <= 0 {
		return inspect.Shape{}, false
	}
	shape := inspect.Shape{CPU: record.CPU, Memory: record.Memory, Labels: record.Labels}
	for _, d := range record.Devices {
		size := flavor.Spec.NodeLabels[keys.NodeVRAM]
		if min(d.PerGPU, d.Count) <= 0 || d.GiB < 0 || d.GiB == 0 && size != keys.Unknown && size != keys.Mixed {
			return inspect.Shape{}, false
		}
		shape.Devices = append(shape.Devices, inspect.Devices(d))
	}
	return shape, true
}

func encodeShape(shape inspect.Shape) string {
	record := shapeRecord{CPU: shape.CPU, Memory: shape.Memory, Labels: shape.Labels}
	for _, d := range shape.Devices {
		record.Devices = append(record.Devices, devicesRecord(d))
	}
	encoded, err := json.Marshal(record)
	utilruntime.Must(err) // Strings and numbers always encode.
	return string(encoded)
}

// matches reports whether a node's hardware belongs in a flavor: the same devices and labels, and CPU and memory within 1%.
// Firmware makes equal machines differ a little, and they must still share a flavor because a gang cannot span two.
func matches(node, flavor inspect.Shape) bool {
	return slices.Equal(node.Devices, flavor.Devices) && node.Labels == flavor.Labels &&
		withinOnePercent(node.CPU, flavor.CPU) && withinOnePercent(node.Memory, flavor.Memory)
}

func withinOnePercent(own, other resource.Quantity) bool {
	a, b := own.AsApproximateFloat64(), other.AsApproximateFloat64()
	return a == b || 100*math.Abs(a-b) <= a
}
