package harness

import (
	"context"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// StartNVIDIA installs NVIDIA's agents for one spec or Ordered container.
func StartNVIDIA(ctx context.Context, options nvidia.Options) *nvidia.Simulator {
	GinkgoHelper()
	simulator, err := nvidia.Start(ctx, Box.Config, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(simulator.Stop)
	return simulator
}

// NVIDIANode builds a node for NVIDIA's stack, on which its agents answer at once.
func NVIDIANode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	node := builder.Label(nvidia.DeployPlugin, "true").Label(nvidia.DeployDiscovery, "true").WithoutLabels(nvidia.StateLabel).Node()
	if node.Labels[nvidia.ConfigLabel] != "" {
		node.Labels[nvidia.DeployManager] = "true"
	}
	node.Annotations = map[string]string{agents.AttemptDelayAnnotation: "0s", agents.PublishDelayAnnotation: "0s"}
	agents.SetFaults(node, faults...)
	return node
}

// MIGCapable is a node with 8 whole GPUs.
func MIGCapable(name, product string, mib int64) fleet.Builder {
	return fleet.H100(name).Label("nvidia.com/gpu.product", product).Label("nvidia.com/gpu.memory", strconv.FormatInt(mib, 10))
}

// AddNVIDIANodes is AddNodes that also waits until NVIDIA's agents have done their first work.
func AddNVIDIANodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	AddNodes(ctx, nodes...)
	for _, node := range nodes {
		AwaitNVIDIA(ctx, node)
	}
}

// AwaitNVIDIA waits until NVIDIA's agents run on a node and have done their first work.
func AwaitNVIDIA(ctx context.Context, node *corev1.Node) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(Latest(ctx, node)()).To(HaveField("Labels", HaveKey("nvidia.com/mps.capable")))
		var sets appsv1.DaemonSetList
		g.Expect(K8s.List(ctx, &sets, client.InNamespace(nvidia.Namespace))).To(Succeed())
		want := 0
		for _, set := range sets.Items {
			if !driver.Selects(&set.Spec.Template.Spec, node) {
				continue
			}
			want++
			if set.Name == nvidia.Manager {
				g.Expect(node.Labels).To(HaveKeyWithValue(nvidia.StateLabel, "success"))
			}
		}
		var pods corev1.PodList
		g.Expect(K8s.List(ctx, &pods, client.InNamespace(nvidia.Namespace), client.MatchingFields{"spec.nodeName": node.Name})).
			To(Succeed())
		g.Expect(pods.Items).To(And(HaveLen(want), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
	}).Should(Succeed())
}

// NVIDIALayout is a profile that names a config of the MIG manager, one of the device plugin, or both.
func NVIDIALayout(migConfig, pluginConfig infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{NVIDIA: &infra.NVIDIALayout{MIGConfig: migConfig, DevicePluginConfig: pluginConfig}}
}

// BeSafelyTriggered matches the record of a node on which no config was selected under running work.
func BeSafelyTriggered() types.GomegaMatcher {
	return And(HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUncordoned", false),
		HaveField("GuardRemoved", false), HaveField("RebootedBeside", BeEmpty()))
}
