package amd

import (
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// A test controls the simulation of a node with these annotations on the Node. It can change them at any time.
const (
	// GenerationAnnotation is a Generation. The default is GenerationC.
	GenerationAnnotation = "sandbox.kaiwo.silogen.ai/dcm-generation"
	// RebootAnnotation, with any value, makes the GPUs whole and replaces AMD's pods. Then it is removed.
	RebootAnnotation = "sandbox.kaiwo.silogen.ai/reboot"
)

// These annotations on a Node hold a time such as 0s or 2m. The default is a second.
const (
	// RetryDelayAnnotation is DCM's pause between attempts.
	RetryDelayAnnotation = "sandbox.kaiwo.silogen.ai/retry-delay"
	// MountDelayAnnotation is how long DCM's file lags behind its ConfigMap.
	MountDelayAnnotation = "sandbox.kaiwo.silogen.ai/mount-delay"
)

// Generation selects which releases of AMD's Device Config Manager (DCM) to imitate, since they behave differently.
type Generation string

const (
	// GenerationA is v1.3. It keeps the state label when it starts, and retries a mode that the hardware lacks.
	GenerationA Generation = "A"
	// GenerationB deletes the state label when it starts, and refuses such a mode and repeated profile names.
	GenerationB Generation = "B"
	// GenerationC also reports in-progress, knows NPS8, and lets one entry of a profile omit its count.
	GenerationC Generation = "C"
)

// These are the faults that a test can inject on an AMD node with agents.SetFaults.
const (
	// StaleSuccess writes the previous run's success to the state label just after a new run has started.
	StaleSuccess agents.Fault = "stale-success"
	// LateResult does the same, and also sends the event of that run, which names the old profile.
	LateResult agents.Fault = "late-result"
	// Busy keeps the GPUs in use, as a process on the host would.
	Busy agents.Fault = "busy"
	// LostStateWrite loses each write to the state label, as a conflict does.
	LostStateWrite agents.Fault = "lost-state-write"
	// UnsupportedMode is firmware that offers no mode but the present one.
	UnsupportedMode agents.Fault = "unsupported-mode"
	// OneDeviceShort hides one partition, which gives 63 for 64.
	OneDeviceShort agents.Fault = "one-device-short"
	// PartitionsUnseen has the device plugin offer one device for each GPU, which gives 8 for 64.
	PartitionsUnseen agents.Fault = "partitions-unseen"
	// NoDevices has a ready device plugin offer nothing.
	NoDevices agents.Fault = "no-devices"
	// PluginNeverStarts keeps a new pod of the device plugin Pending.
	PluginNeverStarts agents.Fault = "plugin-never-starts"
	// DCMNeverStarts keeps a new pod of DCM Pending.
	DCMNeverStarts agents.Fault = "dcm-never-starts"
)

// generation returns the generation of DCM that the Node's annotation selects.
func (m *machine) generation() Generation {
	if chosen := Generation(m.Latest().Annotations[GenerationAnnotation]); chosen == GenerationA || chosen == GenerationB {
		return chosen
	}
	return GenerationC
}

// StartOrders returns each order in which AMD's three containers can start, as values of agents.StartOrderAnnotation.
func StartOrders() []string {
	sets := []string{DCM, Plugin, Labeller}
	var orders []string
	for i, first := range sets {
		second, third := sets[(i+1)%3], sets[(i+2)%3]
		orders = append(orders, first+","+second+","+third, first+","+third+","+second)
	}
	return orders
}
