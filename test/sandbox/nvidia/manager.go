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

	// paused is the value that the manager gives the deploy labels, to take the other agents off the node during a change.
	paused = "paused-for-mig-change"
)

// manager simulates the container of one pod of NVIDIA's MIG manager, which slices the GPUs when a node label names a config.
type manager struct {
	*machine

	configMap  string
	withReboot bool
	// selected is the last value of ConfigLabel, and triggers holds it until a run starts.
	selected string
	triggers chan string
	// hasChanged is set by the first change that succeeds. From then on a failure leaves the agents paused.
	hasChanged bool
}

// migManager returns the MIG manager's container for a new pod.
func (m *machine) migManager(pod *corev1.Pod) agents.Container {
	if m.Has(ManagerNeverStarts) {
		return agents.Container{}
	}
	m.manager = &manager{
		machine:    m,
		configMap:  pod.Spec.Volumes[0].ConfigMap.Name,
		withReboot: envOf(pod, "WITH_REBOOT") == "true",
		triggers:   make(chan string, 1),
	}
	return agents.Container{Play: m.manager.run, Stopped: func(context.Context) { m.manager = nil }}
}

// follow asks for a run if the config label has a new value. Of several values that come during a run, only the last counts.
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

// run is the container's process. It applies each selected config in turn, and reports the result in the state label.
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

// apply makes one run: it pauses the other agents, slices the GPUs and resumes the agents. It returns the final value
// for the state label, or "" to leave the label as it is.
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
	if !waitUntil(ctx, func() bool { return !g.Has(StaleSuccess) }) {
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

// configs returns the manager's file of MIG configs. A ConfigMap for this node, which newer releases generate, takes
// the place of the static one.
func (g *manager) configs(ctx context.Context) string {
	if text, found := g.file(ctx, g.Name+"-mig-config", ConfigKey); found && g.configMap == StaticConfigs {
		return text
	}
	text, _ := g.file(ctx, g.configMap, ConfigKey)
	return text
}

// awaitAgentsGone waits until the pods of the device plugin and of feature discovery have left the node.
func (g *manager) awaitAgentsGone(ctx context.Context) bool {
	isAgent := func(pod *corev1.Pod) bool { return pod.Labels["app"] == Plugin || pod.Labels["app"] == Discovery }
	return waitUntil(ctx, func() bool { return len(g.Pods(ctx, isAgent)) == 0 })
}

// waitUntil polls until the condition holds, and returns false if the context ends first.
func waitUntil(ctx context.Context, holds func() bool) bool {
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }) == nil
}

// requestReboot schedules a reboot, after which the GPUs are in their new MIG modes but have no slices.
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

// label sets node labels to the value. It skips a label that is "false", with which an admin has switched a DaemonSet off.
func (g *manager) label(ctx context.Context, value string, keys ...string) {
	labels := map[string]any{}
	for _, key := range keys {
		if g.Latest().Labels[key] != "false" {
			labels[key] = value
		}
	}
	g.Persist(ctx, func() error { return g.Live.Patch(ctx, g.Reference(), agents.MetadataPatch("labels", labels)) })
}
