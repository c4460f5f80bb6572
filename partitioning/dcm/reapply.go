package dcm

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// DCM applies a node's label again whenever its pod starts or its file changes. It does not restart the device plugin or the labeller,
// so they go on reporting the layout that they saw.

// Unsettled says how the layout that the node shows differs from the one that its label asks of DCM.
func (d *Driver) Unsettled(ctx context.Context, node *corev1.Node, target infra.Target) (string, error) {
	if node.Labels[profileLabel] == "" {
		return "", nil
	}
	var manager appsv1.DaemonSet
	if err := d.cached.Get(ctx, managerKey(target), &manager); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	_, parsed, err := d.configMapOf(ctx, &manager)
	if _, unreadable := errors.AsType[*driver.Obstacle](err); unreadable {
		// DCM changes nothing without its file.
		return "", nil
	} else if err != nil {
		return "", err
	}
	if labelled, known := d.labelledTarget(node, parsed); known {
		return d.layoutMismatch(node, labelled), nil
	}
	return "", nil
}

// doubtAbout says why a node's real layout may differ from the one that it shows, or returns "".
func (d *Driver) doubtAbout(node *corev1.Node, parsed config) string {
	if node.Labels[profileLabel] == "" && node.Labels[stateLabel] != "" {
		return "DCM has run on it, and the label that says with which profile is gone"
	}
	return d.riskOfRerun(node, parsed)
}

// disarm removes DCM's labels from a node, and says whether it had any.
func disarm(node *corev1.Node) bool {
	before := len(node.Labels)
	delete(node.Labels, profileLabel)
	delete(node.Labels, stateLabel)
	return len(node.Labels) < before
}
