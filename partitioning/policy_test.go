package partitioning

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// seer is a driver that can only tell what a profile comes to: whole GPUs, or for "split" eighths unless a label says halves.
type seer struct{ driver.Driver }

func (seer) Resolve(_ context.Context, node *corev1.Node, profile infra.ProfileSpec) (driver.Resolution, error) {
	perGPU := map[string]int64{"whole": 1, "split": 8, "splithalves": 2, "wholehalves": 1}[profile.Named()+node.Labels["gives"]]
	shape, err := inspect.New(settings.Default()).Node(fleet.MI300X("").Split(perGPU).Node())
	return driver.Resolution{Devices: shape.Devices}, err
}

func fakeCluster(g Gomega, objects ...client.Object) client.Client {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, kueue.AddToScheme, infra.AddToScheme} {
		g.Expect(add(scheme)).To(Succeed())
	}
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&infra.PartitioningPolicy{}, &infra.NodePartitioning{}).
		WithIndex(&corev1.Pod{}, byWork, func(client.Object) []string { return nil }).WithIndex(&kueue.Workload{}, byWork, assignedHosts).Build()
}

// stage has the idle, whole nodes a and b, and a policy that wants one of them split.
type stage struct {
	inventory.Objects

	policy *infra.PartitioningPolicy
	parts  []*infra.NodePartitioning
}

// split adds the policy's first decision, on node a. It has ended an hour ago, or is under way.
func (s *stage) split(phase infra.NodePhase, outcome infra.Outcome) *infra.NodePartitioning {
	d := infra.Decision{ID: 1, Outcome: outcome, Change: infra.Change{Node: "a", To: "split"}}
	p := &policyPass{policy: s.policy, byName: map[string]*member{"a": {Node: &s.Nodes[0]}}, cluster: &cluster{
		profiles: map[string]*infra.PartitioningProfile{"split": {Spec: infra.ProfileSpec{ProfileName: "split"}}},
	}}
	part := p.newPart(d)
	if part.UID, part.Status.Phase = "run", phase; outcome != "" {
		part.Status.CompletionTime = new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))
	}
	s.policy.Status.Decisions, s.parts = []infra.Decision{d}, append(s.parts, part)
	return part
}

func (s *stage) holdA(plan string, run types.UID) {
	s.Nodes[0].Labels[keys.Plan] = plan
	hold{Run: run, Touched: true}.cordon(&s.Nodes[0])
}

func markRollingBack(part *infra.NodePartitioning) {
	setCondition(&part.Status.Conditions, 0, infra.ConditionRolledBack, false, reasonRollingBack, "It failed.")
}

func TestAPassOverAPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*stage)
		// parts are those left after the pass, as node>profile.
		parts, says string
	}{
		"a bound is reached":         {func(*stage) {}, "a>split", "changing a"},
		"a node that failed is last": {func(s *stage) { s.split(infra.NodeFailed, infra.OutcomeFailed) }, "a>split b>split", "changing b"},
		"a forecast that was off": {func(s *stage) {
			s.Objects = offline.Objects(fleet.MI300X("a").Split(2), fleet.MI300X("b"))
			s.split(infra.NodeSucceeded, infra.OutcomeSucceeded)
		}, "a>split", "No other layout"},
		"a node unlike its flavor":    {func(s *stage) { s.Nodes[1].Labels["gives"], s.Nodes[0].Spec.Unschedulable = "halves", true }, "", "Node b is passed over"},
		"a bound that is beyond it":   {func(s *stage) { s.policy.Spec.Profiles[0].MinNodes = 2 }, "", "split has fewer than its minNodes"},
		"a deleted failure is redone": {func(s *stage) { s.holdA(policyLabel("p"), "gone") }, "a>whole", "changing a"},
		"another's failure is named":  {func(s *stage) { s.holdA("old", "gone") }, "b>split", "Node a is still held"},
		"a namesake's run is no failure": {func(s *stage) {
			s.split(infra.NodeApplying, "").OwnerReferences[0].UID = "deleted"
			s.holdA(policyLabel("p"), "run")
			s.policy.Status.Decisions, s.policy.Spec.Profiles[1].MinNodes = nil, 0
		}, "a>split", "No other layout"},
		"recommendOnly calls off what has not started": {func(s *stage) { s.split(infra.NodePending, ""); s.policy.Spec.RecommendOnly = true }, "", ""},
		"a rollback outlasts the selection": {func(s *stage) {
			markRollingBack(s.split(infra.NodePending, ""))
			s.policy.Spec.Selector.MatchLabels = map[string]string{"no": "node"}
		}, "a>split", "selects no GPU node"},
		"a cooldown outlasts a gap in the labels": {func(s *stage) {
			s.split(infra.NodeSucceeded, infra.OutcomeSucceeded)
			s.policy.Spec.Cooldown, s.policy.Spec.Profiles[1].MinNodes = "2h", 0
			delete(s.Nodes[0].Labels, keys.NodePool)
		}, "a>split", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			s := &stage{Objects: offline.Objects(fleet.MI300X("a"), fleet.MI300X("b")), policy: &infra.PartitioningPolicy{
				ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "policy"},
				Spec: infra.PolicySpec{MaxParallel: 1, Profiles: []infra.PolicyProfile{
					{ProfileRef: infra.Reference{Name: "whole"}}, {ProfileRef: infra.Reference{Name: "split"}, MinNodes: 1},
				}},
			}}
			c.arrange(s)
			objects := []client.Object{s.policy, &s.Nodes[0], &s.Nodes[1]}
			for i := range s.Flavors {
				objects = append(objects, &s.Flavors[i])
			}
			for _, name := range []string{"whole", "split"} {
				objects = append(objects, &infra.PartitioningProfile{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: infra.ProfileSpec{ProfileName: infra.ConfigName(name)}})
			}
			for _, part := range s.parts {
				objects = append(objects, part)
			}
			api := fakeCluster(g, objects...)
			controller := &policyController{
				resolver: resolver{drivers: map[string]driver.Driver{"dcm": seer{}}, inspector: inspect.New(settings.Default())},
				client:   api, recorder: &events.FakeRecorder{},
				inventory: func(context.Context) (*inventory.Snapshot, error) {
					return inventory.NewSnapshot(settings.Default(), s.Objects), nil
				},
				forecasts: map[forecastKey]forecast{}, idleSince: map[string]time.Time{}, unfit: map[string]forecast{},
			}
			g.Expect(controller.Reconcile(t.Context(), reconcile.Request{})).Error().NotTo(HaveOccurred())

			var parts infra.NodePartitioningList
			g.Expect(api.List(t.Context(), &parts)).To(Succeed())
			var left []string
			for _, part := range parts.Items {
				left = append(left, fmt.Sprintf("%s>%s", part.Spec.NodeName, part.Spec.ProfileRef.Name))
			}
			g.Expect(strings.Join(left, " ")).To(Equal(c.parts))
			g.Expect(api.Get(t.Context(), client.ObjectKeyFromObject(s.policy), s.policy)).To(Succeed())
			g.Expect(s.policy.Status.Conditions).To(ConsistOf(HaveField("Message", ContainSubstring(c.says))))
		})
	}
}
