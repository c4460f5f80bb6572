package amd

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// These annotations on a Node steer its simulation, and can be changed at any time.
const (
	// GenerationAnnotation is a Generation. The default is GenerationC.
	GenerationAnnotation = "sandbox.kaiwo.silogen.ai/dcm-generation"
	// FaultsAnnotation lists Faults, with commas between them.
	FaultsAnnotation = "sandbox.kaiwo.silogen.ai/faults"
	// RebootAnnotation, with any value, makes the GPUs whole and replaces AMD's pods. Then it is removed.
	RebootAnnotation = "sandbox.kaiwo.silogen.ai/reboot"
)

// These annotations on a Node hold a time such as 0s or 2m. The default is a second.
const (
	// AttemptDelayAnnotation is how long each of DCM's attempts takes.
	AttemptDelayAnnotation = "sandbox.kaiwo.silogen.ai/attempt-delay"
	// RetryDelayAnnotation is DCM's pause between attempts.
	RetryDelayAnnotation = "sandbox.kaiwo.silogen.ai/retry-delay"
	// MountDelayAnnotation is how long DCM's file lags behind its ConfigMap.
	MountDelayAnnotation = "sandbox.kaiwo.silogen.ai/mount-delay"
	// PublishDelayAnnotation is how long a new device plugin or labeller takes to write to the Node.
	PublishDelayAnnotation = "sandbox.kaiwo.silogen.ai/publish-delay"
)

// Generation is one of the ways in which releases of DCM behave.
type Generation string

const (
	// GenerationA is v1.3. It keeps the state label when it starts, and retries a mode that the hardware lacks.
	GenerationA Generation = "A"
	// GenerationB deletes the state label when it starts, and refuses such a mode and repeated profile names.
	GenerationB Generation = "B"
	// GenerationC also reports in-progress, knows NPS8, and lets one entry of a profile omit its count.
	GenerationC Generation = "C"
)

// Fault is something that goes wrong on a node.
type Fault string

const (
	// StaleSuccess writes the previous run's success to the state label just after a new run has started.
	StaleSuccess Fault = "stale-success"
	// LateResult does the same, and also sends the event of that run, which names the old profile.
	LateResult Fault = "late-result"
	// Busy keeps the GPUs in use, as a process on the host would.
	Busy Fault = "busy"
	// LostStateWrite loses each write to the state label, as a conflict does.
	LostStateWrite Fault = "lost-state-write"
	// UnsupportedMode is firmware that offers no mode but the present one.
	UnsupportedMode Fault = "unsupported-mode"
	// OneDeviceShort hides one partition, which gives 63 for 64.
	OneDeviceShort Fault = "one-device-short"
	// PartitionsUnseen has the device plugin offer one device for each GPU, which gives 8 for 64.
	PartitionsUnseen Fault = "partitions-unseen"
	// NoDevices has a ready device plugin offer nothing.
	NoDevices Fault = "no-devices"
	// PluginNeverStarts keeps a new pod of the device plugin Pending.
	PluginNeverStarts Fault = "plugin-never-starts"
	// DCMNeverStarts keeps a new pod of DCM Pending.
	DCMNeverStarts Fault = "dcm-never-starts"
)

// SetFaults replaces the faults in a Node's annotations.
func SetFaults(node *corev1.Node, faults ...Fault) {
	names := make([]string, len(faults))
	for i, fault := range faults {
		names[i] = string(fault)
	}
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	node.Annotations[FaultsAnnotation] = strings.Join(names, ",")
}

func (m *machine) has(fault Fault) bool {
	listed := strings.ReplaceAll(m.latest().Annotations[FaultsAnnotation], " ", "")
	return slices.Contains(strings.Split(listed, ","), string(fault))
}

func (m *machine) generation() Generation {
	if chosen := Generation(m.latest().Annotations[GenerationAnnotation]); chosen == GenerationA || chosen == GenerationB {
		return chosen
	}
	return GenerationC
}

func (m *machine) delay(annotation string) time.Duration {
	if delay, err := time.ParseDuration(m.latest().Annotations[annotation]); err == nil {
		return delay
	}
	return time.Second
}
