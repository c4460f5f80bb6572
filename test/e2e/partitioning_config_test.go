package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning with AMD's device plugin from its Helm chart", func() {
	It("finds the plugin and the labeller, and splits a node", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{Chart: true})
		node := AMDNode(fleet.MI300X("gpu"))
		AddAMDNodes(ctx, node)

		plan := NewPlan("halves", InlineRule(AMDLayout("DPX", "NPS2")))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(fleet.GPU, 16))
	})
})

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
})
