// Package dcm is the driver for AMD's Device Config Manager (DCM).
//
// DCM reads named profiles from a ConfigMap, and applies the one that a node's label names. It reports in events and in a second label.
package dcm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	profileLabel = "dcm.amd.com/gpu-config-profile"
	stateLabel   = "dcm.amd.com/gpu-config-profile-state"

	stateSuccess    = "success"
	stateFailure    = "failure"
	stateInProgress = "in-progress"
)

// taint clears a node for DCM. It evicts the device plugin, the labeller and the metrics exporter, which keep the GPUs open.
// DCM tolerates the taint only with this value.
var taint = corev1.Taint{Key: "amd-dcm", Value: "up", Effect: corev1.TaintEffectNoExecute}

// Manager describes DCM to the rollout.
var Manager = driver.Manager{
	Name: "dcm", Vendor: kaiwo.AMD, Taint: &taint, Holder: holder, Disarm: disarm,
	Reads: func(spec infra.ProfileSpec) bool { return spec.AMD != nil || spec.Named() != "" },
	LayoutLabels: []string{
		"dcm.amd.com/", "amd.com/gpu.vram", "amd.com/gpu.cu-count", "amd.com/gpu.simd-count", "amd.com/gpu.compute-memory-partition",
	},
	New: func(cached client.Client, live client.Reader, s settings.Settings) driver.Driver {
		return newDriver(cached, live, s)
	},
}

// holder returns a sentence if AMD's driver upgrade or its remediation has taken the node, which each shows with a taint.
func holder(node *corev1.Node) string {
	for _, t := range node.Spec.Taints {
		if t.Key == "amd-gpu-driver-upgrade" || t.Key == "amd-gpu-unhealthy" {
			return fmt.Sprintf("AMD's GPU Operator holds the node with the taint %s.", t.Key)
		}
	}
	return ""
}

// Driver is the driver.Driver for DCM. It is also a driver.Stager and a driver.Reapplier.
type Driver struct {
	cached     client.Client
	live       client.Reader
	inspector  *inspect.Inspector
	namespaces []string
	clock      clock.PassiveClock
}

func newDriver(cached client.Client, live client.Reader, s settings.Settings) *Driver {
	return &Driver{cached: cached, live: live, inspector: inspect.New(s), namespaces: s.DCM.Namespaces, clock: clock.RealClock{}}
}

// SetClock replaces the real clock, by which the driver times DCM's answers. It must be called before any other method.
func (d *Driver) SetClock(c clock.PassiveClock) {
	d.clock = c
}

// Resolve works out what a profile means for a node, and checks all that can be checked before the node is touched.
func (d *Driver) Resolve(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (driver.Resolution, error) {
	var r driver.Resolution
	model, gpus, err := d.inspector.AMDGPUs(node)
	if errors.Is(err, inspect.ErrNoAMDGPUs) {
		return r, driver.Skip.Because("NoAMDGPUs", "The node has no AMD GPUs.")
	} else if err != nil {
		return r, driver.Wait.Because("NodeUnreadable", "The node's GPUs cannot be read: %v.", err)
	}
	// A guest is refused whether or not DCM runs on it, unless there is nothing to change.
	guest := inspect.AMDGuest(node)
	s, err := d.readyDaemonSets(ctx, node)
	if _, waits := errors.AsType[*driver.Obstacle](err); waits && guest {
		return r, refuseGuest()
	} else if err != nil {
		return r, err
	}
	configMap, parsed, err := d.configMapOf(ctx, s.manager)
	if err != nil {
		return r, err
	}

	wanted, name, err := wantedProfile(spec, gpus, configMap, parsed)
	if err != nil {
		return r, err
	}
	_, known := parsed.Profiles[name]
	r.Manager, r.Profile, r.Unstaged = driver.NameOf(s.manager), name, !known
	if r.Layout, r.SkippedGPUs, err = layoutOf(wanted, model, gpus); err != nil {
		return r, driver.Fail.Because("InvalidProfile", "The profile %s %s.", r.Profile, limits.Text(err.Error(), maxQuotedBytes))
	}
	if len(r.Layout) > 1 && !s.namesByMode() {
		return r, driver.Fail.Because("InvalidProfile", "The profile %s mixes modes, and the device plugin would then offer nothing. "+
			"Set its resource_naming_strategy to mixed.", r.Profile)
	}

	documented := d.inspector.AMDLayouts(model.Name)
	if err := checkModes(r.Layout, model, documented); err != nil {
		return r, driver.Fail.Because("InvalidProfile", "The profile %s %v.", r.Profile, err)
	}
	r.Applied, r.Present, r.Doubt = d.hasLayout(node, parsed, r.Target), d.presentProfile(node, parsed), d.doubtAbout(node, parsed)
	if guest && !r.Applied {
		return r, refuseGuest()
	}
	// A node that has the layout is not cordoned, so its driver is in no danger.
	if !r.Applied {
		if r.Warnings, err = d.checkDriverStays(ctx, s, node); err != nil {
			return r, err
		}
	}

	r.Warnings = slices.Concat(r.Warnings, warningsAbout(wanted, r.Layout, model, documented), s.warnings())
	expected, given := spec.ExpectedResources[plainGPU]
	if given && r.SkippedGPUs == 0 && !s.namesByMode() && !countMatches(expected.Value(), deviceCount(r.Layout)) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("expectedResources has %s %s, but %s are %d devices, "+
			"so verification is likely to fail.", &expected, plainGPU, describeLayout(r.Layout), deviceCount(r.Layout)))
	}
	for _, agent := range s.agents() {
		r.Agents = append(r.Agents, driver.NameOf(agent))
	}
	r.Devices = d.predict(node, model, r.Target, s.namesByMode())
	return r, nil
}

