package inspect

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// ErrNoAMDGPUs is returned for a node that has no label or resource of an AMD GPU.
var ErrNoAMDGPUs = errors.New("the node has no AMD GPUs")

// AMDGPUs returns a node's model and how many such GPUs it has before partitioning.
// Neither changes with the layout, so they can be read while the node's shape cannot.
func (in *Inspector) AMDGPUs(node *corev1.Node) (settings.AMDModel, int64, error) {
	labels, catalogue := amdLabelsOf(node.Labels), amdCards(in.added)
	if !amd.hasSignsOn(node) || labels.onlyIntegrated(catalogue) {
		return settings.AMDModel{}, 0, ErrNoAMDGPUs
	}
	model, gpus, err := labels.model(catalogue)
	if err != nil || gpus > 0 {
		return model, gpus, err
	}
	shape, err := in.Node(node)
	for _, devices := range shape.Devices {
		gpus += divideUp(devices.Count, devices.PerGPU)
	}
	return model, gpus, err
}

// AMDLayouts lists the pairs of compute and memory mode that a model takes, such as CPX/NPS4. It returns nil if they are not known,
// as for a model from the settings.
func (in *Inspector) AMDLayouts(model string) []string {
	for _, card := range amdCards(in.added) {
		if card.Name == model {
			return slices.Clone(card.layouts)
		}
	}
	return nil
}

// AMDGuest reports whether a node's AMD GPUs are virtual functions, which a host has given to it.
func AMDGuest(node *corev1.Node) bool {
	ids := amdLabelsOf(node.Labels).values("device-id")
	isItsGuest := func(card amdCard) bool { return slices.Contains(card.guestIDs, plainID(ids[0])) }
	if len(ids) > 0 && slices.ContainsFunc(amdCatalogue, isItsGuest) {
		return true
	}
	// A host that has made virtual functions has both labels.
	return node.Labels[amdGuestLabel] == "true" && node.Labels[amdHostLabel] != "true"
}

// AMDLayout returns the optional label that gives the modes of all of a node's GPUs, such as cpx_nps4.
func AMDLayout(node *corev1.Node) string {
	return amdLabels(node.Labels).layout()
}
