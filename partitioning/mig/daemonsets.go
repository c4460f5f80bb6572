package mig

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/configmap"
)

const (
	configKey     = "config.yaml"
	staticConfigs = "default-mig-parted-config"
	// pluginConfigsFolder is where the device plugin and GPU Feature Discovery mount the ConfigMap that they share.
	pluginConfigsFolder = "/available-configs"
)

// daemonSets are those of NVIDIA that select a node: the MIG manager, the device plugin, GPU Feature Discovery, the one that runs the
// kernel driver, and the MPS control daemon. Any may be nil.
type daemonSets struct {
	manager, plugin, discovery, kernelDriver, mpsDaemon *appsv1.DaemonSet
}

// program describes one of NVIDIA's agents by its executable and its image. The GPU Operator starts some through a script, so the
// container's name counts too: that is the executable's under every install, with or without -ctr.
func program(executable, image string) driver.Program {
	return driver.Program{
		Commands: []string{executable},
		Image:    regexp.MustCompile(`(^|/)` + image + `([:@]|$)`),
		Named: func(set *appsv1.DaemonSet) bool {
			return slices.ContainsFunc(set.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
				return strings.TrimSuffix(c.Name, "-ctr") == executable
			})
		},
	}
}

// programs are in the order of the fields of daemonSets.
var programs = []driver.Program{
	program("nvidia-mig-manager", "k8s-mig-manager"),
	program("nvidia-device-plugin", "nvidia/k8s-device-plugin"),
	program("gpu-feature-discovery", "gpu-feature-discovery"),
	program("nvidia-driver", "nvidia/driver"),
	// It shares the plugin's image, and never is what that starts by default.
	{Commands: []string{"mps-control-daemon"}},
}

// daemonSetsOn finds NVIDIA's DaemonSets for a node, with those that are paused or that come only with MPS.
func (d *migDriver) daemonSetsOn(ctx context.Context, node *corev1.Node) (daemonSets, error) {
	running := node.DeepCopy()
	unpause(running)
	metav1.SetMetaDataLabel(&running.ObjectMeta, mpsLabel, "true")
	sets, err := driver.DaemonSetsOn(ctx, d.cached, d.namespaces, running)
	// HAMi's plugin has the same executable as NVIDIA's, and heeds none of its labels.
	sets = slices.DeleteFunc(sets, func(set *appsv1.DaemonSet) bool {
		return set.Spec.Template.Labels["app.kubernetes.io/component"] == "hami-device-plugin"
	})
	found := driver.Find(sets, programs...)
	return daemonSets{found[0], found[1], found[2], found[3], found[4]}, err
}

func (d *migDriver) notInstalled(reason, what string) error {
	return driver.Wait.Because(reason, "No DaemonSet of NVIDIA's %s selects the node in the namespaces %v. "+
		"Install it, or correct the setting nvidia.namespaces.", what, d.namespaces)
}

// checkAgents returns an obstacle unless the device plugin and GPU Feature Discovery are installed, and can come back after a change.
func (d *migDriver) checkAgents(s daemonSets, node *corev1.Node) error {
	switch {
	case s.plugin == nil:
		return d.notInstalled("PluginNotFound", "device plugin")
	case s.discovery == nil:
		return d.notInstalled("PluginNotFound", "GPU Feature Discovery")
	}
	return cmp.Or(driver.CheckTolerates(s.plugin, node.Spec.Taints...), driver.CheckTolerates(s.discovery, node.Spec.Taints...))
}

// checkManager returns an obstacle unless the MIG manager is ready on the node, and could be restarted there.
func (d *migDriver) checkManager(ctx context.Context, s daemonSets, node *corev1.Node) error {
	if s.manager == nil {
		return d.notInstalled("ManagerNotReady", "MIG manager")
	}
	return cmp.Or(driver.CheckTolerates(s.manager, node.Spec.Taints...), driver.CheckManagerReady(ctx, d.cached, s.manager, node))
}

// mayReboot says whether the MIG manager is allowed to reboot nodes. If the setting comes from a reference, it assumes so.
func (s daemonSets) mayReboot() bool {
	variable := envVar(s.manager, "WITH_REBOOT")
	on, _ := strconv.ParseBool(variable.Value) // The manager does not start with anything else.
	return on || variable.ValueFrom != nil
}

