package partitioning

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestARollbackInPreflight(t *testing.T) {
	elsewhere := &metav1.LabelSelector{MatchLabels: map[string]string{"no": "node"}}
	for name, c := range map[string]struct {
		node       *corev1.Node
		previous   infra.ProfileSpec
		phase      infra.NodePhase
		reason     string
		finalizers int
	}{
		"keeps its finalizer while it waits": {node: fleet.MI300X("n").NotReady().Node(), phase: infra.NodePending, reason: "NodeNotReady", finalizers: 1},
		"fails if the node is gone":          {phase: infra.NodeFailed, reason: "RollbackFailed"},
		"is never skipped":                   {node: fleet.MI300X("n").Node(), previous: infra.ProfileSpec{TargetSelector: elsewhere}, phase: infra.NodeFailed, reason: "RollbackFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			part := &infra.NodePartitioning{
				ObjectMeta: metav1.ObjectMeta{Name: "part", UID: "run", Finalizers: []string{finalizer}},
				Spec:       infra.NodeSpec{NodeName: "n", Patience: infra.Patience{Timeouts: infra.Timeouts{Operator: "1h"}}},
			}
			part.Status.Phase, part.Status.Previous = infra.NodePending, &c.previous
			markRollingBack(part)
			api := fakeCluster(g, part)
			if c.node != nil {
				hold{Run: part.UID, Touched: true}.cordon(c.node)
				g.Expect(api.Create(t.Context(), c.node)).To(Succeed())
			}
			controller := &nodeController{client: api, live: api, recorder: &events.FakeRecorder{}, resolver: resolver{inspector: inspect.New(settings.Default())}}
			r := &run{nodeController: controller, part: part, saved: part.DeepCopy(), node: c.node}
			g.Expect(r.advance(t.Context())).To(Succeed())
			g.Expect(part.Status.Phase).To(Equal(c.phase))
			g.Expect(r.condition(infra.ConditionReady).Reason).To(Equal(c.reason))
			g.Expect(part.Finalizers).To(HaveLen(c.finalizers))
		})
	}
}
