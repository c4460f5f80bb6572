package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning and DCM's ConfigMap", func() {
	It("adds a described layout once, to the ConfigMap that DCM mounts, and keeps every other byte", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		before, after := "{ \"owner\":\"ml <infra>\",\n\t\"gpu-config-profiles\": {\n\t\t", `"z":   `+
			DCMEntry("SPX", "NPS1", 8)+"\n\t}, \"n\": 1.50 }\n\n"
		config := DCMConfigMap("config-manager-config")
		config.Data = map[string]string{amd.ConfigKey: before + after, "notes": "keep"}
		Expect(K8s.Create(ctx, config)).To(Succeed())
		manager := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: amd.DCM}}
		Edit(ctx, manager, func() { manager.Spec.Template.Spec.Volumes[0].ConfigMap.Name = config.Name })
		first, second := AMDNode(fleet.MI300X("gpu-1")), AMDNode(fleet.MI300X("gpu-2"))
		AddAMDNodes(ctx, first, second)

		plan := NewPlan("quarters", InlineRule(AMDLayout("QPX", "NPS1")))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		added := `"kaiwo-qpx-nps1-8":` + DCMEntry("QPX", "NPS1", 8) + ",\n\t\t"
		Expect(Latest(ctx, config)()).
			To(HaveField("Data", Equal(map[string]string{amd.ConfigKey: before + added + after, "notes": "keep"})))
		for _, node := range []*corev1.Node{first, second} {
			Expect(Latest(ctx, node)()).To(Offer(fleet.GPU, 32))
			Expect(simulator.Record(node.Name).Runs).To(HaveEach("kaiwo-qpx-nps1-8"))
		}
	})

	It("adds nothing while a labelled node is failed, since DCM would run there again", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		failed, node := AMDNode(fleet.MI300X("failed"), amd.UnsupportedMode), AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, failed, node)
		Edit(ctx, failed, func() { failed.Labels[amd.ProfileLabel] = "cpx_nps1_all" })
		Eventually(ctx, Latest(ctx, failed)).Should(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "failure")))
		config := DCMConfigMap(amd.ConfigMap)
		Expect(Latest(ctx, config)()).To(HaveField("Data", HaveKey(amd.ConfigKey)))
		version := config.ResourceVersion

		plan := StartPlanFor(ctx, node, AMDLayout("DPX", "NPS1"), infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodePending, "run again on node failed", "failure"))
		Expect(Latest(ctx, config)()).To(HaveField("ResourceVersion", version))
		Expect(Latest(ctx, node)()).To(BeInService())

		Edit(ctx, failed, func() { delete(failed.Labels, amd.ProfileLabel) })
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(fleet.GPU, 16))
		Expect(simulator.Record(failed.Name).Runs).To(HaveLen(1))
	})

	It("waits for a new entry to reach DCM's file, and fails if DCM never knows the profile", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		late, never := AMDNode(fleet.MI300X("late")), AMDNode(fleet.MI300X("never"))
		late.Annotations[amd.MountDelayAnnotation] = "1h"
		never.Annotations[amd.MountDelayAnnotation] = "1h"
		AddAMDNodes(ctx, late, never)
		patient := StartPlanFor(ctx, late, AMDLayout("CPX", "NPS1"), infra.Timeouts{})
		hasty := StartPlanFor(ctx, never, AMDLayout("CPX", "NPS1"), infra.Timeouts{Apply: "4s"})
		Eventually(ctx, PartitioningOf(ctx, patient, late)).Should(BePhase(infra.NodeApplying, "may lag", "NonExistentProfile"))

		Edit(ctx, late, func() { late.Annotations[amd.MountDelayAnnotation] = "0s" })
		Eventually(ctx, PartitioningOf(ctx, hasty, never)).Should(BePhase(infra.NodeFailed, "Gave up", "NonExistentProfile"))
		// A second edit, now with no lag, brings the entry to the file.
		AddDCMProfiles(ctx, `"other": `+DCMEntry("SPX", "NPS1", 8))
		AwaitCompleted(ctx, patient)
		Expect(simulator.Record(late.Name).Reasons).To(HaveExactElements("NonExistentProfile", "SuccessfullyPartitioned"))
	})

	It("touches no node while the JSON is broken or has its profiles under the singular key", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, node)
		config := DCMConfigMap(amd.ConfigMap)
		Edit(ctx, config, func() { config.Data[amd.ConfigKey] = "{\n\"gpu-config-profiles\": {,}}" })
		plan := StartPlanFor(ctx, node, DCMProfile("mi300x-1gpu"), infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, "cannot read config.json", "line 2"))

		Edit(ctx, config, func() {
			config.Data[amd.ConfigKey] = `{"gpu-config-profile": {"mi300x-1gpu": {"partitions": 8, "compute-units-per-partition": 228}}}`
		})
		RetryPartitioning(ctx, plan, node)
		corrected := `{"gpu-config-profiles":{"mi300x-1gpu":` + DCMEntry("CPX", "NPS1", 8) + `}}`
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, "where DCM does not look", corrected))
		Expect(Latest(ctx, node)()).To(BeInService())
		Expect(simulator.Record(node.Name).Runs).To(BeEmpty())

		Edit(ctx, config, func() { config.Data[amd.ConfigKey] = corrected })
		RetryPartitioning(ctx, plan, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(fleet.GPU, 64))
	})
})
