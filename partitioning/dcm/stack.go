package dcm

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// Only the names that AMD uses by default may be written. For another, an admin adds a Role.

// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=default-dcm-config;config-manager-config,verbs=update

const configKey = "config.json"

// stack is AMD's DaemonSets that select a node. Any may be nil.
type stack struct {
	manager, plugin, labeller *appsv1.DaemonSet
}

// stackOn knows them by name, since the GPU Operator's labels do not tell the
// plugin from the labeller, and by label where they were installed by themselves.
func (d *Driver) stackOn(ctx context.Context, node *corev1.Node) (stack, error) {
	var s stack
	sets, err := driver.DaemonSetsOn(ctx, d.cached, d.namespaces, node)
	for _, set := range sets {
		labels := set.Spec.Template.Labels
		// Other makers name their device plugins alike.
		isAMDs := func(suffix string) bool {
			return strings.HasSuffix(set.Name, suffix) && (labels["daemonset-name"] != "" || strings.Contains(set.Name, "amd"))
		}
		switch {
		case isAMDs("-device-config-manager") || labels["app"] == "amdgpu-device-config-manager":
			s.manager = set
		case isAMDs("-device-plugin") || labels["name"] == "amdgpu-dp-ds":
			s.plugin = set
		case isAMDs("-node-labeller") || labels["name"] == "amdgpu-lr-ds":
			s.labeller = set
		}
	}
	return s, err
}

// agents read the layout only when their pod starts.
func (s stack) agents() []*appsv1.DaemonSet {
	return slices.DeleteFunc([]*appsv1.DaemonSet{s.plugin, s.labeller}, func(set *appsv1.DaemonSet) bool { return set == nil })
}

// check makes sure that DCM stays through the run, and that the agents can come back after it.
func (s stack) check(node *corev1.Node, namespaces []string) error {
	const where = "selects the node in the namespaces %v. Install it, or correct the setting dcm.namespaces."
	switch {
	case s.manager == nil:
		return driver.Wait.Because("ManagerNotReady", "No DaemonSet of AMD's Device Config Manager, which the GPU Operator leaves off by default, "+where, namespaces)
	case s.plugin == nil:
		return driver.Wait.Because("PluginNotFound", "No DaemonSet of AMD's device plugin "+where, namespaces)
	}
	others := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == taint.Key })
	for _, set := range s.agents() {
		if err := driver.CheckTolerates(set, others...); err != nil {
			return err
		}
	}
	return driver.CheckTolerates(s.manager, append(others, taint)...)
}

var mixedStrategy = regexp.MustCompile(`resource_naming_strategy[= ]+"?mixed`)

// namesByMode says whether the plugin offers each mode under a resource name of its own.
func (s stack) namesByMode() bool {
	return slices.ContainsFunc(s.plugin.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return mixedStrategy.MatchString(strings.Join(slices.Concat(c.Command, c.Args), " "))
	})
}

// configMapOf reads the ConfigMap that DCM mounts, whose name is not fixed.
func (d *Driver) configMapOf(ctx context.Context, manager *appsv1.DaemonSet) (*corev1.ConfigMap, config, error) {
	pod, key := manager.Spec.Template.Spec, client.ObjectKey{Namespace: manager.Namespace}
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil && (volume.Name == "config-manager-config-volume" || mountsConfig(pod, volume.Name)) {
			key.Name = volume.ConfigMap.Name
		}
	}
	if key.Name == "" {
		return nil, config{}, driver.Fail.Because("InvalidConfig", "DaemonSet %s mounts no ConfigMap at /etc/config-manager.", driver.NameOf(manager))
	}
	var configMap corev1.ConfigMap
	if err := d.live.Get(ctx, key, &configMap); apierrors.IsNotFound(err) {
		return nil, config{}, driver.Fail.Because("InvalidConfig", "DCM's ConfigMap %s does not exist. Create it, with %s.", key, configKey)
	} else if err != nil {
		return nil, config{}, fmt.Errorf("reading DCM's ConfigMap: %w", err)
	}
	parsed, err := parseConfig(configMap.Data[configKey])
	if err != nil {
		return nil, config{}, driver.Fail.Because("InvalidConfig", "DCM cannot read %s in ConfigMap %s: %v.", configKey, key, err)
	}
	return &configMap, parsed, nil
}

func mountsConfig(pod corev1.PodSpec, volume string) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == volume && path.Clean(m.MountPath) == "/etc/config-manager"
		})
	})
}
