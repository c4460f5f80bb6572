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

var discovered = regexp.MustCompile(`^nvidia\.com/(gpu\.(product|memory|count|replicas|sharing-strategy)$|mig-|mig\.(strategy|capable)$|mps\.capable$)`)

// discovery takes its labels away when it ends.
func (m *machine) discovery(ctx context.Context, pod *corev1.Pod) agents.Container {
	v, configured := m.look(ctx, pod)
	if !configured {
		return agents.Container{}
	}
	write := func(ctx context.Context, fresh map[string]any) {
		m.WithNode(ctx, func(node *corev1.Node) error {
			labels := map[string]any{}
			for key := range node.Labels {
				if discovered.MatchString(key) {
					labels[key] = nil
				}
			}
			maps.Copy(labels, fresh)
			return m.Live.Patch(ctx, node, agents.MetadataPatch("labels", labels))
		})
	}
	return agents.Container{
		Play: func(ctx context.Context) {
			if agents.Pause(ctx, m.Delay(agents.PublishDelayAnnotation)) {
				write(ctx, v.labels())
			}
		},
		Stopped: func(ctx context.Context) { write(ctx, nil) },
	}
}

func (v view) labels() map[string]any {
	labels := map[string]any{prefix + "mig.capable": strconv.FormatBool(v.pciID != ""), prefix + "mps.capable": strconv.FormatBool(v.method == "mps")}
	describe := func(resource, product string, mib, count, replicas int64) {
		method := "none"
		if replicas > 1 {
			if method = v.method; !v.sharing.RenameByDefault {
				product += "-SHARED"
			}
		}
		for fact, value := range map[string]any{"product": product, "memory": mib, "count": count, "replicas": replicas, "sharing-strategy": method} {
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
		describe(resource, v.product+"-MIG-"+spelt(profile), v.slices[profile].mib, count, v.replicas(resource))
	}
	return labels
}
