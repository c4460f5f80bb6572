package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning and DCM's ConfigMap", func() {
	It("adds a described layout once, to the ConfigMap that DCM mounts, and keeps every other byte", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		before, after := "{ \"owner\":\"ml <infra>\",\n\t\"gpu-config-profiles\": {\n\t\t", `"z":   `+dcmEntry("SPX", "NPS1", 8)+"\n\t}, \"n\": 1.50 }\n\n"
		config := dcmConfigMap("config-manager-config")
		config.Data = map[string]string{amd.ConfigKey: before + after, "notes": "keep"}
		Expect(k8s.Create(ctx, config)).To(Succeed())
		manager := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: amd.DCM}}
		edit(ctx, manager, func() { manager.Spec.Template.Spec.Volumes[0].ConfigMap.Name = config.Name })
		first, second := amdNode(fleet.MI300X("gpu-1")), amdNode(fleet.MI300X("gpu-2"))
		addAMDNodes(ctx, first, second)

		plan := newPlan("quarters", inlineRule(layout("QPX", "NPS1")))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		added := `"kaiwo-qpx-nps1-8":` + dcmEntry("QPX", "NPS1", 8) + ",\n\t\t"
		Expect(latest(ctx, config)()).To(HaveField("Data", Equal(map[string]string{amd.ConfigKey: before + added + after, "notes": "keep"})))
		for _, node := range []*corev1.Node{first, second} {
			Expect(latest(ctx, node)()).To(offer(fleet.GPU, 32))
			Expect(simulator.Record(node.Name).Runs).To(HaveEach("kaiwo-qpx-nps1-8"))
		}
	})

	It("adds nothing while a labelled node is failed, since DCM would run there again", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		failed, node := amdNode(fleet.MI300X("failed"), amd.UnsupportedMode), amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, failed, node)
		edit(ctx, failed, func() { failed.Labels[amd.ProfileLabel] = "cpx_nps1_all" })
		Eventually(ctx, latest(ctx, failed)).Should(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "failure")))
		config := dcmConfigMap(amd.ConfigMap)
		Expect(latest(ctx, config)()).To(HaveField("Data", HaveKey(amd.ConfigKey)))
		version := config.ResourceVersion

		plan := startPlanFor(ctx, node, layout("DPX", "NPS1"), infra.Timeouts{})
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodePending, "run again on node failed", "failure"))
		Expect(latest(ctx, config)()).To(HaveField("ResourceVersion", version))
		Expect(latest(ctx, node)()).To(beInService())

		edit(ctx, failed, func() { delete(failed.Labels, amd.ProfileLabel) })
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(offer(fleet.GPU, 16))
		Expect(simulator.Record(failed.Name).Runs).To(HaveLen(1))
	})

	It("waits for a new entry to reach DCM's file, and fails if DCM never knows the profile", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		late, never := amdNode(fleet.MI300X("late")), amdNode(fleet.MI300X("never"))
		late.Annotations[amd.MountDelayAnnotation] = "1h"
		never.Annotations[amd.MountDelayAnnotation] = "1h"
		addAMDNodes(ctx, late, never)
		patient := startPlanFor(ctx, late, layout("CPX", "NPS1"), infra.Timeouts{})
		hasty := startPlanFor(ctx, never, layout("CPX", "NPS1"), infra.Timeouts{Apply: "4s"})
		Eventually(ctx, partitioningOf(ctx, patient, late)).Should(bePhase(infra.NodeApplying, "may lag", "NonExistentProfile"))

		edit(ctx, late, func() { late.Annotations[amd.MountDelayAnnotation] = "0s" })
		Eventually(ctx, partitioningOf(ctx, hasty, never)).Should(bePhase(infra.NodeFailed, "Gave up", "NonExistentProfile"))
		// A second edit, now with no lag, brings the entry to the file.
		addDCMProfiles(ctx, `"other": `+dcmEntry("SPX", "NPS1", 8))
		awaitCompleted(ctx, patient)
		Expect(simulator.Record(late.Name).Reasons).To(HaveExactElements("NonExistentProfile", "SuccessfullyPartitioned"))
	})

	It("touches no node while the JSON is broken or has its profiles under the singular key", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		config := dcmConfigMap(amd.ConfigMap)
		edit(ctx, config, func() { config.Data[amd.ConfigKey] = "{\n\"gpu-config-profiles\": {,}}" })
		plan := startPlanFor(ctx, node, dcmProfile("mi300x-1gpu"), infra.Timeouts{})
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, "cannot read config.json", "line 2"))

		edit(ctx, config, func() {
			config.Data[amd.ConfigKey] = `{"gpu-config-profile": {"mi300x-1gpu": {"partitions": 8, "compute-units-per-partition": 228}}}`
		})
		retryPartitioning(ctx, plan, node)
		corrected := `{"gpu-config-profiles":{"mi300x-1gpu":` + dcmEntry("CPX", "NPS1", 8) + `}}`
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, "where DCM does not look", corrected))
		Expect(latest(ctx, node)()).To(beInService())
		Expect(simulator.Record(node.Name).Runs).To(BeEmpty())

		edit(ctx, config, func() { config.Data[amd.ConfigKey] = corrected })
		retryPartitioning(ctx, plan, node)
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(offer(fleet.GPU, 64))
	})
})

func dcmConfigMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: name}}
}

// dcmEntry is the JSON of a profile with one mode.
func dcmEntry(compute, memory string, gpus int) string {
	return fmt.Sprintf(`{"profiles":[{"computePartition":%q,"memoryPartition":%q,"numGPUsAssigned":%d}]}`, compute, memory, gpus)
}

// addDCMProfiles adds members, each a quoted name and its JSON, to those that AMD ships.
func addDCMProfiles(ctx context.Context, members ...string) {
	GinkgoHelper()
	const opening = `"gpu-config-profiles": {`
	config := dcmConfigMap(amd.ConfigMap)
	edit(ctx, config, func() {
		config.Data[amd.ConfigKey] = strings.Replace(config.Data[amd.ConfigKey], opening, opening+strings.Join(members, ",")+",", 1)
	})
}
