package partitioning

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// rivalOn says who else holds a node, if anyone does. They cordon, drain and reboot it whatever we do, and may lift our cordon.
func rivalOn(node *corev1.Node) string {
	if marker := inspect.SkyhookHold(node); marker != "" {
		return fmt.Sprintf("Skyhook (NodeWright) holds the node with %s.", marker)
	}
	for _, m := range managers {
		if holder := m.Holder(node); holder != "" {
			return holder
		}
	}
	return ""
}

// yieldToRival returns an obstacle while a rival holds the node. It lifts
// the manager's taint where that is safe, since the rival's pods could not pass it.
func (r *run) yieldToRival(ctx context.Context) error {
	rival := rivalOn(r.node)
	if rival == "" {
		return nil
	}
	if h, held := r.hold(); held && !h.Touched {
		if err := patchNode(ctx, r.client, r.node, removeManagersTaints); err != nil {
			return err
		}
	}
	return driver.Yield.Because("NodeBusy", "%s", rival)
}
