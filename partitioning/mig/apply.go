package mig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// cursor records pods as they were at the trigger. It is stored as JSON in the node's hold.
type cursor struct {
	// Restart has the manager's pod if the label already named the config. The manager then runs only if it is restarted.
	Restart []types.UID `json:"restart,omitempty"`
	// Agents are the pods of the device plugin and GPU Feature Discovery. The manager replaces them whenever it changes the GPUs.
	Agents []types.UID `json:"agents,omitempty"`
}

// Trigger labels the node with the target's configs, and clears the state label, which does not say which config it is about.
// It keeps the states pending and rebooting, which stop the manager from rebooting for ever. It never removes the config label,
// because the GPU Operator would fill that with all-disabled.
func (d *migDriver) Trigger(ctx context.Context, node *corev1.Node, target infra.Target) (string, error) {
	pods, err := driver.PodsOn(ctx, d.live, node.Name)
	if err != nil {
		return "", fmt.Errorf("listing NVIDIA's pods: %w", err)
	}
	var c cursor
	if target.Profile != "" {
		for _, pod := range pods {
			if set := driver.DaemonSetOf(&pod); slices.Contains(target.Agents, set) {
				c.Agents = append(c.Agents, pod.UID)
			} else if set == target.Manager && node.Labels[configLabel] == target.Profile {
				c.Restart = append(c.Restart, pod.UID)
			}
		}
		if !managerIsBusy(node) {
			delete(node.Labels, stateLabel)
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, configLabel, target.Profile)
	}
	if name := target.NVIDIA.DevicePluginConfig; name != "" {
		metav1.SetMetaDataLabel(&node.ObjectMeta, sharingLabel, name)
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, driver.Memo, encode(target.NVIDIA.Cards))
	return encode(c), nil
}

func encode(value any) string {
	text, _ := json.Marshal(value) // Strings and numbers always encode.
	return string(text)
}

// Result returns nil once the MIG manager has succeeded, and at once for a change of sharing alone, which has no state label.
// If the manager needs a restart, that happens here and not in Trigger, because the cleared state must be saved first.
func (d *migDriver) Result(ctx context.Context, node *corev1.Node, target infra.Target, attempt driver.Attempt) error {
	if changed := selectorMismatch(node, target); changed != "" {
		return driver.Fail.Because("Overruled", "Someone else has relabelled the node: %s.", changed)
	}
	if target.Profile == "" {
		return nil
	}
	var c cursor
	if err := json.Unmarshal([]byte(attempt.Cursor), &c); err != nil {
		return driver.Fail.Because("Overruled", "Someone changed the node's annotation %s.", keys.Hold)
	}
	pods, err := driver.PodsOn(ctx, d.live, node.Name)
	if err != nil {
		return fmt.Errorf("listing NVIDIA's pods: %w", err)
	}
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return slices.Contains(c.Restart, pod.UID) }); i >= 0 {
		if old := &pods[i]; old.DeletionTimestamp == nil {
			if err := d.cached.Delete(ctx, old, client.Preconditions{UID: &old.UID}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("restarting the MIG manager: %w", err)
			}
		}
		return driver.Wait.Because("WaitingForManager", "The MIG manager is restarting, to apply %s again.", target.Profile)
	}
	undisturbed := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return slices.Contains(c.Agents, pod.UID) })
	if obstacle := interpretResult(node, target, undisturbed); obstacle != nil {
		return obstacle
	}
	// A manager that finds nothing to change does not end a pause that its last failure left.
	unpause(node)
	return nil
}

// interpretResult reads the outcome of an attempt from the node's labels. It returns nil for success.
func interpretResult(node *corev1.Node, target infra.Target, agentsUndisturbed bool) *driver.Obstacle {
	switch state := node.Labels[stateLabel]; {
	case state == stateFailed:
		return driver.Fail.Because("MIGConfigFailed", "The MIG manager could not apply %s; only its log, in DaemonSet %s, says why.%s",
			target.Profile, target.Manager, pauseHint(node))
	case state != stateSuccess:
		return driver.Wait.Because("WaitingForManager",
			"The MIG manager has given no result for %s; its state is %s.", target.Profile, cmp.Or(state, "not set"))
	case agentsUndisturbed && labelMismatch(node, target, sliceLabelEndings) != "":
		return driver.Wait.Because("WaitingForManager",
			"The MIG manager reports success and has changed nothing, so that is for its last run and not for %s.", target.Profile)
	}
	return nil
}
