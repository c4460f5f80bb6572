package harness

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// NewProfile builds a PartitioningProfile.
func NewProfile(name string, spec infra.ProfileSpec) *infra.PartitioningProfile {
	return &infra.PartitioningProfile{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// InlineRule gives a profile to some nodes, or to all if none is given.
func InlineRule(profile infra.ProfileSpec, nodes ...*corev1.Node) infra.Rule {
	return infra.Rule{Selector: Selecting(nodes), Profile: &profile}
}

// ReferenceRule gives a PartitioningProfile to all nodes.
func ReferenceRule(profile string) infra.Rule {
	return infra.Rule{ProfileRef: &infra.Reference{Name: profile}}
}

// Selecting returns a selector for these nodes, or for all if none is given.
func Selecting(nodes []*corev1.Node) metav1.LabelSelector {
	if len(nodes) == 0 {
		return metav1.LabelSelector{}
	}
	byName := metav1.LabelSelectorRequirement{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn}
	for _, node := range nodes {
		byName.Values = append(byName.Values, node.Name)
	}
	return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{byName}}
}

// NewPlan builds a plan with the default limits and timeouts.
func NewPlan(name string, rules ...infra.Rule) *infra.PartitioningPlan {
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: infra.PlanSpec{Rules: rules}}
}

// StartPlanFor gives one node a plan of its own, with the node's name.
func StartPlanFor(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, timeouts infra.Timeouts) *infra.PartitioningPlan {
	GinkgoHelper()
	plan := NewPlan(node.Name, InlineRule(profile, node))
	plan.Spec.Timeouts = timeouts
	Expect(K8s.Create(ctx, plan)).To(Succeed())
	return plan
}

// PartitioningOf returns a function for Eventually that reads a plan's NodePartitioning for a node.
func PartitioningOf(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node) func() (*infra.NodePartitioning, error) {
	return func() (*infra.NodePartitioning, error) {
		var list infra.NodePartitioningList
		if err := K8s.List(ctx, &list); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(list.Items, func(item infra.NodePartitioning) bool {
			return item.Spec.PlanRef.Name == plan.Name && item.Spec.NodeName == node.Name
		})
		if i < 0 {
			return nil, fmt.Errorf("the plan %s has no NodePartitioning for %s", plan.Name, node.Name)
		}
		return &list.Items[i], nil
	}
}

// BePhase matches a plan or a NodePartitioning in a phase, whose Ready condition has each text in its message.
func BePhase[Phase infra.PlanPhase | infra.NodePhase](phase Phase, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Status.Phase", phase)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", infra.ConditionReady), HaveField("Message", ContainSubstring(text)),
		))))
	}
	return And(matchers...)
}

// AwaitCompleted waits until a plan has done what its present spec says.
func AwaitCompleted(ctx context.Context, plan *infra.PartitioningPlan) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(Latest(ctx, plan)()).To(BePhase(infra.PlanCompleted))
		g.Expect(plan.Status.ObservedGeneration).To(Equal(plan.Generation))
	}).Should(Succeed())
}

// RetryPartitioning deletes a node's NodePartitioning, and waits for the plan to make another.
func RetryPartitioning(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node) {
	GinkgoHelper()
	old, err := PartitioningOf(ctx, plan, node)()
	Expect(err).NotTo(HaveOccurred())
	Expect(K8s.Delete(ctx, old)).To(Succeed())
	Eventually(ctx, PartitioningOf(ctx, plan, node)).ShouldNot(HaveField("UID", old.UID))
}

// Reprofile gives a node's own plan a profile, and waits for that. The plan need not exist yet.
func Reprofile(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) {
	GinkgoHelper()
	plan := NewPlan(node.Name, InlineRule(profile, node))
	if err := K8s.Create(ctx, plan); !apierrors.IsAlreadyExists(err) {
		Expect(err).NotTo(HaveOccurred())
	} else {
		Edit(ctx, plan, func() {
			plan.Spec.Rules, plan.Spec.Timeouts = []infra.Rule{InlineRule(profile, node)}, infra.Timeouts{}
		})
	}
	AwaitCompleted(ctx, plan)
}

// Predict returns what a driver expects a profile to make of a node.
func Predict(ctx context.Context, manager driver.Manager, node *corev1.Node, profile infra.ProfileSpec) (resolution driver.Resolution) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(Latest(ctx, node)()).Error().NotTo(HaveOccurred())
		var err error
		resolution, err = manager.New(K8s, K8s, settings.Default()).Resolve(ctx, node, profile)
		g.Expect(err).NotTo(HaveOccurred())
	}).Should(Succeed())
	return resolution
}

// ExpectChange applies a profile, and checks the node against both the given devices and the driver's prediction.
func ExpectChange(ctx context.Context, manager driver.Manager, node *corev1.Node, profile infra.ProfileSpec, want Offers) {
	GinkgoHelper()
	predicted := Predict(ctx, manager, node, profile)
	Reprofile(ctx, node, profile)
	Expect(DevicesOn(ctx, node)).To(And(Equal(predicted.Devices), HaveLen(len(want))))
	ExpectQuota(ctx, node, want)
}

// SetFaults replaces the faults of a node in the cluster.
func SetFaults(ctx context.Context, node *corev1.Node, faults ...agents.Fault) {
	GinkgoHelper()
	Edit(ctx, node, func() { agents.SetFaults(node, faults...) })
}

// MostOutOfService sees every change to every node from now on, and keeps the most that were cordoned or tainted at once.
func MostOutOfService(ctx context.Context) func() int32 {
	GinkgoHelper()
	nodes := kubernetes.NewForConfigOrDie(Box.Config).CoreV1().Nodes()
	now, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
	Expect(err).NotTo(HaveOccurred())
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	Expect(err).NotTo(HaveOccurred())
	var most atomic.Int32
	go func() {
		out := sets.New[string]()
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				out.Delete(node.Name)
				tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == amd.Taint })
				if event.Type != watch.Deleted && (node.Spec.Unschedulable || tainted) {
					out.Insert(node.Name)
				}
				most.Store(max(most.Load(), int32(out.Len())))
			}
		}
	}()
	return most.Load
}
