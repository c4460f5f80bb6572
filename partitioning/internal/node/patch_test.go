package node

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestReleaseLeavesWhatWasThereBefore(t *testing.T) {
	tainted := fleet.MI300X("n").Taint("team", "a", corev1.TaintEffectNoSchedule)
	for _, before := range []fleet.Builder{tainted, tainted.Cordoned()} {
		node := before.Label(keys.Plan, "plan").Node()
		// The second cordon finds our own.
		for range 2 {
			h, _ := state.HoldOn(node)
			h.Cordon(node)
		}
		node.Annotations[keys.Frozen] = "true"
		node.Annotations[driver.Memo] = "{}"
		addTaint(node, *dcm.Manager.Taint)
		addTaint(node, failedTaint)
		release(node)

		want := before.Node()
		want.Annotations = map[string]string{}
		NewWithT(t).Expect(node).To(Equal(want))
	}
}