// stopsKubelet says whether the MIG manager stops the host's services, the kubelet among them, to switch the MIG mode. Under the GPU
// Operator it does so by default if the driver is installed on the host.
func (s daemonSets) stopsKubelet(node *corev1.Node) bool {
	if node.Labels[deployPrefix+"driver"] == "pre-installed" {
		return true
	}
	if stops, err := strconv.ParseBool(envVar(s.manager, "WITH_SHUTDOWN_HOST_GPU_CLIENTS").Value); err == nil {
		return stops
	}
	return s.kernelDriver == nil
}

// outlastsPause says whether the device plugin stays on the node when the MIG manager pauses it, as that of the plugin's own chart does.
func (s daemonSets) outlastsPause(node *corev1.Node) bool {
	paused := node.DeepCopy()
	metav1.SetMetaDataLabel(&paused.ObjectMeta, deployPrefix+"device-plugin", pausedValue)
	return driver.Selects(&s.plugin.Spec.Template.Spec, paused)
}

// managerWarnings returns what may go wrong in a run of the MIG manager because of how NVIDIA's agents are installed.
func (s daemonSets) managerWarnings(node *corev1.Node, maySwitchMode bool) (warnings []string) {
	if maySwitchMode && s.stopsKubelet(node) {
		warnings = append(warnings, "NVIDIA's driver is installed on the host, so the MIG manager stops the kubelet while it "+
			"switches MIG on or off. The node's other pods go on running, but it may turn NotReady.")
	}
	if s.outlastsPause(node) {
		warnings = append(warnings, fmt.Sprintf("The MIG manager cannot pause DaemonSet %s, and may fail while that has the GPUs open. "+
			"Give it the node selector %sdevice-plugin=true.", driver.NameOf(s.plugin), deployPrefix))
	}
	return warnings
}

func envVar(set *appsv1.DaemonSet, name string) corev1.EnvVar {
	for _, container := range set.Spec.Template.Spec.Containers {
		if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return container.Env[i]
		}
	}
	return corev1.EnvVar{}
}

// mountedAt names the ConfigMap that a DaemonSet mounts at a folder, or returns "". NVIDIA names such a volume after its folder.
func mountedAt(set *appsv1.DaemonSet, folder string) string {
	return cmp.Or(configmap.MountedBy(set, path.Base(folder), folder)...)
}

// migConfigsOn reads the MIG configs from where the manager does: an admin's own ConfigMap,
// or else the one that the manager generated for the node, or else NVIDIA's static one.
func (d *migDriver) migConfigsOn(ctx context.Context, manager *appsv1.DaemonSet, node *corev1.Node) (migConfigs, error) {
	generated := node.Name + "-mig-config"
	names := []string{generated, staticConfigs}
	if own := mountedAt(manager, "/mig-parted-config"); own != "" && own != staticConfigs {
		names = []string{own}
	}
	for _, name := range names {
		configMap, err := configmap.Read(ctx, d.live, manager, name)
		if err != nil {
			return migConfigs{}, err
		} else if configMap == nil {
			continue
		}
		configs, err := parseMIGConfigs(configMap.Data[configKey])
		if err != nil {
			return configs, driver.Fail.Because("InvalidConfig",
				"The MIG manager cannot read %s in ConfigMap %s: %v.", configKey, driver.NameOf(configMap), err)
		}
		configs.source, configs.fromHardware = driver.NameOf(configMap), name == generated
		return configs, nil
	}
	// This is a wait and no failure, because a manager that has just started has yet to generate its ConfigMap.
	return migConfigs{}, driver.Wait.Because("InvalidConfig",
		"The MIG manager has no ConfigMap %s in the namespace %s. Create it, or see the manager's log.",
		strings.Join(names, " or "), manager.Namespace)
}

// pluginConfigsOf reads the device plugin's configs. A plugin that mounts no ConfigMap has none.
func (d *migDriver) pluginConfigsOf(ctx context.Context, plugin *appsv1.DaemonSet) (pluginConfigs, error) {
	configs := pluginConfigs{
		source:      "DaemonSet " + driver.NameOf(plugin),
		defaultName: envVar(plugin, "DEFAULT_CONFIG").Value, fallbacks: envVar(plugin, "FALLBACK_STRATEGIES").Value,
	}
	name := mountedAt(plugin, pluginConfigsFolder)
	if name == "" {
		return configs, nil
	}
	configMap, err := configmap.Read(ctx, d.live, plugin, name)
	if err != nil {
		return configs, err
	} else if configMap == nil {
		return configs, driver.Fail.Because("InvalidConfig",
			"The device plugin's ConfigMap %s/%s does not exist. Create it.", plugin.Namespace, name)
	}
	configs.source, configs.texts = "ConfigMap "+driver.NameOf(configMap), configMap.Data
	return configs, nil
}
