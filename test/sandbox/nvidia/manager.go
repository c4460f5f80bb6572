package nvidia

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

const (
	statePending   = "pending"
	stateRebooting = "rebooting"
	stateSuccess   = "success"
	stateFailed    = "failed"

	paused = "paused-for-mig-change"
)

// manager is the container of one pod of the MIG manager.
type manager struct {
	*machine

	configMap  string
	withReboot bool
	// selected is the label's last value, and triggers holds it until a run starts.
	selected string
	triggers chan string
	// hasChanged is set by the first change that succeeds. From then on a failure leaves the agents paused.
	hasChanged bool
}

func (m *machine) migManager(pod *corev1.Pod) agents.Container {
	if m.Has(ManagerNeverStarts) {
		return agents.Container{}
	}
	m.manager = &manager{
		machine: m, configMap: pod.Spec.Volumes[0].ConfigMap.Name, withReboot: variableOf(pod, "WITH_REBOOT") == "true", triggers: make(chan string, 1),
	}
	return agents.Container{Play: m.manager.run, Stopped: func(context.Context) { m.manager = nil }}
}

// follow starts a run for a new value only. Of several that come during a run, the last counts.
func (g *manager) follow(config string) {
	if config == "" || config == g.selected {
		return
	}
	g.selected = config
	select {
	case <-g.triggers:
	default:
	}
	g.triggers <- config
}

func (g *manager) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case config := <-g.triggers:
			g.Locked(func() { g.record.Runs = append(g.record.Runs, config) })
			if state := g.apply(ctx, config); state != "" {
				g.label(ctx, state, StateLabel)
			}
		}
	}
}

// apply is one run, and returns its last state, or nothing if it leaves the state as it is.
func (g *manager) apply(ctx context.Context, config string) string {
	present := g.hardware()
	wanted, known := present.wanted(g.configs(ctx), config)
	var state string
	g.WithNode(ctx, func(node *corev1.Node) error {
		state = node.Labels[StateLabel]
		return nil
	})
	switch {
	case !known:
		return stateFailed
	case slices.EqualFunc(present.gpus, wanted, gpu.equals):
		return stateSuccess
	case state == stateRebooting && !sameModes(present.gpus, wanted):
		return stateFailed
	}
	if g.Has(StaleSuccess) {
		g.label(ctx, stateSuccess, StateLabel)
	}
	if !until(ctx, func() bool { return !g.Has(StaleSuccess) }) {
		return ""
	}
	g.label(ctx, statePending, StateLabel)
	g.label(ctx, paused, DeployPlugin, DeployDiscovery)
	if g.Has(PodsLinger) || !g.awaitAgentsGone(ctx) || !agents.Pause(ctx, g.Delay(agents.AttemptDelayAnnotation)) {
		return ""
	}

	stuck := !sameModes(present.gpus, wanted) && (g.Has(NeedsReboot) || g.Has(RebootInVain) || g.Has(RebootNeverComes))
	if stuck && g.withReboot {
		g.label(ctx, stateRebooting, StateLabel)
		g.requestReboot(present.gpus, wanted)
		return ""
	}
	if stuck || g.Has(Busy) || !present.holds(wanted) || len(g.GPUPods(ctx, isGPU)) > 0 {
		if !g.hasChanged {
			g.label(ctx, "true", DeployPlugin, DeployDiscovery)
		}
		return stateFailed
	}
	g.Locked(func() {
		g.gpus.gpus = wanted
		g.record.Changes++
	})
	g.hasChanged = true
	g.label(ctx, "true", DeployPlugin, DeployDiscovery)
	return stateSuccess
}

// configs lets a ConfigMap for the node stand in for the static one, as newer releases make one.
func (g *manager) configs(ctx context.Context) string {
	if text, found := g.file(ctx, g.Name+"-mig-config", ConfigKey); found && g.configMap == StaticConfigs {
		return text
	}
	text, _ := g.file(ctx, g.configMap, ConfigKey)
	return text
}

func (g *manager) awaitAgentsGone(ctx context.Context) bool {
	isAgent := func(pod *corev1.Pod) bool { return pod.Labels["app"] == Plugin || pod.Labels["app"] == Discovery }
	return until(ctx, func() bool { return len(g.Pods(ctx, isAgent)) == 0 })
}

// until says whether the condition came true with the context still alive.
func until(ctx context.Context, holds func() bool) bool {
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }) == nil
}

// requestReboot leaves the GPUs in their new modes, without instances.
func (g *manager) requestReboot(present, wanted []gpu) {
	if g.Has(RebootNeverComes) {
		return
	}
	if g.Has(RebootInVain) {
		wanted = present
	}
	bare := make([]gpu, len(wanted))
	for i := range wanted {
		bare[i].mig = wanted[i].mig
	}
	g.Locked(func() { g.atReboot = bare })
	g.Wake()
}

// label leaves alone a DaemonSet that an admin has switched off.
func (g *manager) label(ctx context.Context, value string, keys ...string) {
	labels := map[string]any{}
	for _, key := range keys {
		if g.Latest().Labels[key] != "false" {
			labels[key] = value
		}
	}
	g.Persist(ctx, func() error { return g.Live.Patch(ctx, g.Reference(), agents.MetadataPatch("labels", labels)) })
}
