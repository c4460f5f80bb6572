package inventory

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// idleNode is an inventory of one node with 8 GPUs, to which the test publishes snapshots itself.
type idleNode struct {
	*Inventory

	t    *testing.T
	time *clocktesting.FakeClock
}

func newIdleNode(t *testing.T) idleNode {
	t.Helper()
	n := idleNode{New(nil, nil, settings.Default()), t, clocktesting.NewFakeClock(time.Now())}
	n.clock = n.time
	n.show()
	close(n.ready)
	return n
}

func (n idleNode) show(workloads ...kueue.Workload) {
	cluster, _ := flavors.Preview(settings.Default(), flavors.Cluster{Nodes: []corev1.Node{*fleet.MI300X("node").Node()}})
	n.publish(NewSnapshot(settings.Default(), Objects{Cluster: cluster, Workloads: workloads}))
}

// take has a run decide on some GPUs if there is room for them, and returns its choice, or nil.
func (n idleNode) take(run string, gpus int32) (choice *kaiwo.Choice) {
	if err := n.Decide(n.t.Context(), run, func(snapshot *Snapshot) *Decision {
		result := snapshot.Solve(vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: gpus}, Replicas: 1},
			Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}})
		if result.Shortage != nil {
			return nil
		}
		choice = result.Choice
		return &Decision{ClusterQueue: "kaiwo", Choice: *choice}
	}); err != nil {
		n.t.Fatal(err)
	}
	return choice
}

func TestAReservationHoldsDevicesUntilItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		then func(idleNode, *kaiwo.Choice)
		free int32
	}{
		"nothing happens":            {func(idleNode, *kaiwo.Choice) {}, 4},
		"a snapshot without it":      {func(n idleNode, _ *kaiwo.Choice) { n.show() }, 4},
		"it is withdrawn":            {func(n idleNode, _ *kaiwo.Choice) { n.Withdraw("first") }, 8},
		"nearly a minute passes":     {func(n idleNode, _ *kaiwo.Choice) { n.time.Step(reservationLifetime - time.Second) }, 4},
		"a minute passes":            {func(n idleNode, _ *kaiwo.Choice) { n.time.Step(reservationLifetime) }, 8},
		"its run decides once again": {func(n idleNode, _ *kaiwo.Choice) { n.take("first", 6) }, 2},
		"its Workload shows, and counts in its place": {func(n idleNode, choice *kaiwo.Choice) {
			n.show(kueuetest.Workload("w", 1, 4).Run("first").With(func(w *kueue.Workload) {
				required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: choice.Affinity}}}
				w.Spec.PodSets[0].Template.Spec.Affinity = &corev1.Affinity{
					NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required},
				}
			}).Build())
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			n := newIdleNode(t)
			c.then(n, n.take("first", 4))
			if n.take("second", c.free) == nil || c.free < 8 && n.take("second", c.free+1) != nil {
				t.Errorf("not exactly %d GPUs are free", c.free)
			}
		})
	}
}

// If a slow solve held up new snapshots, the webhook would answer from a stale one.
func TestASnapshotIsPublishedWhileADecisionIsBeingMade(t *testing.T) {
	n := newIdleNode(t)
	before := n.latest.Load()
	if err := n.Decide(t.Context(), "slow", func(*Snapshot) *Decision {
		n.show()
		return nil
	}); err != nil || n.latest.Load() == before {
		t.Errorf("no new snapshot: %v", err)
	}
}
