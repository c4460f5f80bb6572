package nvidia

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

const (
	plainGPU    = prefix + "gpu"
	slicePrefix = prefix + "mig-"

	single = "single"
	mixed  = "mixed"
)

func isGPU(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), plainGPU) || strings.HasPrefix(string(name), slicePrefix)
}

// view is what the device plugin and feature discovery, which share their code, make of the GPUs.
type view struct {
	hardware

	strategy string
	// method is time-slicing, mps or empty.
	method  string
	sharing sharing
	whole   int64
	// instances counts the slices by profile.
	instances map[string]int64
}

type sharing struct {
	RenameByDefault bool
	Resources       []struct {
		Name     string
		Replicas int64
	}
}

// look says whether the pod's sidecar finds the config that the node selects.
func (m *machine) look(ctx context.Context, pod *corev1.Pod) (view, bool) {
	v := view{hardware: m.hardware(), strategy: variableOf(pod, "MIG_STRATEGY"), instances: map[string]int64{}}
	for _, g := range v.gpus {
		if !g.mig {
			v.whole++
		}
		for profile, count := range g.instances {
			v.instances[profile] += count
		}
	}
	name := m.sharing
	if name == "" || m.Has(SharingIgnored) {
		name = variableOf(pod, "DEFAULT_CONFIG")
	}
	text, found := m.file(ctx, pod.Spec.Volumes[0].ConfigMap.Name, name)
	var config struct {
		Sharing struct{ TimeSlicing, MPS *sharing }
	}
	if !found || yaml.Unmarshal([]byte(text), &config) != nil {
		return v, false
	}
	if s := config.Sharing; s.MPS != nil {
		v.method, v.sharing = "mps", *s.MPS
	} else if s.TimeSlicing != nil {
		v.method, v.sharing = "time-slicing", *s.TimeSlicing
	}
	return v, true
}

func (v view) sliced() bool { return v.whole < int64(len(v.gpus)) }

func (v view) invalid() bool {
	empty := slices.ContainsFunc(v.gpus, func(g gpu) bool { return g.mig && len(g.instances) == 0 })
	return v.strategy == single && v.sliced() && (v.whole > 0 || empty || len(v.instances) > 1)
}

func (v view) replicas(resource string) int64 {
	for _, shared := range v.sharing.Resources {
		if shared.Name == resource {
			return shared.Replicas
		}
	}
	return 1
}

func (v view) resourceOf(profile string) string {
	if v.strategy == single {
		return plainGPU
	}
	return slicePrefix + spelt(profile)
}

func spelt(profile string) string { return strings.ReplaceAll(profile, "+", ".") }

func (m *machine) devicePlugin(ctx context.Context, pod *corev1.Pod) agents.Container {
	v, configured := m.look(ctx, pod)
	if !configured || v.invalid() || v.sliced() && v.method == "mps" || m.Has(PluginNeverStarts) {
		return agents.Container{}
	}
	devices := map[string]int64{plainGPU: int64(len(v.gpus))}
	if v.strategy == single || v.strategy == mixed {
		devices[plainGPU] = v.whole
		for profile, count := range v.instances {
			devices[v.resourceOf(profile)] = count
		}
	}
	offered := map[corev1.ResourceName]int64{}
	for name, count := range devices {
		replicas := v.replicas(name)
		if replicas > 1 && v.sharing.RenameByDefault {
			name += ".shared"
		}
		if !m.Has(NoDevices) {
			offered[corev1.ResourceName(name)] = count * replicas
		}
	}
	return m.DevicePlugin(isGPU, offered)
}
