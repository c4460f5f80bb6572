package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Topology asks that the pods of a gang stand close together.
type Topology struct {
	// Level is a node label, such as the rack's. It is empty if the pods may stand anywhere.
	Level    string
	Required bool
}

// TopologyOf reads Kueue's annotations on a pod template.
func TopologyOf(annotations map[string]string) Topology {
	if level := annotations[kueue.PodSetRequiredTopologyAnnotation]; level != "" {
		return Topology{Level: level, Required: true}
	}
	return Topology{Level: annotations[kueue.PodSetPreferredTopologyAnnotation]}
}

func factsOfTopology(topology *kueue.Topology) *[]string {
	levels := make([]string, len(topology.Spec.Levels))
	for i, level := range topology.Spec.Levels {
		levels[i] = level.NodeLabel
	}
	return &levels
}

// lacksLevel bars a flavor to which Kueue would not admit the pods.
func (t Topology) lacksLevel(f *flavor) *vram.Refusal {
	switch {
	case t.Level == "" || slices.Contains(f.levels, t.Level):
		return nil
	case len(f.levels) == 0:
		return &vram.Refusal{Reason: vram.TopologyLevelNotFound, Message: fmt.Sprintf("Flavor %s has no topology, so it cannot keep pods within one %s.", f.name, t.Level)}
	}
	return &vram.Refusal{Reason: vram.TopologyLevelNotFound, Message: fmt.Sprintf(
		"%s is no level of the queue's topology. The levels are %s.", t.Level, strings.Join(f.levels, ", "))}
}

// byDomain splits nodes by where they stand. Racks of one name in two blocks are two domains.
func (t Topology) byDomain(f *flavor, members []*node) (domains []string, nodes map[string][]*node) {
	nodes = map[string][]*node{}
	for _, n := range members {
		domain := t.domainOf(f, n.nodeFacts)
		nodes[domain] = append(nodes[domain], n)
	}
	return slices.Sorted(maps.Keys(nodes)), nodes
}

func (t Topology) domainOf(f *flavor, n *nodeFacts) string {
	var domain strings.Builder
	for _, level := range f.levels[:slices.Index(f.levels, t.Level)+1] {
		domain.WriteString(n.object.Labels[level] + "/")
	}
	return domain.String()
}
