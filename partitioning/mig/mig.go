// Package mig is the driver for NVIDIA's MIG manager, and for the device plugin's sharing by time-slicing or MPS.
//
// Each of the two reads named configs from a ConfigMap, and applies the one that a node's label names.
package mig

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	prefix = "nvidia.com/"

	configLabel   = prefix + "mig.config"
	stateLabel    = prefix + "mig.config.state"
	strategyLabel = prefix + "mig.strategy"
	sharingLabel  = prefix + "device-plugin.config"
	productLabel  = plainGPU + ".product"
	mpsLabel      = prefix + "mps.capable"
	upgradeLabel  = prefix + "gpu-driver-upgrade-state"

	// deployPrefix starts the labels that bring the GPU Operator's DaemonSets to a node. The MIG manager sets some to pausedValue.
	deployPrefix = plainGPU + ".deploy."
	pausedValue  = "paused-for-mig-change"

	stateSuccess = "success"
	stateFailed  = "failed"

	plainGPU    = prefix + "gpu"
	slicePrefix = prefix + "mig-"
	allDisabled = "all-disabled"
)

// Manager describes NVIDIA's MIG manager to the rollout. It has no taint, because NVIDIA's pods would not tolerate one.
var Manager = driver.Manager{
	Name: "mig", Vendor: kaiwo.NVIDIA, Reaches: reaches, Holder: holder,
	Reads: func(spec infra.ProfileSpec) bool { return spec.NVIDIA != nil || spec.ProfileName != "" },
	LayoutLabels: []string{
		configLabel, sharingLabel, slicePrefix, mpsLabel, productLabel,
		plainGPU + ".count", plainGPU + ".memory", plainGPU + ".replicas", plainGPU + ".sharing-strategy", plainGPU + ".slices",
	},
	New: func(cached client.Client, live client.Reader, s settings.Settings) driver.Driver {
		return &migDriver{cached: cached, live: live, inspector: inspect.New(s), namespaces: s.NVIDIA.Namespaces}
	},
}

// migDriver is the driver.Driver for NVIDIA's nodes.
type migDriver struct {
	cached     client.Client
	live       client.Reader
	inspector  *inspect.Inspector
	namespaces []string
}

// reaches says whether a pod sets NVIDIA_VISIBLE_DEVICES, with which NVIDIA's container runtime hands out GPUs that were not requested.
func reaches(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.Name == "NVIDIA_VISIBLE_DEVICES" && v.Value != "" && v.Value != "void" && v.Value != "none"
		})
	})
}

// holder returns a sentence if NVIDIA's driver upgrade has taken the node.
func holder(node *corev1.Node) string {
	if state := node.Labels[upgradeLabel]; state != "" && state != "upgrade-done" {
		return fmt.Sprintf("NVIDIA's driver upgrade holds the node with %s=%s.", upgradeLabel, state)
	}
	return ""
}

// managerIsBusy says whether the MIG manager's state shows a change under way. It stays so after a timeout, or if a reboot never comes.
func managerIsBusy(node *corev1.Node) bool {
	return node.Labels[stateLabel] == "pending" || node.Labels[stateLabel] == "rebooting"
}

// isRetry says whether Kaiwo has triggered a change on the node before, and has not released the node since.
func isRetry(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, driver.Memo)
}

// pausedLabels lists the labels with which the MIG manager keeps NVIDIA's other pods off the node during a change.
func pausedLabels(node *corev1.Node) []string {
	var paused []string
	for key, value := range node.Labels {
		if strings.HasPrefix(key, deployPrefix) && value == pausedValue {
			paused = append(paused, key)
		}
	}
	return paused
}

// unpause lets those pods come back.
func unpause(node *corev1.Node) {
	for _, key := range pausedLabels(node) {
		node.Labels[key] = "true"
	}
}
