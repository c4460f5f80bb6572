// Package dcm drives AMD's Device Config Manager, which applies the profile that a node's label names.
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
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

// taint evicts the device plugin, the labeller and the exporter, which hold the GPUs open. DCM tolerates this value only.
var taint = corev1.Taint{Key: "amd-dcm", Value: "up", Effect: corev1.TaintEffectNoExecute}

// Manager is DCM.
var Manager = driver.Manager{
	Name: "dcm", Vendor: kaiwo.AMD, Taint: &taint, Holder: holder,
	Reads: func(spec infra.ProfileSpec) bool { return spec.AMD != nil || spec.Named() != "" },
	LayoutLabels: []string{
		"dcm.amd.com/", "amd.com/gpu.vram", "amd.com/gpu.cu-count", "amd.com/gpu.simd-count", "amd.com/gpu.compute-memory-partition",
	},
	New: func(cached client.Client, live client.Reader, s settings.Settings) driver.Driver {
		return newDriver(cached, live, s)
	},
}

// holder knows the taints with which AMD's driver upgrade and remediation take a node.
func holder(node *corev1.Node) string {
	for _, t := range node.Spec.Taints {
		if t.Key == "amd-gpu-driver-upgrade" || t.Key == "amd-gpu-unhealthy" {
			return fmt.Sprintf("AMD's GPU Operator holds the node with the taint %s.", t.Key)
		}
	}
	return ""
}

// Driver is a driver.Driver and a driver.Stager.
type Driver struct {
	cached     client.Client
	live       client.Reader
	inspector  *inspect.Inspector
	namespaces []string
}

func newDriver(cached client.Client, live client.Reader, s settings.Settings) *Driver {
	return &Driver{cached: cached, live: live, inspector: inspect.New(s), namespaces: s.DCM.Namespaces}
}

// Resolve checks all that can be checked before the node is touched.
func (d *Driver) Resolve(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (driver.Resolution, error) {
	var r driver.Resolution
	model, gpus, err := d.inspector.AMDGPUs(node)
	if errors.Is(err, inspect.ErrNoAMDGPUs) {
		return r, driver.Skip.Because("NoAMDGPUs", "The node has no AMD GPUs.")
	} else if err != nil {
		return r, driver.Wait.Because("NodeUnreadable", "The node's GPUs cannot be read: %v.", err)
	}
	s, err := d.readyStack(ctx, node)
	if err != nil {
		return r, err
	}
	configMap, parsed, err := d.configMapOf(ctx, s.manager)
	if err != nil {
		return r, err
	}

	r.Manager, r.Profile = driver.NameOf(s.manager), spec.Named()
	var wanted profile
	if spec.AMD != nil {
		wanted = uniform(*spec.AMD, gpus)
		r.Profile = nameOf(wanted)
		existing, known := parsed.Profiles[r.Profile]
		if r.Unstaged = !known; known && (existing == nil || !slices.Equal(existing.Entries, wanted.Entries) || len(existing.SkippedGPUs.IDs) > 0) {
			return r, driver.Fail.Because("InvalidProfile", "The entry %s in ConfigMap %s/%s is not what its name says. Remove it, and Kaiwo adds it again.", r.Profile, configMap.Namespace, configMap.Name)
		}
	} else if wanted, err = parsed.find(r.Profile, gpus); err != nil {
		return r, driver.Fail.Because("DCMProfileNotFound", "DCM's ConfigMap %s/%s %v.", configMap.Namespace, configMap.Name, err)
	}
	if r.Layout, r.SkippedGPUs, err = layoutOf(wanted, model, gpus); err != nil {
		return r, driver.Fail.Because("InvalidProfile", "The profile %s %v.", r.Profile, err)
	}
	if len(r.Layout) > 1 && !s.namesByMode() {
		return r, driver.Fail.Because("InvalidProfile", "The profile %s mixes modes, and the device plugin would then offer nothing. Set its resource_naming_strategy to mixed.", r.Profile)
	}

	r.Warnings = doubts(wanted, r.Layout, model)
	if expected, given := spec.ExpectedResources[plainGPU]; given && r.SkippedGPUs == 0 && !s.namesByMode() && !enough(expected.Value(), total(r.Layout)) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("expectedResources has %s %s, but %s are %d devices, so verification is likely to fail.", &expected, plainGPU, describe(r.Layout), total(r.Layout)))
	}
	for _, agent := range s.agents() {
		r.Agents = append(r.Agents, driver.NameOf(agent))
		if _, leaves := driver.Untolerated(&agent.Spec.Template.Spec, taint); !leaves {
			r.Warnings = append(r.Warnings, fmt.Sprintf("DaemonSet %s tolerates the taint %s and may keep the GPUs busy. Kaiwo restarts its pod afterwards.", driver.NameOf(agent), taint.Key))
		}
	}
	r.Devices = d.predict(node, model, r.Target, s.namesByMode())
	r.Applied, r.Present = d.applied(node, parsed, r.Target), d.present(node, parsed)
	return r, nil
}

func (d *Driver) readyStack(ctx context.Context, node *corev1.Node) (stack, error) {
	s, err := d.stackOn(ctx, node)
	if err == nil {
		err = s.check(node, d.namespaces)
	}
	if err != nil {
		return s, err
	}
	return s, driver.CheckManagerReady(ctx, d.cached, s.manager, node)
}

// Stage adds an entry to DCM's ConfigMap. Any change to it makes DCM run again on every
// labelled node, drained or not, which is harmless only where the hardware already matches.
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
		if trouble := d.unsettled(node, parsed); trouble != "" && driver.Selects(&manager.Spec.Template.Spec, node) {
			return driver.Yield.Because("ConfigBusy", "Adding %s to DCM's ConfigMap would make DCM run again on node %s, where %s. Wait for that node, or remove its label %s.",
				target.Profile, node.Name, trouble, profileLabel)
		}
	}

	compute, memory, _ := strings.Cut(target.Layout[0].Mode, "/")
	text, err := withProfile(configMap.Data[configKey], target.Profile, uniform(infra.AMDLayout{Compute: compute, Memory: memory}, target.Layout[0].GPUs))
	if err != nil {
		return driver.Fail.Because("InvalidConfig", "Nothing can be added to %s in ConfigMap %s/%s: %v.", configKey, configMap.Namespace, configMap.Name, err)
	}
	configMap.Data[configKey] = text
	if err := d.cached.Update(ctx, configMap); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return driver.Fail.Because("ConfigNotWritable", "Give Kaiwo a Role to update ConfigMap %s/%s, or add the entry yourself: %s. The API server says: %v",
			configMap.Namespace, configMap.Name, member(target.Profile, uniform(infra.AMDLayout{Compute: compute, Memory: memory}, target.Layout[0].GPUs)), err)
	} else if err != nil {
		return fmt.Errorf("adding %s to DCM's ConfigMap: %w", target.Profile, err)
	}
	return nil
}

func managerKey(target infra.Target) client.ObjectKey {
	namespace, name, _ := strings.Cut(target.Manager, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}
