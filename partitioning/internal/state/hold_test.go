package state

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// The next release must understand the holds that this one leaves on nodes.
func TestTheStoredHoldNeverChanges(t *testing.T) {
	g := NewWithT(t)
	const key = "kaiwo.silogen.ai/partitioning.hold"
	attempt := &driver.Attempt{At: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Cursor: "42"}
	full := Hold{UID: "uid", Name: "plan-n", Cordoned: true, Touched: true, Attempt: attempt}
	node := fleet.MI300X("n").Node()
	full.Annotate(node)
	g.Expect(node.Annotations).To(Equal(map[string]string{
		key: `{"run":"uid","name":"plan-n","cordoned":true,"touched":true,"attempt":{"at":"2030-01-02T03:04:05Z","cursor":"42"}}`,
	}))

	for text, want := range map[string]Hold{
		node.Annotations[key]:           full,
		`{"run":"uid","laterField":1}`:  {UID: "uid"},
		`{"cordoned":true,"touched":0}`: {Touched: true},
		"":                              {Touched: true},
	} {
		node.Annotations[key] = text
		got, held := HoldOn(node)
		g.Expect(held).To(BeTrue())
		g.Expect(got).To(Equal(want), text)
	}
}
