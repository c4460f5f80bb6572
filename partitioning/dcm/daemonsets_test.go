package dcm

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func running(name, image string, command ...string) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{}
	set.Namespace, set.Name = "kube-system", name
	set.Spec.Template.Spec.Containers = []corev1.Container{{Image: image, Command: command}}
	return set
}

func withPodLabel(key, value string, set *appsv1.DaemonSet) *appsv1.DaemonSet {
	set.Spec.Template.Labels = map[string]string{key: value}
	return set
}

func TestAMDsDaemonSetsAreFoundHoweverTheyAreInstalled(t *testing.T) {
	const plugin, dcm, mirrored = "docker.io/rocm/k8s-device-plugin", "docker.io/rocm/device-config-manager", "example.com/copy:7"
	others := []client.Object{
		running("nvidia-device-plugin", "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"),
		withPodLabel("daemonset-name", "z", running("z-metrics-exporter", "rocm/device-metrics-exporter")),
	}
	// Each install has DCM, the device plugin and the labeller, in that order.
	for name, sets := range map[string][3]*appsv1.DaemonSet{
		"by Helm charts": {
			running("x-amdgpu-device-config-manager", dcm+":v1.4.0"),
			running("amd-gpu-device-plugin-daemonset", plugin+":1.31.0.9"),
			running("amd-gpu-labeller-daemonset", plugin+":labeller-1.31.0.9", "./k8s-node-labeller"),
		},
		"under other names": {
			running("a", dcm+"@sha256:00"), running("b", plugin), running("c", plugin+":labeller-latest"),
		},
		"on OpenShift": {
			running("a", dcm), running("b", plugin+":rhubi-latest"), running("c", "rocm/k8s-node-labeller:rhubi-latest"),
		},
		"by the operator, from a mirror": {
			withPodLabel("daemonset-name", "gpus", running("gpus-device-config-manager", mirrored)),
			running("b", mirrored, "sh", "-c", "./k8s-device-plugin -pulse=30"),
			running("c", mirrored, "sh", "-c", "./k8s-node-labeller -vram"),
		},
		"by manifests, from a mirror": {
			withPodLabel("app", "amdgpu-device-config-manager", running("a", mirrored)),
			withPodLabel("name", "amdgpu-dp-ds", running("b", mirrored)),
			withPodLabel("name", "amdgpu-lr-ds", running("c", mirrored)),
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			api := fake.NewClientBuilder().WithObjects(others...).WithObjects(sets[0], sets[1], sets[2]).Build()
			found, err := newDriver(api, api, settings.Default()).daemonSetsOn(t.Context(), fleet.MI300X("n").Node())
			g.Expect(err).NotTo(HaveOccurred())
			for i, set := range []*appsv1.DaemonSet{found.manager, found.plugin, found.labeller} {
				g.Expect(set).To(HaveField("Name", sets[i].Name))
			}
		})
	}
	api := fake.NewClientBuilder().WithObjects(others...).Build()
	NewWithT(t).Expect(newDriver(api, api, settings.Default()).daemonSetsOn(t.Context(), fleet.MI300X("n").Node())).To(BeZero())
}
