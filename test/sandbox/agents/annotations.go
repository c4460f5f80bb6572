package agents

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A test controls the simulation of a node with these annotations on the Node. It can change them at any time.
const (
	// FaultsAnnotation lists Faults, with commas between them.
	FaultsAnnotation = "sandbox.kaiwo.silogen.ai/faults"
	// AttemptDelayAnnotation is how long each attempt of the partition manager takes.
	AttemptDelayAnnotation = "sandbox.kaiwo.silogen.ai/attempt-delay"
	// PublishDelayAnnotation is how long a new device plugin or labeller takes to write to the Node.
	PublishDelayAnnotation = "sandbox.kaiwo.silogen.ai/publish-delay"
	// StartOrderAnnotation lists DaemonSets, with commas between them. After a reboot their containers start in this order.
	StartOrderAnnotation = "sandbox.kaiwo.silogen.ai/start-order"
)

// Fault names a failure that a test can inject on a node. Each vendor's package defines its own.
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

// Delay returns the duration in one of the Node's annotations, such as 0s or 2m. The default is a second.
func (h *Host) Delay(annotation string) time.Duration {
	if delay, err := time.ParseDuration(h.Latest().Annotations[annotation]); err == nil {
		return delay
	}
	return time.Second
}

// Pause sleeps for the duration or until the context ends, and reports whether the context is still alive.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
