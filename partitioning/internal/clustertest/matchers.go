package clustertest

import (
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// BePhase matches a plan, a policy or a NodePartitioning in a phase, whose Ready condition has each text in its message.
func BePhase[Phase infra.PlanPhase | infra.NodePhase | infra.PolicyPhase](phase Phase, texts ...string) gomega.OmegaMatcher {
	return gomega.And(gomega.HaveField("Status.Phase", phase), haveCondition(texts, gomega.HaveField("Type", infra.ConditionReady)))
}

// HaveCondition matches an object with a condition of that type and reason, which has each text in its message.
func HaveCondition(conditionType, reason string, texts ...string) gomega.OmegaMatcher {
	return haveCondition(texts, gomega.HaveField("Type", conditionType), gomega.HaveField("Reason", reason))
}

// HaveReason is HaveCondition for the Ready condition.
func HaveReason(reason string, texts ...string) gomega.OmegaMatcher {
	return HaveCondition(infra.ConditionReady, reason, texts...)
}

func haveCondition(texts []string, matchers ...gomega.OmegaMatcher) gomega.OmegaMatcher {
	for _, text := range texts {
		matchers = append(matchers, gomega.HaveField("Message", gomega.ContainSubstring(text)))
	}
	return gomega.HaveField("Status.Conditions", gomega.ContainElement(gomega.And(matchers...)))
}

// HaveSummary matches a plan with these counts of nodes.
func HaveSummary(summary infra.Summary) gomega.OmegaMatcher {
	return gomega.HaveField("Status.Summary", summary)
}

// BeInService matches a Node with no cordon, no taint, and nothing left of a hold.
func BeInService() gomega.OmegaMatcher {
	return gomega.And(
		gomega.HaveField("Spec.Unschedulable", false), gomega.HaveField("Spec.Taints", gomega.BeEmpty()),
		gomega.HaveField("Labels", gomega.Not(gomega.HaveKey(keys.Plan))),
		gomega.HaveField("Annotations", gomega.Not(gomega.HaveKey(gomega.BeElementOf(keys.Hold, keys.Frozen, driver.Memo)))),
	)
}

// BeHeld matches a Node that is cordoned and has a hold.
func BeHeld() gomega.OmegaMatcher {
	return gomega.And(gomega.HaveField("Spec.Unschedulable", true), gomega.HaveField("Annotations", gomega.HaveKey(keys.Hold)))
}

// Offer matches a Node with so many allocatable devices.
func Offer(name corev1.ResourceName, devices int64) gomega.OmegaMatcher {
	allocatable := func(node *corev1.Node) int64 { return node.Status.Allocatable.Name(name, "").Value() }
	return gomega.WithTransform(allocatable, gomega.Equal(devices))
}

// Serve matches a Node that is in service with so many allocatable devices.
func Serve(name corev1.ResourceName, devices int64) gomega.OmegaMatcher {
	return gomega.And(BeInService(), Offer(name, devices))
}

// BeSafelyTriggered matches the record that AMD's simulator has of a node, if DCM was never started beside GPU pods or without its taint.
func BeSafelyTriggered() gomega.OmegaMatcher {
	return gomega.And(gomega.HaveField("TriggeredBeside", gomega.BeEmpty()), gomega.HaveField("TriggeredUntainted", false))
}

// BeSafelySelected matches the record that NVIDIA's simulator has of a node, if no config was selected while pods could be hurt by it.
func BeSafelySelected() gomega.OmegaMatcher {
	return gomega.And(
		gomega.HaveField("TriggeredBeside", gomega.BeEmpty()), gomega.HaveField("TriggeredUncordoned", false),
		gomega.HaveField("GuardRemoved", false), gomega.HaveField("RebootedBeside", gomega.BeEmpty()),
	)
}
