package doctor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// kueueConfig has the fields of Kueue's Configuration that the checks read.
type kueueConfig struct {
	FeatureGates map[string]bool `json:"featureGates"`
	Resources    struct {
		DeviceClassMappings []classMapping `json:"deviceClassMappings"`
	} `json:"resources"`
	WaitForPodsReady struct {
		Timeout string `json:"timeout"`
	} `json:"waitForPodsReady"`
}

type classMapping struct {
	Name             corev1.ResourceName `json:"name"`
	DeviceClassNames []string            `json:"deviceClassNames"`
}

// kueueConfig reads Kueue's configuration from the ConfigMap of a standard install, in whichever namespace that is.
func (t Target) kueueConfig(ctx context.Context) (config kueueConfig, found bool) {
	var named corev1.ConfigMapList
	if t.API.List(ctx, &named, client.MatchingFields{"metadata.name": "kueue-manager-config"}) != nil || len(named.Items) != 1 {
		return config, false
	}
	// Anyone can make a ConfigMap of that name.
	text := []byte(named.Items[0].Data["controller_manager_config.yaml"])
	return config, limits.CheckYAML(text) == nil && yaml.Unmarshal(text, &config) == nil
}

// enables says whether a feature gate is on, given its default.
func (c kueueConfig) enables(gate string, byDefault bool) bool {
	if on, set := c.FeatureGates[gate]; set {
		return on
	}
	return byDefault
}

// quotaName returns the name under which Kueue charges the devices of a class. It is empty if the class is not mapped.
func (c kueueConfig) quotaName(class string) corev1.ResourceName {
	for _, mapping := range c.Resources.DeviceClassMappings {
		if slices.Contains(mapping.DeviceClassNames, class) {
			return mapping.Name
		}
	}
	return ""
}

// hasDefaultReadinessTimeout says whether Kueue 0.19 would evict work after its own default time.
func (c kueueConfig) hasDefaultReadinessTimeout() bool {
	return c.WaitForPodsReady.Timeout == "" && !c.enables("DisableWaitForPodsReady", false)
}
