package nvidia

import (
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// These are the faults that a test can inject on an NVIDIA node with agents.SetFaults. The manager is the MIG manager.
const (
	// Busy keeps the GPUs in use, as a process on the host would, so the manager fails.
	Busy agents.Fault = "busy"
	// StaleSuccess writes the previous run's success after a new config is selected. The new run waits until the fault is removed.
	StaleSuccess agents.Fault = "stale-success"
	// PodsLinger has the manager time out on the pods that it paused, which leaves its state pending.
	PodsLinger agents.Fault = "pods-linger"
	// NeedsReboot lets the MIG mode change only at a reboot.
	NeedsReboot agents.Fault = "needs-reboot"
	// RebootInVain keeps the mode as it is, also through a reboot.
	RebootInVain agents.Fault = "reboot-in-vain"
	// RebootNeverComes leaves the state rebooting.
	RebootNeverComes agents.Fault = "reboot-never-comes"
	// ManagerNeverStarts keeps a new pod of the manager Pending.
	ManagerNeverStarts agents.Fault = "manager-never-starts"
	// PluginNeverStarts keeps a new pod of the device plugin Pending.
	PluginNeverStarts agents.Fault = "plugin-never-starts"
	// NoDevices has a ready device plugin offer nothing.
	NoDevices agents.Fault = "no-devices"
	// SharingIgnored keeps the device plugin and feature discovery on their default config.
	SharingIgnored agents.Fault = "sharing-ignored"
)
