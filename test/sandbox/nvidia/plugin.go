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

	mps = "mps"
)

func isGPU(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), plainGPU) || strings.HasPrefix(string(name), slicePrefix)
}

// pluginView is the GPUs and the configuration as the device plugin and feature discovery see them. The real ones share
// this code too.
type pluginView struct {
	hardware

	// strategy is the MIG strategy: single, mixed or none.
	strategy string
	// method is the way of sharing: time-slicing, mps or empty.
	method  string
	sharing sharing
	// whole counts the GPUs that are not in MIG mode.
	whole int64
	// instances counts the slices by profile.
	instances map[string]int64
}

// sharing is the timeSlicing or mps section of the device plugin's config.
type sharing struct {
	RenameByDefault bool
	Resources       []struct {
		Name     string
		Replicas int64
	}
}

// valid says whether the section is absent, or shares some resources and each at least twice.
func (s *sharing) valid() bool {
	if s == nil {
		return true
	}
	for _, shared := range s.Resources {
		if shared.Name == "" || shared.Replicas < 2 {
			return false
		}
	}
	return len(s.Resources) > 0
}

// readPluginView returns what a starting pod sees. It returns false if the sharing config that the node selects is
// missing or malformed.
func (m *machine) readPluginView(ctx context.Context, pod *corev1.Pod) (pluginView, bool) {
	v := pluginView{hardware: m.hardware(), strategy: envOf(pod, "MIG_STRATEGY"), instances: map[string]int64{}}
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
		name = envOf(pod, "DEFAULT_CONFIG")
	}
	text, found := m.file(ctx, pod.Spec.Volumes[0].ConfigMap.Name, name)
	valid := found && v.configure(text)
	return v, valid
}

// configure takes the way of sharing from a config of the device plugin, and says whether the plugin accepts that config.
func (v *pluginView) configure(text string) bool {
	var config struct {
		Sharing struct{ TimeSlicing, MPS *sharing }
	}
	if yaml.Unmarshal([]byte(text), &config) != nil {
		return false
	}
	s := config.Sharing
	if s.MPS != nil {
		v.method, v.sharing = mps, *s.MPS
	} else if s.TimeSlicing != nil {
		v.method, v.sharing = "time-slicing", *s.TimeSlicing
	}
	return s.MPS.valid() && s.TimeSlicing.valid()
}

// sliced reports whether any GPU is in MIG mode.
func (v pluginView) sliced() bool { return v.whole < int64(len(v.gpus)) }

// invalid reports whether the layout breaks the single strategy, which needs the same one profile on every GPU.
func (v pluginView) invalid() bool {
	empty := slices.ContainsFunc(v.gpus, func(g gpu) bool { return g.mig && len(g.instances) == 0 })
	return v.strategy == single && v.sliced() && (v.whole > 0 || empty || len(v.instances) > 1)
}

// replicas returns the number of shares that each device of the resource is offered as.
func (v pluginView) replicas(resource string) int64 {
	for _, shared := range v.sharing.Resources {
		if shared.Name == resource || prefix+shared.Name == resource {
			return shared.Replicas
		}
	}
	return 1
}

// resourceOf returns the resource name under which slices of a MIG profile are offered.
func (v pluginView) resourceOf(profile string) string {
	if v.strategy == single {
		return plainGPU
	}
	return slicePrefix + profileInName(profile)
}

// profileInName returns a MIG profile as resource names and labels spell it, such as 1g.10gb.me for 1g.10gb+me.
func profileInName(profile string) string { return strings.ReplaceAll(profile, "+", ".") }

// pluginExits reports whether the device plugin cannot run: with an invalid layout, or with MPS on slices or under the mixed strategy.
func (v pluginView) pluginExits() bool {
	return v.invalid() || v.method == mps && (v.sliced() || v.strategy == mixed)
}

// devicePlugin returns the container of NVIDIA's device plugin, which offers the GPUs as they were when it started. With MPS it
// starts only beside the control daemon.
func (m *machine) devicePlugin(ctx context.Context, pod *corev1.Pod, besideMPSDaemon bool) agents.Container {
	v, configured := m.readPluginView(ctx, pod)
	if !configured || v.pluginExits() || v.method == mps && !besideMPSDaemon || m.Has(PluginNeverStarts) {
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
