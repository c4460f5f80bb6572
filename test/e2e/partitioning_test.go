package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// startAMD installs AMD's stack for one spec or Ordered container.
func startAMD(ctx context.Context, options amd.Options) *amd.Simulator {
	GinkgoHelper()
	simulator, err := amd.Start(ctx, box.Config, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(simulator.Stop)
	return simulator
}

// amdNode builds a node for AMD's stack, on which its agents answer at once.
func amdNode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	node := builder.Label(amd.NodeLabel, "true").Node()
	node.Annotations = map[string]string{
		agents.AttemptDelayAnnotation: "0s",
		amd.MountDelayAnnotation:      "0s",
		agents.PublishDelayAnnotation: "0s",
	}
	agents.SetFaults(node, faults...)
	return node
}

// addAMDNodes is addNodes that also waits for the three pods of AMD's stack on each node.
func addAMDNodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	addNodes(ctx, nodes...)
	for _, node := range nodes {
		Eventually(ctx, amdPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
	}
}

func amdPods(ctx context.Context, node *corev1.Node) func() ([]corev1.Pod, error) {
	return func() ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := k8s.List(ctx, &pods, client.InNamespace(amd.Namespace), client.MatchingFields{"spec.nodeName": node.Name})
		return pods.Items, err
	}
}

// setFaults replaces the faults of a node in the cluster.
func setFaults(ctx context.Context, node *corev1.Node, faults ...agents.Fault) {
	GinkgoHelper()
	edit(ctx, node, func() { agents.SetFaults(node, faults...) })
}

// dcmProfile is a profile in DCM's ConfigMap, such as default or cpx_nps4_all.
func dcmProfile(name infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{ProfileName: name}
}

// layout is a profile that Kaiwo adds to DCM's ConfigMap.
func layout(compute, memory string) infra.ProfileSpec {
	return infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: compute, Memory: memory}}
}

func newProfile(name string, spec infra.ProfileSpec) *infra.PartitioningProfile {
	return &infra.PartitioningProfile{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// inlineRule gives a profile to some nodes, or to all if none is given.
func inlineRule(profile infra.ProfileSpec, nodes ...*corev1.Node) infra.Rule {
	return infra.Rule{Selector: selecting(nodes), Profile: &profile}
}

// referenceRule gives a PartitioningProfile to all nodes.
func referenceRule(profile string) infra.Rule {
	return infra.Rule{ProfileRef: &infra.Reference{Name: profile}}
}

func selecting(nodes []*corev1.Node) metav1.LabelSelector {
	if len(nodes) == 0 {
		return metav1.LabelSelector{}
	}
	byName := metav1.LabelSelectorRequirement{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn}
	for _, node := range nodes {
		byName.Values = append(byName.Values, node.Name)
	}
	return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{byName}}
}

// newPlan builds a plan with the default limits and timeouts.
func newPlan(name string, rules ...infra.Rule) *infra.PartitioningPlan {
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: infra.PlanSpec{Rules: rules}}
}

// partitioningOf returns a function for Eventually that reads a plan's NodePartitioning for a node.
func partitioningOf(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node) func() (*infra.NodePartitioning, error) {
	return func() (*infra.NodePartitioning, error) {
		var list infra.NodePartitioningList
		if err := k8s.List(ctx, &list); err != nil {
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

// bePhase matches a plan or a NodePartitioning in a phase, whose Ready condition has each text in its message.
func bePhase[Phase infra.PlanPhase | infra.NodePhase](phase Phase, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Status.Phase", phase)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", infra.ConditionReady), HaveField("Message", ContainSubstring(text)),
		))))
	}
	return And(matchers...)
}

// awaitCompleted waits until a plan has done what its present spec says.
func awaitCompleted(ctx context.Context, plan *infra.PartitioningPlan) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(latest(ctx, plan)()).To(bePhase(infra.PlanCompleted))
		g.Expect(plan.Status.ObservedGeneration).To(Equal(plan.Generation))
	}).Should(Succeed())
}

// beInService matches a Node with no cordon and no taint.
func beInService() types.GomegaMatcher {
	return And(HaveField("Spec.Unschedulable", false), HaveField("Spec.Taints", BeEmpty()))
}

// offer matches a Node with so many allocatable devices.
func offer(name corev1.ResourceName, devices int64) types.GomegaMatcher {
	return WithTransform(func(node *corev1.Node) int64 {
		return node.Status.Allocatable.Name(name, "").Value()
	}, Equal(devices))
}

// startPlanFor gives one node a plan of its own, with the node's name.
func startPlanFor(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, timeouts infra.Timeouts) *infra.PartitioningPlan {
	GinkgoHelper()
	plan := newPlan(node.Name, inlineRule(profile, node))
	plan.Spec.Timeouts = timeouts
	Expect(k8s.Create(ctx, plan)).To(Succeed())
	return plan
}

// retryPartitioning deletes a node's NodePartitioning, and waits for the plan to make another.
func retryPartitioning(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node) {
	GinkgoHelper()
	old, err := partitioningOf(ctx, plan, node)()
	Expect(err).NotTo(HaveOccurred())
	Expect(k8s.Delete(ctx, old)).To(Succeed())
	Eventually(ctx, partitioningOf(ctx, plan, node)).ShouldNot(HaveField("UID", old.UID))
}

// haveCondition matches an object with a condition that has each text in its message.
func haveCondition(name string, status metav1.ConditionStatus, reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Type", name), HaveField("Status", status), HaveField("Reason", reason)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return HaveField("Status.Conditions", ContainElement(And(matchers...)))
}
