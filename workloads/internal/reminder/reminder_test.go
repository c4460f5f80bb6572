package reminder

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

func TestKueueIsRemindedOnceOfWorkThatItOverlooks(t *testing.T) {
	for name, c := range map[string]struct {
		workload kueuetest.Builder
		// want is the look after which the node has its annotation, or 0 for none.
		want int
	}{
		"turned away, and now fitting": {kueuetest.Workload("w", 1, 8).TurnedAway(kueuetest.NoRoom), 2},
		"yet to be tried":              {kueuetest.Workload("w", 1, 8), 0},
		"set aside with no answer":     {kueuetest.Workload("w", 2, 8), 2},
		"still too large":              {kueuetest.Workload("w", 2, 8).TurnedAway(kueuetest.NoRoom), 0},
	} {
		t.Run(name, func(t *testing.T) {
			g, objects, clock := NewWithT(t), offline.Objects(fleet.MI300X("gpu")), clocktesting.NewFakeClock(time.Unix(0, 0))
			objects.Workloads = kueuetest.BuildAll(c.workload)
			api := fake.NewClientBuilder().WithObjects(objects.Nodes[0].DeepCopy()).Build()
			r := &Reminder{Client: api, Clock: clock, Snapshot: func(context.Context) (*inventory.Snapshot, error) {
				return inventory.NewSnapshot(settings.Default(), objects), nil
			}}
			for range 5 {
				clock.Step(time.Second)
				g.Expect(r.look(t.Context())).To(Succeed())
			}
			var node corev1.Node
			g.Expect(api.Get(t.Context(), client.ObjectKey{Name: "gpu"}, &node)).To(Succeed())
			if c.want == 0 {
				g.Expect(node.Annotations).NotTo(HaveKey(keys.FreedAt))
			} else {
				g.Expect(node.Annotations).To(HaveKeyWithValue(keys.FreedAt, time.Unix(int64(c.want), 0).UTC().Format(time.RFC3339)))
			}
		})
	}
}
