package mig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	timeSlicing = "time-slicing"
	mps         = "mps"
	// maxMPSReplicas is how many clients an MPS server takes.
	maxMPSReplicas = 48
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

// pluginConfig is what one file says of the devices on offer. The zero value shares nothing.
type pluginConfig struct {
	strategy string
	// method is timeSlicing, mps or empty.
	method   string
	rename   bool
	replicas map[string]int64
}

func parsePluginConfig(text string) (pluginConfig, error) {
	type method struct {
		RenameByDefault bool
		Resources       []struct {
			Name     string
			Replicas int16
		}
	}
	var file struct {
		Version string
		Flags   struct{ MIGStrategy string }
		Sharing struct{ TimeSlicing, MPS method }
	}
	if err := decode(text, &file); err != nil {
		return pluginConfig{}, err
	}
	config, chosen := pluginConfig{strategy: file.Flags.MIGStrategy, replicas: map[string]int64{}}, file.Sharing.TimeSlicing
	switch sliced, served := len(chosen.Resources) > 0, len(file.Sharing.MPS.Resources) > 0; {
	case file.Version != "" && file.Version != "v1":
		return config, errors.New("it must have version: v1")
	case sliced && served:
		return config, errors.New("it has both timeSlicing and mps; keep one")
	case sliced:
		config.method = timeSlicing
	case served:
		config.method, chosen = mps, file.Sharing.MPS
	}
	config.rename = chosen.RenameByDefault
	for _, shared := range chosen.Resources {
		switch {
		case shared.Replicas < 2:
			return config, fmt.Errorf("%.100q has %d replicas; give it at least 2", shared.Name, shared.Replicas)
		case config.method == mps && shared.Replicas > maxMPSReplicas:
			return config, fmt.Errorf("%.100q has %d replicas; MPS takes at most %d", shared.Name, shared.Replicas, maxMPSReplicas)
		}
		config.replicas[prefix+strings.TrimPrefix(shared.Name, prefix)] = int64(shared.Replicas)
	}
	return config, nil
}
