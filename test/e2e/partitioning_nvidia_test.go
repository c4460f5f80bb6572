package e2e

import (
	"context"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

func startNVIDIA(ctx context.Context, options nvidia.Options) *nvidia.Simulator {
	GinkgoHelper()
	simulator, err := nvidia.Start(ctx, box.Config, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(simulator.Stop)
	return simulator
}

// nvidiaNode builds a node for NVIDIA's stack, on which its agents answer at once.
func nvidiaNode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	node := builder.Label(nvidia.DeployPlugin, "true").Label(nvidia.DeployDiscovery, "true").WithoutLabels(nvidia.StateLabel).Node()
	if node.Labels[nvidia.ConfigLabel] != "" {
		node.Labels[nvidia.DeployManager] = "true"
	}
	node.Annotations = map[string]string{agents.AttemptDelayAnnotation: "0s", agents.PublishDelayAnnotation: "0s"}
	agents.SetFaults(node, faults...)
	return node
}

// migCapable is a node with 8 whole GPUs.
func migCapable(name, product string, mib int64) fleet.Builder {
	return fleet.H100(name).Label("nvidia.com/gpu.product", product).Label("nvidia.com/gpu.memory", strconv.FormatInt(mib, 10))
}

// addNVIDIANodes is addNodes that also waits until NVIDIA's agents have done their first work.
func addNVIDIANodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	addNodes(ctx, nodes...)
	for _, node := range nodes {
		awaitNVIDIA(ctx, node)
	}
}

func awaitNVIDIA(ctx context.Context, node *corev1.Node) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(latest(ctx, node)()).To(HaveField("Labels", HaveKey("nvidia.com/mps.capable")))
		want := 2
		if node.Labels[nvidia.DeployManager] != "" {
			want++
			g.Expect(node.Labels).To(HaveKeyWithValue(nvidia.StateLabel, "success"))
		}
		var pods corev1.PodList
		g.Expect(k8s.List(ctx, &pods, client.InNamespace(nvidia.Namespace), client.MatchingFields{"spec.nodeName": node.Name})).To(Succeed())
		g.Expect(pods.Items).To(And(HaveLen(want), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
	}).Should(Succeed())
}

func nvidiaLayout(migConfig, pluginConfig infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{NVIDIA: &infra.NVIDIALayout{MIGConfig: migConfig, DevicePluginConfig: pluginConfig}}
}

// beSafelyTriggered matches the record of a node on which no config was selected under running work.
func beSafelyTriggered() types.GomegaMatcher {
	return And(HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUncordoned", false), HaveField("GuardRemoved", false), HaveField("RebootedBeside", BeEmpty()))
}

// runBarePod puts a pod on a node, with one device unless the resource is empty.
func runBarePod(ctx context.Context, name string, node *corev1.Node, device corev1.ResourceName) *corev1.Pod {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "main", Image: "busybox"}}}}
	if device != "" {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{device: resource.MustParse("1")}
	}
	Expect(k8s.Create(ctx, pod)).To(Succeed())
	return pod
}

func predict(ctx context.Context, manager driver.Manager, node *corev1.Node, profile infra.ProfileSpec) (resolution driver.Resolution) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(latest(ctx, node)()).Error().NotTo(HaveOccurred())
		var err error
		resolution, err = manager.New(k8s, k8s, settings.Default()).Resolve(ctx, node, profile)
		g.Expect(err).NotTo(HaveOccurred())
	}).Should(Succeed())
	return resolution
}

func devicesOn(ctx context.Context, node *corev1.Node) []inspect.Devices {
	GinkgoHelper()
	Expect(latest(ctx, node)()).Error().NotTo(HaveOccurred())
	shape, err := inspect.New(settings.Default()).Node(node)
	Expect(err).NotTo(HaveOccurred())
	return shape.Devices
}

// reprofile gives a node's own plan a profile, and waits for that. The plan need not exist yet.
func reprofile(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) {
	GinkgoHelper()
	plan := newPlan(node.Name, inlineRule(profile, node))
	if err := k8s.Create(ctx, plan); !apierrors.IsAlreadyExists(err) {
		Expect(err).NotTo(HaveOccurred())
	} else {
		edit(ctx, plan, func() {
			plan.Spec.Rules, plan.Spec.Timeouts = []infra.Rule{inlineRule(profile, node)}, infra.Timeouts{}
		})
	}
	awaitCompleted(ctx, plan)
}

// offers are devices by resource name.
type offers = map[corev1.ResourceName]int64

// expectChange applies a profile, and checks the node against both the given devices and the driver's prediction.
func expectChange(ctx context.Context, manager driver.Manager, node *corev1.Node, profile infra.ProfileSpec, want offers) {
	GinkgoHelper()
	predicted := predict(ctx, manager, node, profile)
	reprofile(ctx, node, profile)
	Expect(devicesOn(ctx, node)).To(And(Equal(predicted.Devices), HaveLen(len(want))))
	expectQuota(ctx, node, want)
}

// expectQuota takes a node that has its flavor to itself.
func expectQuota(ctx context.Context, node *corev1.Node, want offers) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(latest(ctx, node)()).To(beInService())
		queue := &kueue.ClusterQueue{}
		g.Expect(k8s.Get(ctx, client.ObjectKey{Name: defaultQueue}, queue)).To(Succeed())
		for name, count := range want {
			quota := nominalQuota(queue, node.Labels[keys.NodePool], name)
			g.Expect(node).To(offer(name, count))
			g.Expect(quota.Value()).To(Equal(count), "quota of %s", name)
		}
	}).Should(Succeed())
}
