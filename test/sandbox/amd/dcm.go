package amd

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

const (
	// ProfileLabel on a Node tells DCM which profile to apply.
	ProfileLabel = "dcm.amd.com/gpu-config-profile"
	// StateLabel is where DCM answers, with success, failure or in-progress.
	StateLabel = "dcm.amd.com/gpu-config-profile-state"
)

// attemptsPerRun is how often DCM tries a profile before it gives up. The real one tries once a minute for half an hour.
const attemptsPerRun = 30

// dcm simulates the container of one pod of AMD's Device Config Manager (DCM), which partitions the GPUs when a node
// label names a profile.
type dcm struct {
	*machine
	pod       string
	configMap client.ObjectKey
	// triggers holds at most one profile that waits to be applied. As in the real DCM, a second one is dropped.
	triggers chan string
	// previous is the profile of the last run. Only the goroutine of run uses it.
	previous string
	// latestContent is the latest content of the ConfigMap, and version counts its changes.
	latestContent string
	version       int
	// file is the content that has reached the pod's volume, and mountedVersion is its version. The host's lock guards both.
	file           string
	mountedVersion int
}

// configManager returns the DCM container for a new pod.
func (m *machine) configManager(pod *corev1.Pod) agents.Container {
	if m.Has(DCMNeverStarts) {
		return agents.Container{}
	}
	d := &dcm{machine: m, pod: pod.Name, triggers: make(chan string, 1)}
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == configVolume && volume.ConfigMap != nil {
			d.configMap = client.ObjectKey{Namespace: pod.Namespace, Name: volume.ConfigMap.Name}
		}
	}
	m.dcm = d
	return agents.Container{Play: d.run, Stopped: func(context.Context) { m.dcm = nil }}
}

// deliverTriggers handles each time that the profile label was set: it records whether the node was drained and
// tainted, and passes the profile to DCM if that is running.
func (m *machine) deliverTriggers(ctx context.Context) {
	var relabelled []*corev1.Node
	m.Locked(func() { relabelled, m.relabelled = m.relabelled, nil })
	for _, node := range relabelled {
		users := m.GPUPods(ctx, isGPU)
		tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == Taint })
		m.Locked(func() {
			m.record.TriggeredBeside = append(m.record.TriggeredBeside, users...)
			m.record.TriggeredUntainted = m.record.TriggeredUntainted || !tainted
		})
		if m.dcm != nil {
			m.dcm.trigger(node.Labels[ProfileLabel])
		}
	}
}

// followConfigMap copies DCM's ConfigMap into the pod's volume as the kubelet would: the first version at once, and
// later ones after a lag. Each new version makes DCM apply the profile in the node's label again.
func (d *dcm) followConfigMap(ctx context.Context) error {
	var config corev1.ConfigMap
	if err := d.Cache.Get(ctx, d.configMap, &config); err != nil {
		return client.IgnoreNotFound(err)
	}
	content := config.Data[ConfigKey]
	if d.version > 0 && content == d.latestContent {
		return nil
	}
	d.latestContent = content
	d.version++
	version := d.version
	mount := func() {
		d.Locked(func() {
			if version > d.mountedVersion {
				d.file, d.mountedVersion = content, version
			}
		})
		d.trigger(d.Latest().Labels[ProfileLabel])
	}
	if version == 1 {
		mount()
	} else {
		time.AfterFunc(d.Delay(MountDelayAnnotation), mount)
	}
	return nil
}

// trigger asks for a run with the profile, unless one is waiting already.
func (d *dcm) trigger(profile string) {
	if profile == "" {
		return
	}
	select {
	case d.triggers <- profile:
	default:
	}
}

// run is the container's process. It applies each triggered profile in turn.
func (d *dcm) run(ctx context.Context) {
	if d.generation() != GenerationA {
		d.writeState(ctx, "")
	}
	for {
		select {
		case <-ctx.Done():
			return
		case profile := <-d.triggers:
			d.apply(ctx, profile)
			d.previous = profile
		}
	}
}

// apply makes one run: it attempts the profile until there is a final outcome, and reports that. A new trigger ends a
// run only between attempts.
func (d *dcm) apply(ctx context.Context, profile string) {
	d.Locked(func() { d.record.Runs = append(d.record.Runs, profile) })
	waiting := stateFailure
	if d.generation() == GenerationC {
		waiting = stateInProgress
		d.writeState(ctx, stateInProgress)
	}
	if d.Has(LateResult) {
		d.report(ctx, cmp.Or(d.previous, "default"), outcome{partitioned, "Partition successful"})
	} else if d.Has(StaleSuccess) {
		d.writeState(ctx, stateSuccess)
	}
	for attempt := 1; agents.Pause(ctx, d.Delay(agents.AttemptDelayAnnotation)); attempt++ {
		result := d.attempt(ctx, profile)
		if result.reason == retrying && attempt == attemptsPerRun {
			result.reason = "PartitionFailure"
		}
		if result.reason != retrying {
			d.report(ctx, profile, result)
			return
		}
		if attempt == 1 {
			d.sendEvent(ctx, profile, result)
		}
		d.writeState(ctx, waiting)
		if !agents.Pause(ctx, d.Delay(RetryDelayAnnotation)) || len(d.triggers) > 0 {
			return
		}
	}
}

// attempt tries once to put the GPUs in the profile's modes.
func (d *dcm) attempt(ctx context.Context, profile string) outcome {
	var file string
	d.Locked(func() { file = d.file })
	gpus := d.hardware()
	wanted, refusal := wantedModes(file, profile, gpus.modes, d.generation())
	if refusal != nil {
		return *refusal
	}
	if slices.Equal(wanted, gpus.modes) {
		return outcome{unchanged, "The GPUs have this layout already"}
	}
	if d.Has(UnsupportedMode) || slices.ContainsFunc(wanted, func(m mode) bool { return !gpus.supports(m) }) {
		if d.generation() == GenerationA {
			return outcome{retrying, "The hardware does not support this mode (status 55)"}
		}
		return outcome{invalidProfile, "The hardware does not support this mode"}
	}
	if d.Has(Busy) || len(d.GPUPods(ctx, isGPU)) > 0 {
		return outcome{retrying, "Device busy"}
	}
	d.Locked(func() { d.gpus.modes = wanted })
	return outcome{partitioned, "Partition successful"}
}
