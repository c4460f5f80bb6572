package nvidia

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// discoveryLabel matches the keys of the labels that the simulated GPU Feature Discovery owns.
var discoveryLabel = regexp.MustCompile(
	`^nvidia\.com/(gpu\.(product|memory|count|replicas|sharing-strategy)$|mig-|mig\.(strategy|capable)$|mps\.capable$)`)

// discovery returns the container of GPU Feature Discovery, which labels the Node with the GPUs as they were when it
// started. Its labels outlast it, unless it hands them to Node Feature Discovery in a file, which it removes when it stops.
func (m *machine) discovery(ctx context.Context, pod *corev1.Pod) agents.Container {
	v, configured := m.readPluginView(ctx, pod)
	if !configured || v.sliced() && v.method == mps {
		return agents.Container{}
	}
	write := func(ctx context.Context, fresh map[string]any) {
		m.WithNode(ctx, func(node *corev1.Node) error {
			labels := map[string]any{}
			for key := range node.Labels {
				if discoveryLabel.MatchString(key) {
					labels[key] = nil
				}
			}
			maps.Copy(labels, fresh)
			return m.Live.Patch(ctx, node, agents.MetadataPatch("labels", labels))
		})
	}
	c := agents.Container{Play: func(ctx context.Context) {
		if agents.Pause(ctx, m.Delay(agents.PublishDelayAnnotation)) {
			write(ctx, v.labels())
		}
	}}
	if envOf(pod, nodeFeatureAPI) == "false" {
		c.Stopped = func(ctx context.Context) { write(ctx, nil) }
	}
	return c
}

// labels returns the labels that GPU Feature Discovery writes for these GPUs.
func (v pluginView) labels() map[string]any {
	labels := map[string]any{
		prefix + "mig.capable": strconv.FormatBool(v.pciID != 0), mpsLabel: strconv.FormatBool(v.method == mps),
	}
	describe := func(resource, product string, mib, count, replicas int64) {
		method := "none"
		if replicas > 1 {
			method = v.method
			if !v.sharing.RenameByDefault {
				product += "-SHARED"
			}
		}
		facts := map[string]any{"product": product, "memory": mib, "count": count, "replicas": replicas, "sharing-strategy": method}
		for fact, value := range facts {
			labels[resource+"."+fact] = fmt.Sprint(value)
		}
	}
	describe(plainGPU, v.product, v.mib, int64(len(v.gpus)), min(v.whole, 1)*v.replicas(plainGPU))
	if v.strategy != single && v.strategy != mixed {
		return labels
	}
	labels[prefix+"mig.strategy"] = v.strategy
	if v.invalid() {
		describe(plainGPU, v.product+"-MIG-INVALID", 0, 0, 0)
		labels[plainGPU+".sharing-strategy"] = ""
		return labels
	}
	for profile, count := range v.instances {
		resource := v.resourceOf(profile)
		describe(resource, v.product+"-MIG-"+profileInName(profile), v.slices[profile].mib, count, v.replicas(resource))
	}
	return labels
}
