package nvidia

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// Record is what has happened on a simulated node, for tests to check.
type Record struct {
	// Runs has the config of each of the manager's runs.
	Runs []string
	// Changes counts the runs that changed the GPUs, and Reboots those that rebooted the node.
	Changes, Reboots int
	// TriggeredBeside names the GPU pods, terminating or not, that were on the node when a config was selected.
	TriggeredBeside []string
	// TriggeredUncordoned says whether one was ever selected while the node took new pods.
	TriggeredUncordoned bool
	// RebootedBeside names the pods, other than those of DaemonSets, that a reboot ended.
	RebootedBeside []string
	// GuardRemoved says whether the state was ever removed while it was pending or rebooting.
	GuardRemoved bool
}

// machine simulates one node: its GPUs, and NVIDIA's containers on it.
type machine struct {
	*agents.Host

	names names

	// Only the goroutine of Sync uses these: the running MIG manager, if any, and the last value of SharingLabel.
	manager *manager
	sharing string

	// The host's lock guards the fields below.
	gpus      hardware
	record    Record
	triggered bool
	// atReboot is set while a reboot is due, and holds the GPUs as that will leave them.
	atReboot []gpu
}

// adopt returns the simulation of a node, or nil if it is not an NVIDIA GPU node.
func (n names) adopt(host *agents.Host) agents.Machine[Record] {
	gpus, known := readHardware(host.Latest())
	if !known || host.Latest().Labels[n.nodeLabel] == "" {
		return nil
	}
	return &machine{Host: host, names: n, gpus: gpus}
}

func (m *machine) hardware() (gpus hardware) {
	m.Locked(func() { gpus = m.gpus })
	return gpus
}

func (m *machine) Record() (record Record) {
	m.Locked(func() { record = m.record })
	return record
}

// Observe notes when a MIG or sharing config is selected, and records whether the labels were changed at an unsafe moment.
func (m *machine) Observe(before, after *corev1.Node) {
	if before.Labels[ConfigLabel] != after.Labels[ConfigLabel] || before.Labels[SharingLabel] != after.Labels[SharingLabel] {
		m.triggered = true
		m.record.TriggeredUncordoned = m.record.TriggeredUncordoned || !after.Spec.Unschedulable
	}
	if was := before.Labels[StateLabel]; after.Labels[StateLabel] == "" && (was == statePending || was == stateRebooting) {
		m.record.GuardRemoved = true
	}
}

// Sync carries out a reboot that is due, or else keeps a container running for each of NVIDIA's pods and passes the
// selected config to the MIG manager.
func (m *machine) Sync(ctx context.Context, pods map[string]*corev1.Pod) error {
	node := m.Latest()
	var triggered bool
	var atReboot []gpu
	m.Locked(func() { triggered, atReboot, m.triggered = m.triggered, m.atReboot, false })
	if triggered {
		users := m.GPUPods(ctx, isGPU)
		m.Locked(func() { m.record.TriggeredBeside = append(m.record.TriggeredBeside, users...) })
	}
	if atReboot != nil {
		return m.reboot(ctx, pods, atReboot)
	}
	if chosen := node.Labels[SharingLabel]; chosen != m.sharing {
		// The sidecars of the device plugin and of feature discovery swap the config file, and restart them.
		m.sharing = chosen
		m.Stop(ctx, m.names.plugin)
		m.Stop(ctx, m.names.discovery)
	}
	err := errors.Join(
		m.SyncContainer(ctx, Manager, pods[Manager], m.migManager),
		m.SyncContainer(ctx, m.names.plugin, pods[m.names.plugin], func(pod *corev1.Pod) agents.Container {
			return m.devicePlugin(ctx, pod, pods[m.names.mpsDaemon] != nil)
		}),
		m.SyncContainer(ctx, m.names.discovery, pods[m.names.discovery], func(pod *corev1.Pod) agents.Container {
			return m.discovery(ctx, pod)
		}),
	)
	if m.manager != nil {
		m.manager.follow(node.Labels[ConfigLabel])
	}
	return err
}

// reboot replaces NVIDIA's pods, puts the GPUs in the given state, and records which other pods were on the node.
func (m *machine) reboot(ctx context.Context, pods map[string]*corev1.Pod, gpus []gpu) error {
	ended := m.Pods(ctx, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod)
		return owner == nil || owner.Kind != "DaemonSet"
	})
	if err := m.Reboot(ctx, pods); err != nil {
		return err
	}
	m.Locked(func() {
		m.gpus.gpus, m.atReboot = gpus, nil
		m.record.Reboots++
		m.record.RebootedBeside = append(m.record.RebootedBeside, ended...)
	})
	return nil
}

// file reads a key of a ConfigMap, and says whether it is there.
func (m *machine) file(ctx context.Context, configMap, key string) (string, bool) {
	var found corev1.ConfigMap
	m.Persist(ctx, func() error {
		return client.IgnoreNotFound(m.Live.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: configMap}, &found))
	})
	text, there := found.Data[key]
	return text, there
}
