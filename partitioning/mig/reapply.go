package mig

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// Unsettled says why the MIG manager may yet change the node's GPUs: it is at work, or has not run since they lost their slices.
// It does not retry after a failure.
func (*migDriver) Unsettled(_ context.Context, node *corev1.Node, target infra.Target) (string, error) {
	switch state := node.Labels[stateLabel]; {
	case managerIsBusy(node):
		return "the MIG manager's state is " + state, nil
	case state == stateFailed || node.Labels[configLabel] == "" || selectorMismatch(node, target) != "":
		return "", nil
	}
	return labelMismatch(node, withoutLostGPUs(node, target), sliceLabelEndings), nil
}
