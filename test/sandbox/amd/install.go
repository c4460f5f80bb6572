// Package amd simulates AMD's Device Config Manager (DCM), device plugin and node labeller in a sandbox.
// The model follows AMD's source and documentation, and has not been compared with real GPUs.
package amd

import (
	"context"
	_ "embed" // For DCM's profiles.

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// These are the names that AMD's GPU Operator uses for a DeviceConfig called default.
const (
	Namespace = "kube-amd-gpu"
	ConfigMap = "default-dcm-config"
	ConfigKey = "config.json"

	DCM      = "default-device-config-manager"
	Plugin   = "default-device-plugin"
	Labeller = "default-node-labeller"

	// NodeLabel, set to true, brings the DaemonSets to a node.
	NodeLabel = "feature.node.kubernetes.io/amd-gpu"
	// Taint is the key of the taint that DCM alone tolerates.
	Taint = "amd-dcm"
)

// These are the names that the device plugin's Helm chart uses, whatever its release is called.
const (
	ChartPlugin   = "amd-gpu-device-plugin-daemonset"
	ChartLabeller = "amd-gpu-labeller-daemonset"
)

const (
	configVolume      = "config-manager-config-volume"
	mixedNamingFlag   = "-resource_naming_strategy=mixed"
	partitionLabelArg = "-compute-memory-partition"
)

//go:embed config.json
var defaultConfig string

// Options are what an admin chooses for the whole cluster. They take effect through the DaemonSets,
// so editing those does the same.
type Options struct {
	// MixedNaming names resources by mode, such as amd.com/cpx_nps4, in place of amd.com/gpu.
	MixedNaming bool
	// PartitionLabel has the labeller write amd.com/gpu.compute-memory-partition.
	PartitionLabel bool
	// PluginToleratesTaint lets the device plugin outlive a change of layout, which it then fails to notice.
	PluginToleratesTaint bool
	// Chart installs the device plugin and the labeller as the plugin's Helm chart does, in place of the GPU Operator.
	Chart bool
	// KMM has Kernel Module Management load the driver, as on OpenShift. DCM and the device plugin then run only beside DriverLabel.
	KMM bool
}

// installation is what a simulated node must know of the install: the names of two DaemonSets, and whether KMM loads its driver.
type installation struct {
	plugin, labeller string
	kmm              bool
}

// Simulator runs simulations of AMD's containers on every node that has NodeLabel.
type Simulator = agents.Simulator[Record]

// Start installs AMD's DaemonSets and simulates their containers until Stop. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, options Options) (*Simulator, error) {
	profiles := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: ConfigMap}, Data: map[string]string{ConfigKey: defaultConfig}}
	manager, plugin, labeller := dcmDaemonSet(), pluginDaemonSet(options), labellerDaemonSet(options)
	if options.KMM {
		manager.Spec.Template.Spec.NodeSelector[DriverLabel], plugin.Spec.Template.Spec.NodeSelector[DriverLabel] = "", ""
	}
	installed := installation{plugin: plugin.Name, labeller: labeller.Name, kmm: options.KMM}
	return agents.Start(ctx, config, agents.Stack[Record]{
		Namespace: Namespace, Adopt: installed.adopt, Objects: []client.Object{profiles, manager, plugin, labeller},
	})
}

func dcmDaemonSet() *appsv1.DaemonSet {
	set := daemonSet(DCM, corev1.Container{Name: "device-config-manager-container", Image: "rocm/device-config-manager"})
	set.Spec.Template.Labels["app.kubernetes.io/name"] = "device-config-manager"
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{
		{Key: Taint, Operator: corev1.TolerationOpEqual, Value: "up", Effect: corev1.TaintEffectNoExecute},
	}
	agents.Mount(set, configVolume, ConfigMap, "/etc/config-manager/")
	return set
}

func pluginDaemonSet(options Options) *appsv1.DaemonSet {
	naming := "-resource_naming_strategy=single"
	if options.MixedNaming {
		naming = mixedNamingFlag
	}
	container := corev1.Container{Name: "device-plugin", Image: "rocm/k8s-device-plugin", Args: []string{naming}}
	set := daemonSet(Plugin, container)
	if options.Chart {
		container.Name = "amd-gpu-dp-cntr"
		set = agents.DaemonSet(ChartPlugin, NodeLabel, map[string]string{"name": "amd-gpu-dp-ds"}, container)
	}
	if options.PluginToleratesTaint {
		set.Spec.Template.Spec.Tolerations = []corev1.Toleration{
			{Key: Taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		}
	}
	return set
}

func labellerDaemonSet(options Options) *appsv1.DaemonSet {
	args := []string{"-vram", "-cu-count", "-simd-count", "-device-id", "-family", "-product-name", "-driver-version"}
	if options.PartitionLabel {
		args = append(args, partitionLabelArg)
	}
	container := corev1.Container{Name: "node-labeller-container", Image: "rocm/k8s-device-plugin:labeller-latest", Args: args}
	if options.Chart {
		container.Name, container.Command = "amd-gpu-lr-cntr", []string{"./k8s-node-labeller"}
		return agents.DaemonSet(ChartLabeller, NodeLabel, map[string]string{"name": "amdgpu-lr-ds"}, container)
	}
	return daemonSet(Labeller, container)
}

func daemonSet(name string, container corev1.Container) *appsv1.DaemonSet {
	return agents.DaemonSet(name, NodeLabel, map[string]string{"daemonset-name": "default"}, container)
}