// refuseGuest returns the obstacle for a virtual machine, in which AMD's tools can read a GPU's modes but not set them.
func refuseGuest() error {
	return driver.Fail.Because("VirtualGPUs",
		"The node is a virtual machine whose GPUs are virtual functions, which only its host can partition. Leave it out of the rule.")
}

// wantedProfile returns the DCM profile that a spec asks for, and its name. If the spec names one, it must be in DCM's ConfigMap.
// If the spec describes a layout, the profile is generated, and Stage adds it later if it is missing.
func wantedProfile(spec infra.ProfileSpec, gpus int64, configMap *corev1.ConfigMap, parsed config) (profile, string, error) {
	if spec.AMD == nil {
		wanted, err := parsed.find(spec.Named(), gpus)
		if err != nil {
			return wanted, "", driver.Fail.Because("DCMProfileNotFound", "DCM's ConfigMap %s %v.", driver.NameOf(configMap), err)
		}
		return wanted, spec.Named(), nil
	}
	wanted := uniformProfile(*spec.AMD, gpus)
	name := generatedName(wanted)
	existing, known := parsed.Profiles[name]
	if known && (existing == nil || !slices.Equal(existing.Entries, wanted.Entries) || len(existing.SkippedGPUs.IDs) > 0) {
		return wanted, "", driver.Fail.Because("InvalidProfile",
			"The entry %s in ConfigMap %s is not what its name says. Remove it, and Kaiwo adds it again.", name, driver.NameOf(configMap))
	}
	return wanted, name, nil
}

// readyDaemonSets finds AMD's DaemonSets for a node, and returns an obstacle unless they can do their part of a change.
func (d *Driver) readyDaemonSets(ctx context.Context, node *corev1.Node) (daemonSets, error) {
	s, err := d.daemonSetsOn(ctx, node)
	if err == nil && s.manager == nil {
		err = d.checkDriverLoaded(ctx, node)
	}
	if err == nil {
		err = s.check(node, d.namespaces)
	}
	if err != nil {
		return s, err
	}
	return s, driver.CheckManagerReady(ctx, d.cached, s.manager, node)
}

// Stage adds a generated profile to DCM's ConfigMap. Any change there makes DCM run again on every labelled node, drained or not.
// That is harmless only where the hardware matches the label already, so it waits while any bystander's may not.
func (d *Driver) Stage(ctx context.Context, target infra.Target, bystanders []corev1.Node) error {
	var manager appsv1.DaemonSet
	if err := d.cached.Get(ctx, managerKey(target), &manager); err != nil {
		return fmt.Errorf("reading DCM's DaemonSet: %w", err)
	}
	configMap, parsed, err := d.configMapOf(ctx, &manager)
	if err != nil || parsed.Profiles[target.Profile] != nil {
		return err
	}
	for i := range bystanders {
		node := &bystanders[i]
		if trouble := d.riskOfRerun(node, parsed); trouble != "" && driver.Selects(&manager.Spec.Template.Spec, node) {
			return driver.Yield.Because("ConfigBusy", "Adding %s to DCM's ConfigMap would make DCM run again on node %s, where %s. "+
				"Wait for that node, or remove its label %s.", target.Profile, node.Name, trouble, profileLabel)
		}
	}

	compute, memory, _ := strings.Cut(target.Layout[0].Mode, "/")
	added := uniformProfile(infra.AMDLayout{Compute: compute, Memory: memory}, target.Layout[0].GPUs)
	text, err := withProfile(configMap.Data[configKey], target.Profile, added)
	if err != nil {
		return driver.Fail.Because("InvalidConfig",
			"Nothing can be added to %s in ConfigMap %s: %v.", configKey, driver.NameOf(configMap), err)
	}
	configMap.Data[configKey] = text
	if err := d.cached.Update(ctx, configMap); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return driver.Fail.Because("ConfigNotWritable", "Give Kaiwo a Role to update ConfigMap %s, or add the entry yourself: %s. "+
			"The API server says: %v", driver.NameOf(configMap), jsonMember(target.Profile, added), err)
	} else if err != nil {
		return fmt.Errorf("adding %s to DCM's ConfigMap: %w", target.Profile, err)
	}
	return nil
}

// managerKey returns the namespace and name of DCM's DaemonSet.
func managerKey(target infra.Target) client.ObjectKey {
	namespace, name, _ := strings.Cut(target.Manager, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}
