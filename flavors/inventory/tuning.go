package inventory

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// tuned returns nil for a node that the tuning does not select. One on which it has yet to complete is out of service.
func (v viewer) tuned(n *node) *node {
	if v.tuning == "" {
		return n
	}
	selected, complete := v.tuning.On(n.object.Labels)
	if !selected {
		return nil
	}
	if !complete {
		facts := *n.nodeFacts
		facts.inService = false
		return &node{nodeFacts: &facts}
	}
	return n
}

// missesTuning bars a flavor in which Kueue would count untuned nodes as room. It looks at nodes only in a topology that ends at the hostname.
func (v viewer) missesTuning(f *flavor) *vram.Refusal {
	if v.tuning == "" || slices.Contains(f.levels, corev1.LabelHostname) {
		return nil
	}
	for _, p := range f.pools {
		for _, g := range p.groups {
			for _, n := range g.members {
				if _, complete := v.tuning.On(n.object.Labels); !complete {
					return &vram.Refusal{Reason: vram.TuningNotFound, Message: fmt.Sprintf(
						"The tuning %s is not complete on every node of %s, and without a topology down to the hostname Kueue cannot tell them apart.", v.tuning, f.name)}
				}
			}
		}
	}
	return nil
}
