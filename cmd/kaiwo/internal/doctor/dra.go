package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// kueueSettings returns the YAML that Kueue's configuration needs in order to count devices of these classes.
func kueueSettings(classes []string) string {
	var text strings.Builder
	text.WriteString("featureGates:\n  DynamicResourceAllocation: true\nresources:\n  deviceClassMappings:\n")
	for _, class := range classes {
		fmt.Fprintf(&text, "    - {name: %s, deviceClassNames: [%s]}\n", inspect.QuotaName(class), class)
	}
	return text.String()
}

// dra checks that the cluster's DRA devices can be claimed, and that Kueue counts them.
func (t Target) dra(ctx context.Context) []finding {
	var classes []string
	for i := range t.State.Flavors {
		if shape, _ := flavors.ShapeOf(&t.State.Flavors[i]); len(shape.Devices) > 0 && shape.Devices[0].Class != "" {
			classes = append(classes, shape.Devices[0].Class)
		}
	}
	classes = slices.Compact(slices.Sorted(slices.Values(classes)))
	if len(classes) == 0 {
		return nil
	}
	var findings []finding
	for _, class := range classes {
		if err := t.API.Get(ctx, client.ObjectKey{Name: class}, &resourcev1.DeviceClass{}); apierrors.IsNotFound(err) {
			findings = append(findings,
				failed.findingf("There is no DeviceClass %s, so no pod can claim its devices. Install it with the DRA driver.", class))
		}
	}
	if !t.State.Settings.ReleaseEarlyWorkloads {
		findings = append(findings,
			warning.findingf(
				"An annotated object that waits for DRA devices may never start. "+
					"If you queue any, turn on Kaiwo's setting releaseEarlyWorkloads."))
	}
	counting := unknown.findingf("Kueue's configuration could not be read. To count DRA devices, it needs the settings below.")
	if config, found := t.kueueConfig(ctx); found && config.counts(classes) {
		counting = ok.findingf("Kueue counts DRA devices, with the settings below.")
	} else if found {
		counting = failed.findingf("Kueue does not count DRA devices. Add the settings below to its configuration, and restart it.")
	}
	counting.Settings = kueueSettings(classes)
	return append(findings, counting)
}

// kueueConfig has the fields of Kueue's Configuration that bear on DRA.
type kueueConfig struct {
	FeatureGates map[string]bool `json:"featureGates"`
	Resources    struct {
		DeviceClassMappings []classMapping `json:"deviceClassMappings"`
	} `json:"resources"`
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

// counts says whether Kueue counts devices of all these classes under the names that Kaiwo gives quota for.
func (c kueueConfig) counts(classes []string) bool {
	return c.FeatureGates["DynamicResourceAllocation"] && !slices.ContainsFunc(classes, func(class string) bool {
		return !slices.ContainsFunc(c.Resources.DeviceClassMappings, func(m classMapping) bool {
			return m.Name == inspect.QuotaName(class) && slices.Contains(m.DeviceClassNames, class)
		})
	})
}
