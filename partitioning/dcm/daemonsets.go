package dcm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/configmap"
)

// Kaiwo may update DCM's ConfigMap only under the names that AMD uses by default. For another name, an admin adds a Role.

// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=default-dcm-config;config-manager-config,verbs=update

const configKey = "config.json"

// daemonSets are those of AMD that select a node: DCM, the device plugin and the node labeller. Any may be nil.
type daemonSets struct {
	manager, plugin, labeller *appsv1.DaemonSet
}

// These are AMD's agents. NVIDIA's image is also called k8s-device-plugin, so the plugin's is known only together with its publisher.
var (
	managerProgram = driver.Program{
		Image: regexp.MustCompile(`(^|[/-])device-config-manager([:@]|$)`),
		Named: named("-device-config-manager", "app", "amdgpu-device-config-manager"),
	}
	labellerProgram = driver.Program{
		Commands: []string{"k8s-node-labeller"},
		Image:    regexp.MustCompile(`(^|/)rocm/(k8s-device-plugin:labeller|k8s-node-labeller([:@]|$))`),
		Named:    named("-node-labeller", "name", "amdgpu-lr-ds"),
	}
	pluginProgram = driver.Program{
		Commands: []string{"k8s-device-plugin"},
		Image:    regexp.MustCompile(`(^|/)rocm/k8s-device-plugin([:@]|$)`),
		Named:    named("-device-plugin", "name", "amdgpu-dp-ds", "amd-gpu-dp-ds"),
	}
)

// named recognises a DaemonSet by the end of the name that the GPU Operator gives it, or by a label of AMD's charts and manifests.
func named(suffix, label string, values ...string) func(*appsv1.DaemonSet) bool {
	return func(set *appsv1.DaemonSet) bool {
		labels := set.Spec.Template.Labels
		// Other vendors give their device plugins similar names.
		isAMDs := labels["daemonset-name"] != "" || strings.Contains(set.Name, "amd")
		return isAMDs && strings.HasSuffix(set.Name, suffix) || slices.Contains(values, labels[label])
	}
}

// daemonSetsOn finds AMD's DaemonSets for a node.
func (d *Driver) daemonSetsOn(ctx context.Context, node *corev1.Node) (daemonSets, error) {
	sets, err := driver.DaemonSetsOn(ctx, d.cached, d.namespaces, node)
	// The labeller comes before the plugin, whose image it shares under another tag.
	found := driver.Find(sets, managerProgram, labellerProgram, pluginProgram)
	return daemonSets{manager: found[0], labeller: found[1], plugin: found[2]}, err
}

// agents returns the DaemonSets whose pods must be restarted after a change, because they read the layout only when they start.
func (s daemonSets) agents() []*appsv1.DaemonSet {
	return slices.DeleteFunc([]*appsv1.DaemonSet{s.plugin, s.labeller}, func(set *appsv1.DaemonSet) bool { return set == nil })
}

// check returns an obstacle unless DCM can stay on the node during a change, and the agents can come back after it.
func (s daemonSets) check(node *corev1.Node, namespaces []string) error {
	const where = "selects the node in the namespaces %v. Install it, or correct the setting dcm.namespaces."
	switch {
	case s.manager == nil:
		return driver.Wait.Because("ManagerNotReady",
			"No DaemonSet of AMD's Device Config Manager, which the GPU Operator leaves off by default, "+where, namespaces)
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

// warnings lists what may go wrong with the agents in a change.
func (s daemonSets) warnings() []string {
	var found []string
	for _, agent := range s.agents() {
		if _, leaves := driver.Untolerated(&agent.Spec.Template.Spec, taint); !leaves {
			found = append(found, fmt.Sprintf("DaemonSet %s tolerates the taint %s and may keep the GPUs busy. "+
				"Kaiwo restarts its pod afterwards.", driver.NameOf(agent), taint.Key))
		}
	}
	if s.labeller == nil {
		found = append(found, "No DaemonSet of AMD's node labeller selects the node in the namespaces of the setting dcm.namespaces. "+
			"Verification fails unless something renews the node's labels.")
	}
	return found
}

var mixedStrategy = regexp.MustCompile(`resource_naming_strategy[= ]+"?mixed`)

// namesByMode says whether the plugin offers each mode under a resource name of its own.
func (s daemonSets) namesByMode() bool {
	return slices.ContainsFunc(s.plugin.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return mixedStrategy.MatchString(strings.Join(slices.Concat(c.Command, c.Args), " "))
	})
}

// configMapOf reads and parses the ConfigMap that DCM mounts, whose name an admin may choose.
func (d *Driver) configMapOf(ctx context.Context, manager *appsv1.DaemonSet) (*corev1.ConfigMap, config, error) {
	const folder = "/etc/config-manager"
	names := configmap.MountedBy(manager, "config-manager-config-volume", folder)
	if len(names) == 0 {
		return nil, config{}, driver.Fail.Because("InvalidConfig",
			"DaemonSet %s mounts no ConfigMap at %s.", driver.NameOf(manager), folder)
	}
	key := client.ObjectKey{Namespace: manager.Namespace, Name: names[len(names)-1]}
	configMap, err := configmap.Read(ctx, d.live, manager, key.Name)
	if err != nil {
		return nil, config{}, err
	}
	if configMap == nil {
		return nil, config{}, driver.Fail.Because("InvalidConfig", "DCM's ConfigMap %s does not exist. Create it, with %s.", key, configKey)
	}
	parsed, err := parseConfig(configMap.Data[configKey])
	if err != nil {
		return nil, config{}, driver.Fail.Because("InvalidConfig", "DCM cannot read %s in ConfigMap %s: %v.", configKey, key, err)
	}
	return configMap, parsed, nil
}
