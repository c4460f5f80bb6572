package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// These tests are about DCM's ConfigMap, to which Kaiwo adds the profiles that describe a layout.

func TestALayoutIsAddedOnceToTheMountedConfigMapAndEveryOtherByteStays(t *testing.T) {
	Run(t, func(c *Cluster) {
		c.InstallAMD(amd.Options{})
		before := "{ \"owner\":\"ml <infra>\",\n\t\"gpu-config-profiles\": {\n\t\t"
		after := `"z":   ` + DCMProfileJSON("SPX", "NPS1", 8) + "\n\t}, \"n\": 1.50 }\n\n"
		config := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: "config-manager-config"},
			Data:       map[string]string{amd.ConfigKey: before + after, "notes": "keep"},
		}
		c.Create(config)
		manager := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: amd.DCM}}
		c.Edit(manager, func() { manager.Spec.Template.Spec.Volumes[0].ConfigMap.Name = config.Name })
		nodes := []*corev1.Node{c.AddAMDNode(fleet.MI300X("a")), c.AddAMDNode(fleet.MI300X("b"))}

		c.Start(NewPlan("quarters", AMDLayout("QPX", "NPS1")))
		added := `"kaiwo-qpx-nps1-8":` + DCMProfileJSON("QPX", "NPS1", 8) + ",\n\t\t"
		c.Expect(c.Get(config)).To(HaveField("Data", Equal(map[string]string{amd.ConfigKey: before + added + after, "notes": "keep"})))
		for _, node := range nodes {
			c.Expect(c.Get(node)).To(Serve(fleet.GPU, 32))
			c.Expect(c.AMD.Record(node.Name).Runs).To(HaveEach("kaiwo-qpx-nps1-8"))
		}
	})
}

func TestNothingIsAddedWhileDCMWouldRunAgainOnAFailedNode(t *testing.T) {
	Run(t, func(c *Cluster) {
		failed, node := c.AddAMDNode(fleet.MI300X("failed"), amd.UnsupportedMode), c.AddAMDNode(fleet.MI300X("gpu"))
		c.Label(failed, amd.ProfileLabel, "cpx_nps1_all")
		c.Settle()
		config := c.DCMConfig()

		c.Apply(AMDLayout("DPX", "NPS1"), node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodePending, "run again on node failed", "failure"))
		c.Expect(c.DCMConfig()).To(Equal(config))
		c.Expect(c.Get(node)).To(BeInService())

		c.Edit(failed, func() { delete(failed.Labels, amd.ProfileLabel) })
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 16))
		c.Expect(c.AMD.Record(failed.Name).Runs).To(HaveLen(1))
	})
}

func TestANewEntryGetsThreeMinutesToReachDCMsFile(t *testing.T) {
	RunEach(t, map[string]time.Duration{"in time": 2 * time.Minute, "too late": time.Hour}, func(c *Cluster, lag time.Duration) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Annotate(node, amd.MountDelayAnnotation, lag.String())
		c.Apply(split, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeApplying, "may lag", "NonExistentProfile"))
		if lag > 3*time.Minute {
			expectFailureAfter(c, node, 3*time.Minute)
			c.Expect(c.NodePartitioning(node)).To(HaveReason("NonExistentProfile"))
			return
		}
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.AMD.Record(node.Name).Reasons).To(HaveExactElements("NonExistentProfile", "SuccessfullyPartitioned"))
	})
}

func TestNoNodeIsTouchedWhileTheJSONIsBrokenOrMisspelt(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		config := c.DCMConfig()
		setConfig := func(text string) {
			c.Edit(config, func() { config.Data[amd.ConfigKey] = text })
			c.Wait(time.Second)
		}
		setConfig("{\n\"gpu-config-profiles\": {,}}")
		c.Apply(Named("mi300x-1gpu"), node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed, "cannot read config.json", "line 2"))

		setConfig(`{"gpu-config-profile": {"mi300x-1gpu": {"partitions": 8, "compute-units-per-partition": 228}}}`)
		c.Retry(node)
		corrected := `{"gpu-config-profiles":{"mi300x-1gpu":` + DCMProfileJSON("CPX", "NPS1", 8) + `}}`
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed, "where DCM does not look", corrected))
		c.Expect(c.MostOutOfService()).To(BeZero())
		c.Expect(c.AMD.Record(node.Name).Runs).To(BeEmpty())

		setConfig(corrected)
		c.Retry(node)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}
