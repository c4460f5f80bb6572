package mig

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/configmap"
)

const (
	configKey     = "config.yaml"
	staticConfigs = "default-mig-parted-config"
)

// daemonSets are those of NVIDIA that select a node: the MIG manager, the device plugin and GPU Feature Discovery. Any may be nil.
type daemonSets struct {
	manager, plugin, discovery *appsv1.DaemonSet
}

// daemonSetsOn finds NVIDIA's DaemonSets for a node, paused ones included, by the names that the GPU Operator and the plugin's chart use.
func (d *migDriver) daemonSetsOn(ctx context.Context, node *corev1.Node) (daemonSets, error) {
	var s daemonSets
	running := node.DeepCopy()
	unpause(running)
	found, err := driver.DaemonSetsOn(ctx, d.cached, d.namespaces, running)
	for _, set := range found {
		switch {
		case strings.Contains(set.Name, "mig-manager"):
			s.manager = set
		case strings.HasSuffix(set.Name, "gpu-feature-discovery"):
			s.discovery = set
		case strings.Contains(set.Name, "nvidia-device-plugin") && !strings.HasSuffix(set.Name, "mps-control-daemon"):
			s.plugin = set
		}
	}
	return s, err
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
	name := mountedAt(plugin, "/available-configs")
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
