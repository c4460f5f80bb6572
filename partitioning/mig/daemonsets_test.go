package mig

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

// running returns a DaemonSet with one container.
func running(name, container, image string, command ...string) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "gpu", Name: name}}
	set.Spec.Template.Spec.Containers = []corev1.Container{{Name: container, Image: "registry.example/" + image + ":v1", Command: command}}
	return set
}

func TestDaemonSetsAreFoundByWhatTheyRun(t *testing.T) {
	const image = "nvidia/k8s-device-plugin"
	chart := func(release string) []client.Object {
		return []client.Object{
			running(release, "nvidia-device-plugin-ctr", image, "nvidia-device-plugin"),
			running(release+"-gpu-feature-discovery", "gpu-feature-discovery-ctr", image, "gpu-feature-discovery"),
			running(release+"-mps-control-daemon", "mps-control-daemon-ctr", image, "mps-control-daemon"),
			running(release+"-node-feature-discovery-worker", "worker", "nfd/node-feature-discovery", "nfd-worker"),
		}
	}
	hami := running("hami-device-plugin", "device-plugin", "projecthami/hami", "nvidia-device-plugin")
	hami.Spec.Template.Labels = map[string]string{"app.kubernetes.io/component": "hami-device-plugin"}
	for name, tc := range map[string]struct {
		sets []client.Object
		// want names the manager, the plugin, feature discovery, the kernel driver and the MPS control daemon.
		want [5]string
	}{
		"the chart under its own name": {chart("nvidia-device-plugin"), [5]string{
			1: "nvidia-device-plugin", 2: "nvidia-device-plugin-gpu-feature-discovery", 4: "nvidia-device-plugin-mps-control-daemon",
		}},
		"the chart under any other": {chart("gpus"), [5]string{1: "gpus", 2: "gpus-gpu-feature-discovery", 4: "gpus-mps-control-daemon"}},
		"the operator, through scripts": {[]client.Object{
			running("a", "nvidia-mig-manager", "mirror/one", "/bin/sh", "-c", "/bin/entrypoint.sh"),
			running("b", "nvidia-device-plugin", "mirror/two", "/bin/sh", "-c", "/bin/entrypoint.sh"),
			running("c", "gpu-feature-discovery", image, "gpu-feature-discovery"),
			running("d", "nvidia-driver-ctr", "mirror/three", "nvidia-driver"),
		}, [5]string{"a", "b", "c", "d"}},
		"images alone": {[]client.Object{
			running("a", "main", "nvidia/cloud-native/k8s-mig-manager"), running("b", "main", image),
			running("c", "main", "nvidia/gpu-feature-discovery"),
		}, [5]string{"a", "b", "c"}},
		"other plugins": {[]client.Object{
			hami, running("amd", "main", "rocm/k8s-device-plugin"),
			running("gke", "nvidia-gpu-device-plugin", "gke", "nvidia-gpu-device-plugin"),
		}, [5]string{}},
	} {
		d := &migDriver{cached: fake.NewClientBuilder().WithObjects(tc.sets...).Build(), namespaces: []string{"gpu"}}
		s, err := d.daemonSetsOn(t.Context(), h100.Node())
		var got [5]string
		for i, set := range []*appsv1.DaemonSet{s.manager, s.plugin, s.discovery, s.kernelDriver, s.mpsDaemon} {
			if set != nil {
				got[i] = set.Name
			}
		}
		if err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
}

func TestTheKubeletIsStoppedWhereTheDriverIsOnTheHost(t *testing.T) {
	g, manager := NewWithT(t), running("manager", "main", "manager")
	g.Expect(daemonSets{manager: manager}.stopsKubelet(h100.Node())).To(BeTrue())
	g.Expect(daemonSets{manager: manager, kernelDriver: &appsv1.DaemonSet{}}.stopsKubelet(h100.Node())).To(BeFalse())
	manager.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "WITH_SHUTDOWN_HOST_GPU_CLIENTS", Value: "false"}}
	g.Expect(daemonSets{manager: manager}.stopsKubelet(h100.Node())).To(BeFalse())
}

func TestSharingIsRefusedIfFeatureDiscoveryLacksTheConfigs(t *testing.T) {
	g, plugin := NewWithT(t), running("plugin", "main", "plugin")
	plugin.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "available-configs", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "configs"}},
	}}}
	s, node := daemonSets{plugin: plugin, discovery: running("discovery", "main", "discovery")}, h100.Node()
	g.Expect(clientless.checkSharing(node, s, single, pluginConfig{method: timeSlicing})).
		To(MatchError(ContainSubstring("gpu/discovery has none")))
	g.Expect(clientless.checkSharing(node, s, single, pluginConfig{})).To(Succeed())
}

func TestMPSNeedsAControlDaemonThatCanComeToTheNode(t *testing.T) {
	g, node, config := NewWithT(t), h100.Node(), pluginConfig{method: mps}
	s := daemonSets{plugin: running("plugin", "main", "plugin")}
	g.Expect(clientless.checkSharing(node, s, single, config)).
		To(MatchError(ContainSubstring("No DaemonSet of NVIDIA's MPS control daemon")))
	s.mpsDaemon = running("mps", "main", "mps")
	g.Expect(clientless.checkSharing(node, s, single, config)).To(Succeed())
	node.Spec.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	g.Expect(clientless.checkSharing(node, s, single, config)).To(MatchError(ContainSubstring("gpu/mps does not tolerate")))
}

func TestAPluginThatTheManagerCannotPauseIsWarnedOf(t *testing.T) {
	g, s := NewWithT(t), daemonSets{plugin: running("plugin", "main", "plugin")}
	node := h100.Label(deployPrefix+"device-plugin", "true").Node()
	g.Expect(s.managerWarnings(node, false)).To(ConsistOf(ContainSubstring("cannot pause DaemonSet gpu/plugin")))
	s.plugin.Spec.Template.Spec.NodeSelector = map[string]string{deployPrefix + "device-plugin": "true"}
	g.Expect(s.managerWarnings(node, false)).To(BeEmpty())
}
