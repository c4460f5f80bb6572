package records

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// podsPerNode is the kubelet's default.
const podsPerNode = 110

// WithComingNodes returns the records with the nodes that the autoscalers could add, so that each elastic pool has its maxNodes. They
// stand in for the nodes that are starting or leaving, too. Those of a pool that is passed over are out of service.
func (s *Set) WithComingNodes() *Set {
	lacking := map[*Flavor]int64{}
	for _, flavor := range s.Flavors {
		if flavor.Elastic != nil {
			lacking[flavor] = flavor.Elastic.MaxNodes
		}
	}
	if len(lacking) == 0 {
		return s
	}
	grown := *s
	grown.Nodes = make(map[string]*Node, len(s.Nodes))
	for name, node := range s.Nodes {
		if flavor := s.FlavorOf(node); flavor == nil || flavor.Elastic == nil {
			grown.Nodes[name] = node
		} else if pool := flavor.Elastic; !node.Coming && node.InService &&
			(pool.GPUs() == 0 || node.Allocatable[pool.Device.Resource] > 0) {
			grown.Nodes[name] = node
			lacking[flavor]--
		}
	}
	for flavor, count := range lacking {
		pool := flavor.Elastic
		labels, allocatable := maps.Clone(pool.NodeLabels), maps.Clone(pool.Node)
		labels[keys.NodePool], allocatable[corev1.ResourcePods] = flavor.Name, podsPerNode
		for i := range count {
			// No real node has such a name, and it sorts after theirs.
			name := fmt.Sprintf("~%s-%d", flavor.Name, i)
			grown.Nodes[name] = &Node{
				Name: name, Labels: labels,
				Taints: pool.Taints, InService: !pool.PassedOver(), Coming: true, Allocatable: allocatable,
			}
		}
	}
	return &grown
}
