// Package nvidia simulates NVIDIA's MIG manager, device plugin and GPU Feature Discovery in a sandbox.
// The model follows NVIDIA's source and documentation, and has not been compared with real GPUs.
package nvidia

import (
	"cmp"
	"context"
	_ "embed" // For the MIG configs.
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// These are the names that NVIDIA's GPU Operator uses.
const (
	Namespace     = "gpu-operator"
	StaticConfigs = "default-mig-parted-config"
	ConfigKey     = "config.yaml"

	Manager   = "nvidia-mig-manager"
	Plugin    = "nvidia-device-plugin-daemonset"
	Discovery = "gpu-feature-discovery"

	// ConfigLabel selects a MIG config, and StateLabel is where the manager answers.
	ConfigLabel = prefix + "mig.config"
	StateLabel  = prefix + "mig.config.state"
	// SharingLabel selects a config of the device plugin.
	SharingLabel = prefix + "device-plugin.config"

	// Each of these, set to true, brings a DaemonSet to a node.
	DeployManager   = prefix + "gpu.deploy.mig-manager"
	DeployPlugin    = prefix + "gpu.deploy.device-plugin"
	DeployDiscovery = prefix + "gpu.deploy.gpu-feature-discovery"
)

const (
	prefix        = "nvidia.com/"
	pluginConfigs = "device-plugin-config"
)

//go:embed mig-configs.yaml
var migConfigs string

// sharingConfigs is the content of the device plugin's ConfigMap. SharingLabel selects one of its keys.
var sharingConfigs = map[string]string{
	"unshared":    "version: v1",
	"time-sliced": "{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}",
	"time-sliced-slices": "{version: v1, sharing: {timeSlicing: {renameByDefault: true, resources: [{name: nvidia.com/mig-1g.10gb, " +
		"replicas: 2}]}}}",
	"mps": "{version: v1, sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}}",
}

// Options are what an admin chooses for the whole cluster. They take effect through the DaemonSets,
// so editing those does the same.
type Options struct {
	// Strategy is single, the default, mixed or none.
	Strategy string
	// WithReboot lets the manager reboot a node on which it cannot switch the MIG mode.
	WithReboot bool
	// OwnConfigs names an admin's ConfigMap for the manager to mount in place of StaticConfigs.
	OwnConfigs string
}

// Simulator runs simulations of NVIDIA's containers on every node that has DeployPlugin.
type Simulator = agents.Simulator[Record]

// Start installs NVIDIA's DaemonSets and simulates their containers until Stop. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, options Options) (*Simulator, error) {
	manager := daemonSet(Manager, DeployManager,
		container(Manager, "k8s-mig-manager", "WITH_REBOOT", strconv.FormatBool(options.WithReboot)))
	agents.Mount(manager, "mig-parted-config", cmp.Or(options.OwnConfigs, StaticConfigs), "/mig-parted-config")
	objects := []client.Object{
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: StaticConfigs}, Data: map[string]string{ConfigKey: migConfigs}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: pluginConfigs}, Data: maps.Clone(sharingConfigs)},
		manager,
	}
	for name, deploy := range map[string]string{Plugin: DeployPlugin, Discovery: DeployDiscovery} {
		set := daemonSet(name, deploy,
			container(name, "k8s-device-plugin", "MIG_STRATEGY", cmp.Or(options.Strategy, single)),
			container("config-manager", "k8s-device-plugin", "DEFAULT_CONFIG", "unshared"))
		agents.Mount(set, pluginConfigs, pluginConfigs, "/available-configs")
		objects = append(objects, set)
	}
	return agents.Start(ctx, config, agents.Stack[Record]{Namespace: Namespace, Objects: objects, Adopt: adopt})
}

func daemonSet(name, nodeLabel string, containers ...corev1.Container) *appsv1.DaemonSet {
	set := agents.DaemonSet(name, nodeLabel, map[string]string{"app": name}, containers...)
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{
		{Key: plainGPU, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
	return set
}

func container(name, image, variable, value string) corev1.Container {
	return corev1.Container{
		Name:  name,
		Image: "nvcr.io/nvidia/" + image,
		Env:   []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}, {Name: variable, Value: value}},
	}
}

// envOf returns the value of an environment variable in the first of the pod's containers that sets it.
func envOf(pod *corev1.Pod, name string) string {
	for _, c := range pod.Spec.Containers {
		if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return ""
}
