package inspect

import (
	"errors"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// doubtError marks the error of a node that may have no GPU worth offering: its labels may be left over from a card that is gone, or
// its GPU may be part of the processor. Such a node is a CPU node, unless there is better evidence of GPUs.
type doubtError struct{ error }

// leftoverLabel matches the keys that the vendors' labellers and Node Feature Discovery write. Unlike a cloud's labels, they can outlast
// a card, or be about the chip that drives the console.
var leftoverLabel = regexp.MustCompile(`^((beta\.)?amd\.com|nvidia\.com|gpu\.intel\.com|feature\.node\.kubernetes\.io)/`)

// readOn is read, but gives neither devices nor an error where the node is better taken for a CPU node.
func (v *vendor) readOn(node *corev1.Node, e nodeInfo) ([]Devices, error) {
	devices, err := v.read(e)
	if v.mayOverlook(err, node) {
		return nil, nil
	}
	return devices, err
}

// mayOverlook reports whether an error is only a doubt, on a node that is not known to have the vendor's GPUs. It is known to if it has
// their flavor, if a device plugin has offered them before, or if its cloud says so.
func (v *vendor) mayOverlook(err error, node *corev1.Node) bool {
	if !errors.As(err, new(doubtError)) || node.Labels[keys.NodeVendor] == string(v.name) {
		return false
	}
	for name, capacity := range node.Status.Capacity {
		if v.isGPU(name) && capacity.Sign() <= 0 {
			return false
		}
	}
	for key, value := range node.Labels {
		if v.isPresenceLabel(key, value) && !leftoverLabel.MatchString(key) {
			return false
		}
	}
	return true
}

// Overlooked says, of a node that reads as a CPU node, which signs of GPUs were passed over and what to do if they are real. It returns ""
// if there are none.
func (in *Inspector) Overlooked(node *corev1.Node) string {
	_, e, err := in.readHost(node)
	for _, v := range vendors {
		if _, byInstanceType := e.instance(v.name); err != nil || !byInstanceType && !v.hasSignsOn(node) {
			continue
		}
		e.offers = v.offered(node)
		if _, doubt := v.read(e); v.mayOverlook(doubt, node) {
			return doubt.Error()
		}
	}
	return ""
}
