package agents

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These annotations on a Node steer its simulation, and can be changed at any time.
const (
	// FaultsAnnotation lists Faults, with commas between them.
	FaultsAnnotation = "sandbox.kaiwo.silogen.ai/faults"
	// AttemptDelayAnnotation is how long each attempt of the partition manager takes.
	AttemptDelayAnnotation = "sandbox.kaiwo.silogen.ai/attempt-delay"
	// PublishDelayAnnotation is how long a new device plugin or labeller takes to write to the Node.
	PublishDelayAnnotation = "sandbox.kaiwo.silogen.ai/publish-delay"
)

// Fault is something that goes wrong on a node.
type Fault string

// SetFaults replaces the faults in a Node's annotations.
func SetFaults(node *corev1.Node, faults ...Fault) {
	names := make([]string, len(faults))
	for i, fault := range faults {
		names[i] = string(fault)
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, FaultsAnnotation, strings.Join(names, ","))
}

// Has says whether the node has a fault now.
func (h *Host) Has(fault Fault) bool {
	listed := strings.ReplaceAll(h.Latest().Annotations[FaultsAnnotation], " ", "")
	return slices.Contains(strings.Split(listed, ","), string(fault))
}

// Delay reads an annotation with a time such as 0s or 2m. The default is a second.
func (h *Host) Delay(annotation string) time.Duration {
	if delay, err := time.ParseDuration(h.Latest().Annotations[annotation]); err == nil {
		return delay
	}
	return time.Second
}

// Pause says whether the time has passed with the context still alive.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
