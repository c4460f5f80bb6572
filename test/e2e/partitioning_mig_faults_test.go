package e2e

import (
	"context"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// Each node has a plan of its own, so they all run side by side while the specs look at one after another.
var _ = Describe("NVIDIA partitioning faults", Ordered, ContinueOnFailure, func() {
	const brief infra.Duration = "6s"
	halves := NVIDIALayout("all-3g.40gb", "")
	trials := map[string]struct {
		fault agents.Fault
		// slow is an annotation to set to a delay.
		slow     string
		profile  infra.ProfileSpec
		timeouts infra.Timeouts
	}{
		"old-success":   {slow: agents.AttemptDelayAnnotation, profile: halves},
		"stale-success": {fault: nvidia.StaleSuccess, profile: halves},
		"late-plugin":   {slow: agents.PublishDelayAnnotation, profile: halves},
		"busy":          {fault: nvidia.Busy, profile: halves},
		"left-paused":   {profile: halves},
		"lingering":     {fault: nvidia.PodsLinger, profile: halves, timeouts: infra.Timeouts{Apply: brief}},
		"no-reboot":     {fault: nvidia.RebootNeverComes, profile: halves, timeouts: infra.Timeouts{Apply: brief}},
		"vain-reboot":   {fault: nvidia.RebootInVain, profile: halves},
		"no-plugin":     {fault: nvidia.PluginNeverStarts, profile: halves, timeouts: infra.Timeouts{Operator: brief}},
		"no-devices":    {fault: nvidia.NoDevices, profile: halves, timeouts: infra.Timeouts{Verify: brief}},
		"not-shared":    {fault: nvidia.SharingIgnored, profile: NVIDIALayout("", "time-sliced"), timeouts: infra.Timeouts{Verify: brief}},
		"overruled":     {fault: nvidia.PodsLinger, profile: halves},
	}
	var simulator *nvidia.Simulator
	nodes, plans := map[string]*corev1.Node{}, map[string]*infra.PartitioningPlan{}

	BeforeAll(func(ctx context.Context) {
		simulator = StartNVIDIA(ctx, nvidia.Options{WithReboot: true})
		for name := range trials {
			nodes[name] = NVIDIANode(fleet.H100(name))
		}
		AddNVIDIANodes(ctx, slices.Collect(maps.Values(nodes))...)
		for name, t := range trials {
			node := nodes[name]
			Edit(ctx, node, func() {
				if agents.SetFaults(node, t.fault); t.slow != "" {
					node.Annotations[t.slow] = "4s"
				}
			})
			plans[name] = StartPlanFor(ctx, node, t.profile, t.timeouts)
		}
	})

	AfterEach(func() {
		for name := range trials {
			Expect(simulator.Record(name)).To(BeSafelyTriggered(), name)
		}
	})

	It("does not take a success that is written late for the new config's", func(ctx context.Context) {
		node, plan := nodes["stale-success"], plans["stale-success"]
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "for its last run"))
		SetFaults(ctx, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(fleet.NVIDIAGPU, 16))
	})

	DescribeTable("succeeds", func(ctx context.Context, name string) {
		AwaitCompleted(ctx, plans[name])
		Eventually(ctx, Latest(ctx, nodes[name])).Should(BeInService())
		Expect(nodes[name]).To(Offer(fleet.NVIDIAGPU, 16))
	},
		Entry("where the last config's success is still on the node", "old-success"),
		Entry("where success comes long before the devices", "late-plugin"),
	)

	DescribeTable("fails, and keeps the node cordoned", func(ctx context.Context, name, condition, reason string, texts ...string) {
		node, plan := nodes[name], plans[name]
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(And(BePhase(infra.NodeFailed, texts...), HaveCondition(condition, metav1.ConditionFalse, reason)))
		Expect(Latest(ctx, node)()).
			To(And(HaveField("Spec.Unschedulable", true), HaveField("Spec.Taints", ContainElement(HaveField("Key", keys.TaintFailed)))))
	},
		Entry("when the GPUs are busy", "busy", infra.ConditionProfileApplied, "MIGConfigFailed", "could not apply all-3g.40gb"),
		Entry("when pending lasts", "lingering", infra.ConditionProfileApplied,
			"WaitingForManager", "Gave up after 6s", "state is pending"),
		Entry("when rebooting lasts", "no-reboot", infra.ConditionProfileApplied,
			"WaitingForManager", "Gave up after 6s", "state is rebooting"),
		Entry("when a reboot does not help", "vain-reboot", infra.ConditionProfileApplied, "MIGConfigFailed", "paused"),
		Entry("when the plugin never returns", "no-plugin", infra.ConditionOperatorReady, "AgentsNotReady", nvidia.Plugin),
		Entry("when a ready plugin offers nothing", "no-devices", infra.ConditionVerified, "GPUResourcesNotFound", "no allocatable GPUs"),
		Entry("when the sharing config is not taken", "not-shared", infra.ConditionVerified,
			"AllocatableMismatch", "Expected 32 nvidia.com/gpu", "config-manager"),
	)

	It("fails when someone selects another config", func(ctx context.Context) {
		node, plan := nodes["overruled"], plans["overruled"]
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "state is pending"))
		Edit(ctx, node, func() { node.Labels[nvidia.ConfigLabel] = "all-2g.20gb" })
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, "is all-2g.20gb, not all-3g.40gb"))
	})

	It("brings back a plugin that a failure left paused, even if the manager then has nothing to change", func(ctx context.Context) {
		node, plan := nodes["left-paused"], plans["left-paused"]
		AwaitCompleted(ctx, plan)
		SetFaults(ctx, node, nvidia.Busy)
		Edit(ctx, plan, func() { plan.Spec.Rules[0].Profile = new(NVIDIALayout("all-2g.20gb", "")) })
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, "left NVIDIA's pods paused"))
		Eventually(ctx, Latest(ctx, node)).
			Should(And(Offer(fleet.NVIDIAGPU, 0), HaveField("Labels", Not(HaveKey("nvidia.com/gpu.product")))))
		Expect(node.Spec.Unschedulable).To(BeTrue())

		Reprofile(ctx, node, halves)
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), Offer(fleet.NVIDIAGPU, 16)))
		Expect(simulator.Record(node.Name).Changes).To(Equal(1))
	})

	It("tries the same config again once the NodePartitioning is deleted", func(ctx context.Context) {
		failed := map[string]int64{"busy": 16, "lingering": 16, "vain-reboot": 16, "no-plugin": 16, "no-devices": 16, "not-shared": 32}
		for name := range failed {
			Eventually(ctx, PartitioningOf(ctx, plans[name], nodes[name])).Should(BePhase(infra.NodeFailed))
			SetFaults(ctx, nodes[name])
			Edit(ctx, plans[name], func() { plans[name].Spec.Timeouts = infra.Timeouts{} })
			Eventually(ctx, Latest(ctx, plans[name])).Should(HaveField("Status.ObservedGeneration", plans[name].Generation))
			RetryPartitioning(ctx, plans[name], nodes[name])
		}
		for name, devices := range failed {
			AwaitCompleted(ctx, plans[name])
			Eventually(ctx, Latest(ctx, nodes[name])).Should(And(BeInService(), Offer(fleet.NVIDIAGPU, devices)), name)
			Expect(nodes[name].Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen), HaveKey(driver.Memo)))
		}
		Expect(simulator.Record("vain-reboot").Reboots).To(Equal(1))
	})
})
