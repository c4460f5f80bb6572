package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Kueue's feature gates for DRA. It does not start if its configuration names one that its release lacks.
const (
	// draGateOf17 is off by default. 0.18 replaces it with draGate, which is on.
	draGateOf17 = "DynamicResourceAllocation"
	draGate     = "KueueDRAIntegration"
	// extendedResourceGate charges a request such as nvidia.com/gpu to the DeviceClass that has that name. It is on from 0.19.
	extendedResourceGate = "KueueDRAIntegrationExtendedResource"
)

// kueueSettings returns the YAML that the configuration of a release of Kueue needs in order to count devices of these classes.
func kueueSettings(release kueueRelease, classes []string) string {
	var text strings.Builder
	if release <= kueue17 {
		fmt.Fprintf(&text, "featureGates:\n  %s: true\n", draGateOf17)
	} else {
		fmt.Fprintf(&text, "featureGates:\n  %s: true\n  %s: false\n", draGate, extendedResourceGate)
	}
	text.WriteString("resources:\n  deviceClassMappings:\n")
	for _, class := range classes {
		fmt.Fprintf(&text, "    - {name: %s, deviceClassNames: [%s]}\n", inspect.QuotaName(class), class)
	}
	return text.String()
}

// offered lists the classes of the cluster's DRA devices, and the resource names of its other GPUs.
func (t Target) offered() (classes []string, resources []corev1.ResourceName) {
	for i := range t.State.Flavors {
		shape, _ := flavors.ShapeOf(&t.State.Flavors[i])
		for _, device := range shape.Devices {
			if device.Class != "" {
				classes = append(classes, device.Class)
			} else {
				resources = append(resources, device.Resource)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(classes))), resources
}

// dra checks that the cluster's DRA devices can be claimed, and that Kueue counts them and nothing else under their names.
func (t Target) dra(ctx context.Context) []finding {
	classes, resources := t.offered()
	if len(classes) == 0 {
		return nil
	}
	var existing resourcev1.DeviceClassList
	if err := t.API.List(ctx, &existing); err != nil {
		return fromAPIError(err)
	}
	release, err := t.kueueRelease(ctx)
	if err != nil {
		return fromAPIError(err)
	}
	var findings []finding
	for _, class := range classes {
		if !slices.ContainsFunc(existing.Items, func(c resourcev1.DeviceClass) bool { return c.Name == class }) {
			findings = append(findings,
				failed.findingf("There is no DeviceClass %s, so no pod can claim its devices. Install it with the DRA driver.", class))
		}
	}
	if !t.State.Settings.ReleaseEarlyWorkloads {
		findings = append(findings, warning.findingf(
			"An annotated object that waits for DRA devices may never start. "+
				"If you queue any, turn on Kaiwo's setting releaseEarlyWorkloads."))
	}
	counting := unknown.findingf("Kueue's configuration could not be read. To count DRA devices, it needs the settings below.")
	config, found := t.kueueConfig(ctx)
	if found && config.counts(release, classes) {
		counting = ok.findingf("Kueue counts DRA devices, with the settings below.")
	} else if found {
		counting = failed.findingf("Kueue does not count DRA devices. Add the settings below to its configuration, and restart it.")
	}
	counting.Settings = kueueSettings(release, classes)
	findings = append(findings, t.claimableParents(existing.Items)...)
	return slices.Concat(findings, config.mischarged(release, existing.Items, resources), []finding{counting})
}

// counts says whether Kueue counts devices of all these classes under the names that Kaiwo gives quota for.
func (c kueueConfig) counts(release kueueRelease, classes []string) bool {
	enabled := c.enables(draGate, true)
	if release <= kueue17 {
		enabled = c.enables(draGateOf17, false)
	}
	return enabled && !slices.ContainsFunc(classes, func(class string) bool { return c.quotaName(class) != inspect.QuotaName(class) })
}

// mischarged reports each resource of a device plugin that Kueue charges to a DeviceClass, for which its queue has no quota.
func (c kueueConfig) mischarged(release kueueRelease, classes []resourcev1.DeviceClass, resources []corev1.ResourceName) []finding {
	if !c.enables(extendedResourceGate, release >= kueue19) {
		return nil
	}
	var findings []finding
	for _, class := range classes {
		resource := corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, ""))
		if charged := c.quotaName(class.Name); charged != "" && slices.Contains(resources, resource) {
			findings = append(findings, failed.findingf(
				"Kueue charges %s as %s, so no job starts on the nodes that have it from a device plugin. "+
					"Set its feature gate %s to false.",
				resource, charged, extendedResourceGate))
		}
	}
	return findings
}
