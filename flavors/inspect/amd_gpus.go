package inspect

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// ErrNoAMDGPUs is returned for a node that has no label or resource of an AMD GPU.
var ErrNoAMDGPUs = errors.New("the node has no AMD GPUs")

// AMDGPUs returns a node's model and how many such GPUs it has before partitioning.
// Neither changes with the layout, so they can be read while the node's shape cannot.
func (in *Inspector) AMDGPUs(node *corev1.Node) (settings.AMDModel, int64, error) {
	if !amd.hasSignsOn(node) {
		return settings.AMDModel{}, 0, ErrNoAMDGPUs
	}
	model, gpus, err := amdLabels(node.Labels).model(amdModels(in.added))
	if err != nil || gpus > 0 {
		return model, gpus, err
	}
	shape, err := in.Node(node)
	for _, devices := range shape.Devices {
		gpus += devices.Count / devices.PerGPU
	}
	return model, gpus, err
}

// AMDLayout returns the optional label that gives the modes of all of a node's GPUs, such as cpx_nps4.
func AMDLayout(node *corev1.Node) string {
	return amdLabels(node.Labels).layout()
}
