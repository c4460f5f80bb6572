package amd

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// Record is what has happened on a simulated node, for tests to check.
type Record struct {
	// Modes has the true mode of each GPU, such as CPX/NPS4.
	Modes []string
	// Runs has the profile of each of DCM's runs, whatever started it.
	Runs []string
	// Reasons has the reason of each event that DCM has sent.
	Reasons []string
	// TriggeredBeside names the GPU pods, terminating or not, that were on the node when its profile label was set.
	TriggeredBeside []string
	// TriggeredUntainted says whether that label was ever set while the node lacked DCM's taint.
	TriggeredUntainted bool
}

// machine simulates one node: its GPUs, and AMD's containers on it.
type machine struct {
	*agents.Host

	installed installation

	// dcm is the running DCM container, or nil. Only the goroutine of Sync uses it.
	dcm *dcm

	// The host's lock guards the fields below.
	gpus   hardware
	record Record
	// relabelled holds the Node as it was each time that its profile label was set, until deliverTriggers handles it.
	relabelled []*corev1.Node
}

// adopt returns the simulation of a node, or nil if it is not an AMD GPU node.
func (i installation) adopt(host *agents.Host) agents.Machine[Record] {
	gpus, known := readHardware(host.Latest())
	if !known || host.Latest().Labels[NodeLabel] != "true" {
		return nil
	}
	return &machine{Host: host, installed: i, gpus: gpus}
}

func (m *machine) hardware() (gpus hardware) {
	m.Locked(func() { gpus = m.gpus })
	return gpus
}

func (m *machine) Record() (record Record) {
	m.Locked(func() { record = m.record })
	for _, gpu := range m.hardware().modes {
		record.Modes = append(record.Modes, gpu.compute+"/"+gpu.memory)
	}
	return record
}

// Observe notes each time that the profile label gets a new value. It sees every version of the Node, so it also
// notices a label that is removed and set again.
func (m *machine) Observe(before, after *corev1.Node) {
	if profile := after.Labels[ProfileLabel]; profile != "" && profile != before.Labels[ProfileLabel] {
		m.relabelled = append(m.relabelled, after)
	}
}

// Sync carries out a requested reboot, or else keeps a container running for each of AMD's pods. The device plugin and
// the labeller look at the GPUs when they start, and never again.
func (m *machine) Sync(ctx context.Context, pods map[string]*corev1.Pod) error {
	if _, wanted := m.Latest().Annotations[RebootAnnotation]; wanted {
		return m.reboot(ctx, pods)
	}
	m.deliverTriggers(ctx)
	err := errors.Join(
		m.syncDriver(ctx),
		m.SyncContainer(ctx, DCM, pods[DCM], m.configManager),
		m.SyncContainer(ctx, m.installed.plugin, pods[m.installed.plugin], m.devicePlugin),
		m.SyncContainer(ctx, m.installed.labeller, pods[m.installed.labeller], m.labeller),
	)
	if err != nil || m.dcm == nil {
		return err
	}
	return m.dcm.followConfigMap(ctx)
}

// reboot replaces AMD's pods, makes the GPUs whole, and removes the annotation that asked for the reboot.
func (m *machine) reboot(ctx context.Context, pods map[string]*corev1.Pod) error {
	if err := m.Reboot(ctx, pods); err != nil {
		return err
	}
	m.Locked(func() { m.gpus.modes = slices.Repeat([]mode{whole}, len(m.gpus.modes)) })
	return m.Live.Patch(ctx, m.Reference(), agents.MetadataPatch("annotations", map[string]any{RebootAnnotation: nil}))
}
