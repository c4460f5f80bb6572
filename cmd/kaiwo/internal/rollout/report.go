// Package rollout shows how far PartitioningPlans have come, and what PartitioningPolicies have decided.
package rollout

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

const reasonWaitingForSlot = "WaitingForSlot"

// Report lists plans and policies by name.
type Report []Plan

// Plan is a PartitioningPlan or a PartitioningPolicy, and its nodes by name.
type Plan struct {
	Name    string          `json:"name"`
	Phase   infra.PlanPhase `json:"phase"`
	Reason  string          `json:"reason"`
	Message string          `json:"message"`
	DryRun  bool            `json:"dryRun"`
	Paused  bool            `json:"paused"`
	// Stale says that the operator has yet to see the plan's latest edit.
	Stale   bool          `json:"stale"`
	Summary infra.Summary `json:"summary"`
	// Conflict names the nodes that older plans have.
	Conflict string `json:"conflict"`
	Nodes    []Node `json:"nodes"`
	// Policy is nil for a plan.
	Policy *Policy `json:"policy,omitempty"`

	maxUnavailable int
}

// Node is the progress of one node, from its NodePartitioning.
type Node struct {
	Name             string           `json:"name"`
	NodePartitioning string           `json:"nodePartitioning"`
	Profile          string           `json:"profile"`
	Layout           []infra.GPUGroup `json:"layout"`
	Phase            infra.NodePhase  `json:"phase"`
	Reason           string           `json:"reason"`
	Message          string           `json:"message"`
	// Held says that the plan keeps the node out of service.
	Held      bool     `json:"held"`
	Drift     string   `json:"drift"`
	Evictions []string `json:"evictions"`
	Blockers  []string `json:"blockers"`
	Warnings  []string `json:"warnings"`

	hasDeadline bool
}

func newReport(plans []infra.PartitioningPlan, policies []infra.PartitioningPolicy, partitionings []infra.NodePartitioning) Report {
	nodes := map[types.UID][]Node{}
	for i := range partitionings {
		if owner := metav1.GetControllerOf(&partitionings[i]); owner != nil {
			nodes[owner.UID] = append(nodes[owner.UID], newNode(&partitionings[i]))
		}
	}
	report := Report{}
	for _, plan := range plans {
		ready := conditionOf(plan.Status.Conditions, infra.ConditionReady)
		report = append(report, Plan{
			Name: plan.Name, Phase: cmp.Or(plan.Status.Phase, infra.PlanPending), Reason: ready.Reason, Message: ready.Message,
			DryRun: plan.Spec.DryRun, Paused: plan.Spec.Paused, Stale: plan.Status.ObservedGeneration != plan.Generation,
			Summary: plan.Status.Summary, Conflict: messageIfTrue(plan.Status.Conditions, infra.ConditionConflict),
			Nodes: neverNil(nodes[plan.UID]), maxUnavailable: int(plan.Spec.Rollout.MaxUnavailable),
		})
	}
	for i := range policies {
		report = append(report, fromPolicy(&policies[i], neverNil(nodes[policies[i].UID])))
	}
	for _, plan := range report {
		slices.SortFunc(plan.Nodes, func(a, b Node) int {
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.NodePartitioning, b.NodePartitioning))
		})
	}
	slices.SortStableFunc(report, func(a, b Plan) int { return cmp.Compare(a.Name, b.Name) })
	return report
}

func newNode(partitioning *infra.NodePartitioning) Node {
	status := &partitioning.Status
	phase, ready := cmp.Or(status.Phase, infra.NodePending), conditionOf(status.Conditions, infra.ConditionReady)
	drift := messageIfTrue(status.Conditions, infra.ConditionDrifted)
	if verified := conditionOf(status.Conditions, infra.ConditionVerified); verified.Reason == "InDoubt" && drift == "" {
		phase, ready = infra.NodeVerifying, verified
	}
	return Node{
		Name: partitioning.Spec.NodeName, NodePartitioning: partitioning.Name, Profile: profileOf(&partitioning.Spec),
		Layout: neverNil(ptr.Deref(status.Target, infra.Target{}).Layout),
		Phase:  phase, Reason: ready.Reason, Message: ready.Message,
		Held:      meta.IsStatusConditionTrue(status.Conditions, infra.ConditionNodeCordoned),
		Drift:     drift,
		Evictions: neverNil(status.Evictions), Blockers: neverNil(status.Blockers), Warnings: neverNil(status.Warnings),
		hasDeadline: status.Since != nil && !partitioning.Spec.DryRun,
	}
}

func profileOf(spec *infra.NodeSpec) string {
	switch {
	case spec.ProfileRef != nil:
		return spec.ProfileRef.Name
	case spec.Profile.AMD != nil:
		return spec.Profile.AMD.Compute + "/" + spec.Profile.AMD.Memory
	case spec.Profile.NVIDIA != nil:
		return strings.Trim(string(spec.Profile.NVIDIA.MIGConfig+"+"+spec.Profile.NVIDIA.DevicePluginConfig), "+")
	}
	return spec.Profile.Named()
}

// ended says whether the plan is Completed, or Degraded with no node that will move by itself.
func (p Plan) ended() bool {
	if p.Stale || p.Phase != infra.PlanCompleted && p.Phase != infra.PlanDegraded {
		return false
	}
	phases, held := map[infra.NodePhase]int32{}, 0
	for _, node := range p.Nodes {
		phases[node.Phase]++
		if node.Held || node.Reason == infra.ConditionRolledBack {
			held++
		}
	}
	// The summary lags behind the nodes, as it does just after a retry.
	if phases[infra.NodeSucceeded] != p.Summary.Succeeded || phases[infra.NodeFailed] != p.Summary.Failed {
		return false
	}
	return !slices.ContainsFunc(p.Nodes, func(node Node) bool {
		starting := node.Reason == "" || node.Reason == "RollingBack" || node.hasDeadline ||
			node.Reason == reasonWaitingForSlot && held < p.maxUnavailable
		return node.Phase.Active() || node.Phase == infra.NodePending && starting
	})
}

func conditionOf(conditions []metav1.Condition, typ string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(conditions, typ), metav1.Condition{})
}

func messageIfTrue(conditions []metav1.Condition, typ string) string {
	if condition := conditionOf(conditions, typ); condition.Status == metav1.ConditionTrue {
		return condition.Message
	}
	return ""
}

// neverNil returns a copy of a list that is [] in JSON, and not null, when it is empty.
func neverNil[T any](list []T) []T {
	return append([]T{}, list...)
}
