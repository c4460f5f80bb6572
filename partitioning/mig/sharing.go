package mig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	timeSlicing = "time-slicing"
	mps         = "mps"
)

// pluginConfigs are the files of the device plugin's ConfigMap, and how it picks one.
type pluginConfigs struct {
	source                 string
	texts                  map[string]string
	defaultName, fallbacks string
}

// inForce names the config that the device plugin uses on a node, or returns "" if it uses none.
func (c pluginConfigs) inForce(node *corev1.Node) string {
	if c.texts == nil {
		return ""
	}
	if name := cmp.Or(node.Labels[sharingLabel], c.defaultName); name != "" {
		return name
	}
	for fallback := range strings.SplitSeq(c.fallbacks, ",") {
		switch {
		case fallback == "named" && c.has("default"):
			return "default"
		case fallback == "single" && len(c.texts) == 1:
			return slices.Collect(maps.Keys(c.texts))[0]
		case fallback == "empty":
			return ""
		}
	}
	return ""
}

// unshared names a config that shares nothing, which has the same effect as no config. It returns "" if there is none.
func (c pluginConfigs) unshared() string {
	for _, name := range slices.Sorted(maps.Keys(c.texts)) {
		if config, err := c.read(name); err == nil && config.method == "" {
			return name
		}
	}
	return ""
}

func (c pluginConfigs) has(name string) bool {
	_, found := c.texts[name]
	return found
}

// read parses the config of that name. The empty name stands for no config.
func (c pluginConfigs) read(name string) (pluginConfig, error) {
	switch {
	case name == "":
		return pluginConfig{}, nil
	case !c.has(name):
		return pluginConfig{}, driver.Fail.Because("PluginConfigNotFound",
			"The device plugin's %s has no config %q, only %s. Add it, or set devicePluginConfig to one of those.",
			c.source, name, namesIn(c.texts))
	}
	config, err := parsePluginConfig(c.texts[name])
	if err != nil {
		return config, driver.Fail.Because("InvalidConfig", "The device plugin cannot read %s in %s: %v.", name, c.source, err)
	}
	return config, nil
}

// checkSharing returns an obstacle if the device plugin could not share the node's GPUs as a config says, or GPU Feature Discovery would
// not label the shares.
func (d *migDriver) checkSharing(node *corev1.Node, s daemonSets, strategy string, config pluginConfig) error {
	switch {
	case config.method != "" && mountedAt(s.plugin, pluginConfigsFolder) != "" && mountedAt(s.discovery, pluginConfigsFolder) == "":
		return driver.Fail.Because("InvalidConfig", "DaemonSet %s has none of the device plugin's configs, so its labels would not "+
			"show the sharing. Give it the same ConfigMap.", driver.NameOf(s.discovery))
	case config.method != mps:
		return nil
	case strategy == mixed:
		return driver.Fail.Because("InvalidProfile", "The device plugin does not start with MPS under the mixed MIG strategy, "+
			"even on whole GPUs. Share them by time-slicing, or use another strategy.")
	case config.replicas[plainGPU] > mostMPSClients(node):
		return driver.Fail.Because("InvalidProfile",
			"The device plugin's config has %d replicas, and MPS takes at most %d on the node's GPUs.",
			config.replicas[plainGPU], mostMPSClients(node))
	case s.mpsDaemon == nil:
		return d.notInstalled("PluginNotFound", "MPS control daemon")
	}
	return driver.CheckTolerates(s.mpsDaemon, node.Spec.Taints...)
}

// mostMPSClients returns the most replicas that the MPS control daemon accepts, which is fewer below compute capability 7.5.
func mostMPSClients(node *corev1.Node) int64 {
	major, minor := number(node.Labels[plainGPU+".compute.major"]), number(node.Labels[plainGPU+".compute.minor"])
	if major > 0 && 10*major+minor < 75 {
		return 16
	}
	return 48
}
