package managers

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// OtherHolder returns a sentence that names another operator at work on the node, such as a driver upgrade, or "" if there is none.
// Such operators cordon, drain and reboot a node whatever we do, and they lift our cordon when they finish.
func OtherHolder(node *corev1.Node) string {
	if marker := inspect.SkyhookHold(node); marker != "" {
		return fmt.Sprintf("Skyhook (NodeWright) holds the node with %s.", marker)
	}
	for _, m := range All {
		if holder := m.Holder(node); holder != "" {
			return holder
		}
	}
	return ""
}
