package e2e

import (
	"cmp"
	"context"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// Each node has a plan of its own, so they all run side by side while the specs look at one after another.
var _ = Describe("Partitioning faults", Ordered, ContinueOnFailure, func() {
	const brief infra.Duration = "6s"
	cpx := DCMProfile("cpx_nps4_all")
	// Unlike AMD's own profiles this one states its count, as older generations of DCM demand.
	counted := DCMProfile("counted")
	exactly64 := cpx
	exactly64.ExpectedResources = corev1.ResourceList{fleet.GPU: resource.MustParse("64")}

	type trial struct {
		fault      agents.Fault
		generation amd.Generation
		// before is a profile that DCM has applied already.
		before                   string
		attemptDelay, retryDelay string
		profile                  infra.ProfileSpec
		timeouts                 infra.Timeouts
	}
	trials := map[string]trial{
		"old-success":   {generation: amd.GenerationA, before: "whole", attemptDelay: "3s", profile: counted},
		"stale-success": {fault: amd.StaleSuccess, generation: amd.GenerationB, before: "whole", attemptDelay: "5s", profile: counted},
		"late-result":   {fault: amd.LateResult, before: "default", attemptDelay: "5s", profile: cpx},
		"lost-write":    {fault: amd.LostStateWrite, profile: cpx},
		"memory-only":   {before: "cpx_nps1_all", profile: cpx},
		"short-allowed": {fault: amd.OneDeviceShort, profile: cpx},
		"busy-a-while":  {fault: amd.Busy, generation: amd.GenerationB, retryDelay: "3s", profile: counted},
		"lost-success":  {fault: amd.Busy, generation: amd.GenerationB, retryDelay: "3s", profile: counted},
		"deleted":       {fault: amd.Busy, retryDelay: "3s", profile: cpx},
		"busy-for-good": {fault: amd.Busy, retryDelay: "0s", profile: cpx},
		"silent":        {attemptDelay: "1h", profile: cpx, timeouts: infra.Timeouts{Apply: brief}},
		"refused-mode":  {fault: amd.UnsupportedMode, profile: cpx},
		"retried-mode": {
			fault: amd.UnsupportedMode, generation: amd.GenerationA, profile: counted, timeouts: infra.Timeouts{Apply: brief},
		},
		"no-count":   {generation: amd.GenerationB, profile: cpx},
		"short":      {fault: amd.OneDeviceShort, profile: exactly64, timeouts: infra.Timeouts{Verify: brief}},
		"unseen":     {fault: amd.PartitionsUnseen, profile: cpx, timeouts: infra.Timeouts{Verify: brief}},
		"no-devices": {fault: amd.NoDevices, profile: cpx, timeouts: infra.Timeouts{Verify: brief}},
		"no-plugin":  {fault: amd.PluginNeverStarts, profile: cpx, timeouts: infra.Timeouts{Operator: brief}},
	}
	var simulator *amd.Simulator
	nodes, plans := map[string]*corev1.Node{}, map[string]*infra.PartitioningPlan{}

	BeforeAll(func(ctx context.Context) {
		simulator = StartAMD(ctx, amd.Options{})
		AddDCMProfiles(ctx, `"counted": `+DCMEntry("CPX", "NPS4", 8), `"whole": `+DCMEntry("SPX", "NPS1", 8))
		for name, t := range trials {
			builder := fleet.MI300X(name)
			if t.before == "cpx_nps1_all" {
				builder = fleet.MI300XCPX(name)
			}
			nodes[name] = AMDNode(builder)
			nodes[name].Annotations[amd.GenerationAnnotation] = string(t.generation)
		}
		AddAMDNodes(ctx, slices.Collect(maps.Values(nodes))...)
		for name, t := range trials {
			node := nodes[name]
			if t.before != "" {
				Edit(ctx, node, func() { node.Labels[amd.ProfileLabel] = t.before })
				Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "success")))
			}
			Edit(ctx, node, func() {
				agents.SetFaults(node, t.fault)
				node.Annotations[agents.AttemptDelayAnnotation] = cmp.Or(t.attemptDelay, "0s")
				node.Annotations[amd.RetryDelayAnnotation] = t.retryDelay
			})
		}
		for name, t := range trials {
			plans[name] = StartPlanFor(ctx, nodes[name], t.profile, t.timeouts)
		}
	})

	It("waits out a failure that turns to success", func(ctx context.Context) {
		node, plan := nodes["busy-a-while"], plans["busy-a-while"]
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "failure")))
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "PartitionRetrying", "busy"))
		SetFaults(ctx, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 64)))
		Expect(simulator.Record(node.Name).Runs).To(HaveLen(1))
	})

	It("does so too if the write of that success is lost, and the label still says failure", func(ctx context.Context) {
		node, plan := nodes["lost-success"], plans["lost-success"]
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "failure")))
		SetFaults(ctx, node, amd.LostStateWrite)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 64)))
		Expect(node.Labels).NotTo(HaveKey(amd.StateLabel))
	})

	It("fails a node that is deleted midway, and keeps no finalizer", func(ctx context.Context) {
		node, plan := nodes["deleted"], plans["deleted"]
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "busy"))
		Expect(K8s.Delete(ctx, node)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(And(
			BePhase(infra.NodeFailed, "was deleted during the phase Applying"), HaveField("Finalizers", BeEmpty()),
		))
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanDegraded, "was deleted"))
	})

	DescribeTable("succeeds", func(ctx context.Context, name string, devices int) {
		AwaitCompleted(ctx, plans[name])
		Expect(Latest(ctx, nodes[name])()).To(And(BeInService(), Offer(fleet.GPU, int64(devices))))
		Expect(simulator.Record(name).Modes).To(HaveEach("CPX/NPS4"))
	},
		Entry("where the last profile's success is still on the node", "old-success", 64),
		Entry("where that success is written after the new run has begun", "stale-success", 64),
		Entry("where the last profile's event comes late too", "late-result", 64),
		Entry("where DCM's write of its state is lost", "lost-write", 64),
		Entry("where only the memory mode changes, which no label shows", "memory-only", 64),
		Entry("with 63 devices, if the profile expects no number", "short-allowed", 63),
	)

	DescribeTable("fails, and keeps the node cordoned and tainted",
		func(ctx context.Context, name, condition, reason string, texts ...string) {
			node, plan := nodes[name], plans[name]
			Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(And(
				BePhase(infra.NodeFailed, texts...), HaveCondition(condition, metav1.ConditionFalse, reason),
			))
			Expect(Latest(ctx, node)()).To(And(HaveField("Spec.Unschedulable", true),
				HaveField("Spec.Taints", ContainElement(HaveField("Key", BeElementOf(amd.Taint, keys.TaintFailed)))),
			))
			Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanDegraded, texts...))
			Eventually(ctx, EventsOf(ctx, node)).Should(ContainElement(And(HavePrefix("PartitioningFailed"), ContainSubstring(texts[0]))))
		},
		Entry("when DCM gives up on a busy GPU", "busy-for-good", infra.ConditionProfileApplied, "PartitionFailure", "busy"),
		Entry("when DCM never answers", "silent", infra.ConditionProfileApplied, "WaitingForManager", "no result for cpx_nps4_all"),
		Entry("when DCM refuses a mode that the hardware lacks", "refused-mode",
			infra.ConditionProfileApplied, "InvalidProfileInfo", "does not support"),
		Entry("when an old DCM keeps trying such a mode", "retried-mode",
			infra.ConditionProfileApplied, "PartitionRetrying", "does not support", "Gave up after 6s"),
		Entry("when an old DCM refuses a profile without a count", "no-count",
			infra.ConditionProfileApplied, "InvalidProfileInfo", "do not add up"),
		Entry("with 63 devices where 64 are expected", "short", infra.ConditionVerified,
			"AllocatableMismatch", "Expected 64 amd.com/gpu; the node offers 63", "BMC"),
		Entry("with 8 devices for 64", "unseen", infra.ConditionVerified,
			"AllocatableMismatch", "Expected 64 devices", "offers 8 amd.com/gpu", "1.31.0.9"),
		Entry("when a ready plugin offers nothing", "no-devices", infra.ConditionVerified, "GPUResourcesNotFound", "no allocatable GPUs"),
		Entry("when the plugin never returns", "no-plugin", infra.ConditionOperatorReady, "AgentsNotReady", amd.Plugin),
	)

	It("tries a failed node again once its NodePartitioning is deleted", func(ctx context.Context) {
		failedInEachPhase := []string{"busy-for-good", "no-plugin", "unseen"}
		for _, name := range failedInEachPhase {
			Eventually(ctx, PartitioningOf(ctx, plans[name], nodes[name])).Should(BePhase(infra.NodeFailed))
			SetFaults(ctx, nodes[name])
			Edit(ctx, plans[name], func() { plans[name].Spec.Timeouts = infra.Timeouts{} })
			Eventually(ctx, Latest(ctx, plans[name])).Should(HaveField("Status.ObservedGeneration", plans[name].Generation))
			RetryPartitioning(ctx, plans[name], nodes[name])
		}
		for _, name := range failedInEachPhase {
			AwaitCompleted(ctx, plans[name])
			Eventually(ctx, Latest(ctx, nodes[name])).Should(And(BeInService(), Offer(fleet.GPU, 64)))
			Expect(nodes[name].Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen)))
		}
	})
})
