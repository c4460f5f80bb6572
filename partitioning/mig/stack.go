package mig

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	configKey     = "config.yaml"
	staticConfigs = "default-mig-parted-config"
)

// stack is NVIDIA's DaemonSets that select a node. Any may be nil.
type stack struct {
	manager, plugin, discovery *appsv1.DaemonSet
}

// stackOn knows the names of the GPU Operator and of the device plugin's own chart.
func (d *migDriver) stackOn(ctx context.Context, node *corev1.Node) (stack, error) {
	var s stack
	running := node.DeepCopy()
	unpause(running)
	sets, err := driver.DaemonSetsOn(ctx, d.cached, d.namespaces, running)
	for _, set := range sets {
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

func (d *migDriver) missing(reason, what string) error {
	return driver.Wait.Because(reason, "No DaemonSet of NVIDIA's %s selects the node in the namespaces %v. Install it, or correct the setting nvidia.namespaces.", what, d.namespaces)
}

// checkAgents makes sure that they can come back after a change.
func (d *migDriver) checkAgents(s stack, node *corev1.Node) error {
	switch {
	case s.plugin == nil:
		return d.missing("PluginNotFound", "device plugin")
	case s.discovery == nil:
		return d.missing("PluginNotFound", "GPU Feature Discovery")
	}
	return cmp.Or(driver.CheckTolerates(s.plugin, node.Spec.Taints...), driver.CheckTolerates(s.discovery, node.Spec.Taints...))
}

func (d *migDriver) checkManager(ctx context.Context, s stack, node *corev1.Node) error {
	if s.manager == nil {
		return d.missing("ManagerNotReady", "MIG manager")
	}
	return cmp.Or(driver.CheckTolerates(s.manager, node.Spec.Taints...), driver.CheckManagerReady(ctx, d.cached, s.manager, node))
}

// mayReboot takes a value that it cannot see for true.
func (s stack) mayReboot() bool {
	variable := variableOf(s.manager, "WITH_REBOOT")
	on, _ := strconv.ParseBool(variable.Value) // The manager does not start with anything else.
	return on || variable.ValueFrom != nil
}

func variableOf(set *appsv1.DaemonSet, name string) corev1.EnvVar {
	for _, container := range set.Spec.Template.Spec.Containers {
		if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return container.Env[i]
		}
	}
	return corev1.EnvVar{}
}

// mountedAt names the ConfigMap that a DaemonSet mounts in a folder, if there is one.
func mountedAt(set *appsv1.DaemonSet, folder string) string {
	pod := set.Spec.Template.Spec
	for _, volume := range pod.Volumes {
		mounts := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name && path.Clean(m.MountPath) == folder })
		}
		if volume.ConfigMap != nil && (volume.Name == path.Base(folder) || slices.ContainsFunc(pod.Containers, mounts)) {
			return volume.ConfigMap.Name
		}
	}
	return ""
}

// configMapBeside returns nil if there is none of that name.
func (d *migDriver) configMapBeside(ctx context.Context, set *appsv1.DaemonSet, name string) (*corev1.ConfigMap, error) {
	var configMap corev1.ConfigMap
	if err := d.live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, &configMap); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s/%s: %w", set.Namespace, name, err)
	}
	return &configMap, nil
}

// migConfigsOn reads what the manager does: an admin's own ConfigMap, else the one that it made for the node, else the static one.
func (d *migDriver) migConfigsOn(ctx context.Context, manager *appsv1.DaemonSet, node *corev1.Node) (migConfigs, error) {
	generated := node.Name + "-mig-config"
	names := []string{generated, staticConfigs}
	if own := mountedAt(manager, "/mig-parted-config"); own != "" && own != staticConfigs {
		names = []string{own}
	}
	for _, name := range names {
		configMap, err := d.configMapBeside(ctx, manager, name)
		if err != nil {
			return migConfigs{}, err
		} else if configMap == nil {
			continue
		}
		configs, err := parseMIGConfigs(configMap.Data[configKey])
		if err != nil {
			return configs, driver.Fail.Because("InvalidConfig", "The MIG manager cannot read %s in ConfigMap %s: %v.", configKey, driver.NameOf(configMap), err)
		}
		configs.source, configs.fromHardware = driver.NameOf(configMap), name == generated
		return configs, nil
	}
	// A manager that has just started has yet to make its own.
	return migConfigs{}, driver.Wait.Because("InvalidConfig", "The MIG manager has no ConfigMap %s in the namespace %s. Create it, or see the manager's log.", strings.Join(names, " or "), manager.Namespace)
}

// pluginConfigsOf gives a plugin that mounts no ConfigMap no configs.
func (d *migDriver) pluginConfigsOf(ctx context.Context, plugin *appsv1.DaemonSet) (pluginConfigs, error) {
	configs := pluginConfigs{
		source:      "DaemonSet " + driver.NameOf(plugin),
		defaultName: variableOf(plugin, "DEFAULT_CONFIG").Value, fallbacks: variableOf(plugin, "FALLBACK_STRATEGIES").Value,
	}
	name := mountedAt(plugin, "/available-configs")
	if name == "" {
		return configs, nil
	}
	configMap, err := d.configMapBeside(ctx, plugin, name)
	if err != nil {
		return configs, err
	} else if configMap == nil {
		return configs, driver.Fail.Because("InvalidConfig", "The device plugin's ConfigMap %s/%s does not exist. Create it.", plugin.Namespace, name)
	}
	configs.source, configs.texts = "ConfigMap "+driver.NameOf(configMap), configMap.Data
	return configs, nil
}
