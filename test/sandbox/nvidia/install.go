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
	MPSDaemon = "nvidia-device-plugin-mps-control-daemon"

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

// ChartPlugin is the device plugin's DaemonSet when its own Helm chart is installed under the usual name. It also starts the names of
// the chart's other DaemonSets.
const ChartPlugin = "nvidia-device-plugin"

const (
	prefix        = "nvidia.com/"
	presentLabel  = prefix + "gpu.present"
	mpsLabel      = prefix + "mps.capable"
	pluginConfigs = "device-plugin-config"
	pluginImage   = "nvcr.io/nvidia/k8s-device-plugin"
	// nodeFeatureAPI is the variable that, set to false, has GPU Feature Discovery write its labels to a file.
	nodeFeatureAPI = "USE_NODE_FEATURE_API"
)

// names are what differs between installs: the DaemonSets' names, and the label of the nodes that get the device plugin.
type names struct {
	plugin, discovery, mpsDaemon, nodeLabel string
}

var (
	operatorNames = names{Plugin, Discovery, MPSDaemon, DeployPlugin}
	chartNames    = names{ChartPlugin, ChartPlugin + "-gpu-feature-discovery", ChartPlugin + "-mps-control-daemon", presentLabel}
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
	// LabelsInFile has GPU Feature Discovery's labels go when it stops, as they do on OpenShift.
	LabelsInFile bool
	// Chart installs the device plugin's own Helm chart in place of the GPU Operator. That has no MIG manager.
	Chart bool
}

// Simulator runs simulations of NVIDIA's containers on every node that has DeployPlugin or, under the chart, nvidia.com/gpu.present.
type Simulator = agents.Simulator[Record]

// Start installs NVIDIA's DaemonSets and simulates their containers until Stop. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, options Options) (*Simulator, error) {
	installed, objects := operatorNames, operatorObjects(options)
	if options.Chart {
		installed, objects = chartNames, chartObjects(options)
	}
	configs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: pluginConfigs}, Data: maps.Clone(sharingConfigs)}
	objects = slices.Insert(objects, 0, client.Object(configs))
	return agents.Start(ctx, config, agents.Stack[Record]{Namespace: Namespace, Objects: objects, Adopt: installed.adopt})
}

// operatorObjects returns what the GPU Operator makes. It starts the manager and the device plugin through a script.
func operatorObjects(options Options) []client.Object {
	script := []string{"/bin/sh", "-c", "/bin/entrypoint.sh"}
	manager := daemonSet(Manager, DeployManager, corev1.Container{
		Name: Manager, Image: "nvcr.io/nvidia/cloud-native/k8s-mig-manager", Command: script,
		Env: []corev1.EnvVar{
			{Name: "WITH_REBOOT", Value: strconv.FormatBool(options.WithReboot)},
			// The simulated driver is not the host's, so the manager leaves the kubelet running.
			{Name: "WITH_SHUTDOWN_HOST_GPU_CLIENTS", Value: "false"},
		},
	})
	agents.Mount(manager, "mig-parted-config", cmp.Or(options.OwnConfigs, StaticConfigs), "/mig-parted-config")
	return []client.Object{
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: StaticConfigs}, Data: map[string]string{ConfigKey: migConfigs}},
		manager,
		options.configured(Plugin, DeployPlugin, "nvidia-device-plugin", script...),
		options.configured(Discovery, DeployDiscovery, "gpu-feature-discovery", "gpu-feature-discovery"),
		options.mpsDaemon(operatorNames),
	}
}

// chartObjects returns what the device plugin's chart makes with gfd.enabled, which brings Node Feature Discovery with it.
func chartObjects(options Options) []client.Object {
	return []client.Object{
		options.configured(chartNames.plugin, presentLabel, "nvidia-device-plugin-ctr", "nvidia-device-plugin"),
		options.configured(chartNames.discovery, presentLabel, "gpu-feature-discovery-ctr", "gpu-feature-discovery"),
		options.mpsDaemon(chartNames),
		unplayed(daemonSet(ChartPlugin+"-node-feature-discovery-worker", presentLabel,
			corev1.Container{Name: "worker", Image: "registry.k8s.io/nfd/node-feature-discovery", Command: []string{"nfd-worker"}})),
	}
}

// configured returns a DaemonSet that runs a program of the device plugin's image, beside the sidecar that picks its config.
func (o Options) configured(name, nodeLabel, container string, command ...string) *appsv1.DaemonSet {
	program := corev1.Container{Name: container, Image: pluginImage, Command: command, Env: []corev1.EnvVar{
		{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"},
		{Name: "MIG_STRATEGY", Value: cmp.Or(o.Strategy, single)},
		{Name: nodeFeatureAPI, Value: strconv.FormatBool(!o.LabelsInFile)},
	}}
	sidecar := corev1.Container{
		Name: "config-manager", Image: pluginImage, Command: []string{"config-manager"},
		Env: []corev1.EnvVar{{Name: "DEFAULT_CONFIG", Value: "unshared"}},
	}
	set := daemonSet(name, nodeLabel, program, sidecar)
	agents.Mount(set, pluginConfigs, pluginConfigs, "/available-configs")
	return set
}

// mpsDaemon returns the MPS control daemon, which comes to a node once GPU Feature Discovery says that it is to use MPS.
func (o Options) mpsDaemon(installed names) *appsv1.DaemonSet {
	set := o.configured(installed.mpsDaemon, installed.nodeLabel, "mps-control-daemon-ctr", "mps-control-daemon")
	set.Spec.Template.Spec.NodeSelector[mpsLabel] = "true"
	return unplayed(set)
}

// unplayed lets a DaemonSet's pods become ready without the simulator, which has nothing to do for them.
func unplayed(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	set.Spec.Template.Annotations = nil
	return set
}

func daemonSet(name, nodeLabel string, containers ...corev1.Container) *appsv1.DaemonSet {
	set := agents.DaemonSet(name, nodeLabel, map[string]string{"app": name}, containers...)
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{
		{Key: plainGPU, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
	return set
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
