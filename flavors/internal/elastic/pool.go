// Package elastic reads the declaration of a pool that an autoscaler grows, and compares nodes with it. It is pure, with no client,
// clock or I/O.
package elastic

import (
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// The bounds that the API sets on a pool.
const (
	maxNodes = 5000
	maxGPUs  = 1024
)

// Pool is an ElasticPool that has been checked. Its flavor records it as JSON, in the annotation keys.ElasticPool, so that whoever reads
// flavors needs nothing else. Clusters store it, so fields may be added but never changed.
type Pool struct {
	Name         string            `json:"name"`
	NodeLabels   map[string]string `json:"nodeLabels"`
	MaxNodes     int64             `json:"maxNodes"`
	StartTimeout time.Duration     `json:"startTimeout"`
	// Device is zero for a pool of CPU nodes.
	Device vram.Device `json:"device,omitzero"`
	// Node is what pods can use on one node, the devices included.
	Node   vram.Amounts   `json:"node"`
	Taints []corev1.Taint `json:"taints,omitempty"`
	// PassedOverUntil is zero unless the pool is not to grow for now.
	PassedOverUntil time.Time `json:"passedOverUntil,omitzero"`
}

// Of returns the pool that a flavor of Kaiwo's was made for. It is nil for any other flavor, and if the record is damaged.
func Of(flavor *kueue.ResourceFlavor) *Pool {
	var pool Pool
	if !IsOurs(flavor) || json.Unmarshal([]byte(flavor.Annotations[keys.ElasticPool]), &pool) != nil || !pool.plausible() ||
		pool.Flavor() != flavor.Name {
		return nil
	}
	return &pool
}

// IsOurs says whether Kaiwo made a flavor for an ElasticPool. An admin's copy has the same labels under another name.
func IsOurs(flavor *kueue.ResourceFlavor) bool {
	return flavor.Labels[keys.ManagedBy] == keys.Kaiwo && flavor.Name == keys.ElasticPrefix+flavor.Labels[keys.ElasticPool]
}

func (p *Pool) plausible() bool {
	for _, amount := range p.Node {
		if amount < 0 || amount > vram.Unlimited/maxNodes {
			return false
		}
	}
	hasDevices := p.Device.Resource == "" || p.Device.GiB > 0 && p.Device.PerGPU == 1 && p.GPUs() > 0 && p.GPUs() <= maxGPUs
	return hasDevices && len(p.NodeLabels) > 0 && p.MaxNodes >= 0 && p.MaxNodes <= maxNodes && p.Node[corev1.ResourceCPU] > 0
}

// Encode returns the value of the annotation keys.ElasticPool.
func (p *Pool) Encode() string {
	text, _ := json.Marshal(p) // Every field is plain data.
	return string(text)
}

// Flavor names the pool's ResourceFlavor.
func (p *Pool) Flavor() string {
	return keys.ElasticPrefix + p.Name
}

// GPUs is the number of devices on one node.
func (p *Pool) GPUs() int64 {
	return p.Node[p.Device.Resource]
}

// Shape is the hardware of one node, as far as pods can use it.
func (p *Pool) Shape() inspect.Shape {
	usable := p.Node.Quantities()
	shape := inspect.Shape{CPU: usable[corev1.ResourceCPU], Memory: usable[corev1.ResourceMemory]}
	if p.GPUs() > 0 {
		shape.Devices = []inspect.Devices{{Device: p.Device, Count: p.GPUs()}}
	}
	return shape
}

// PassedOver says whether the pool is not to grow for now.
func (p *Pool) PassedOver() bool {
	return !p.PassedOverUntil.IsZero()
}

// Selects says whether a node with these labels is one of the pool's.
func (p *Pool) Selects(nodeLabels map[string]string) bool {
	return labels.ValidatedSetSelector(p.NodeLabels).Matches(labels.Set(nodeLabels))
}

// Overlaps says whether every node of one of two pools would be in the other too.
func (p *Pool) Overlaps(other *Pool) bool {
	return p.Selects(other.NodeLabels) || other.Selects(p.NodeLabels)
}

// Supply is what so many nodes have together.
func (p *Pool) Supply(nodes int64) vram.Amounts {
	total := maps.Clone(p.Node)
	for name := range total {
		total[name] *= nodes
	}
	return total
}
