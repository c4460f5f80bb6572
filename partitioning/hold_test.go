package partitioning

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// The next release must understand the holds that this one leaves on nodes.
func TestTheStoredHoldNeverChanges(t *testing.T) {
	g := NewWithT(t)
	const key = "kaiwo.silogen.ai/partitioning.hold"
	full := hold{Run: "uid", Name: "plan-n", Cordoned: true, Touched: true, Attempt: &driver.Attempt{At: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Cursor: "42"}}
	node := fleet.MI300X("n").Node()
	full.writeTo(node)
	g.Expect(node.Annotations).To(Equal(map[string]string{
		key: `{"run":"uid","name":"plan-n","cordoned":true,"touched":true,"attempt":{"at":"2030-01-02T03:04:05Z","cursor":"42"}}`,
	}))

	for text, want := range map[string]hold{
		node.Annotations[key]:           full,
		`{"run":"uid","laterField":1}`:  {Run: "uid"},
		`{"cordoned":true,"touched":0}`: {Touched: true},
		"":                              {Touched: true},
	} {
		node.Annotations[key] = text
		got, held := holdOn(node)
		g.Expect(held).To(BeTrue())
		g.Expect(got).To(Equal(want), text)
	}
}

func TestReleaseLeavesWhatWasThereBefore(t *testing.T) {
	tainted := fleet.MI300X("n").Taint("team", "a", corev1.TaintEffectNoSchedule)
	for _, before := range []fleet.Builder{tainted, tainted.Cordoned()} {
		node := before.Label(keys.Plan, "plan").Node()
		// The second cordon finds our own.
		for range 2 {
			h, _ := holdOn(node)
			h.cordon(node)
		}
		node.Annotations[keys.Frozen] = "true"
		node.Annotations[driver.Memo] = "{}"
		addTaint(node, managersTaint)
		addTaint(node, failedTaint)
		release(node)

		want := before.Node()
		want.Annotations = map[string]string{}
		NewWithT(t).Expect(node).To(Equal(want))
	}
}
