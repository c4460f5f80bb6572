package doctor

import (
	"context"
	"slices"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/autoscalers"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// autoscaler finds the ElasticPools that have a problem, and the groups of GPU nodes that an autoscaler grows and that have no pool.
func (t Target) autoscaler(ctx context.Context) []finding {
	if err := installation.RequireKinds(t.Discovery, infra.GroupVersion, "ElasticPool"); err != nil {
		return []finding{
			warning.findingf("No pool can grow from zero until Kaiwo's CRDs are updated and the operator is restarted: %v.", err),
		}
	}
	if t.State.ElasticPoolsUnknown {
		return []finding{unknown.findingf("You may not list the ElasticPools. Ask an admin to run kaiwo doctor.")}
	}
	var findings []finding
	for _, sentence := range t.State.PoolProblems() {
		findings = append(findings, warning.findingf("%s", sentence))
	}
	inspector := inspect.New(t.State.Settings)
	found, err := autoscalers.Find(ctx, t.API, t.State.Nodes, inspector)
	if err != nil {
		return append(findings, fromAPIError(err)...)
	}
	for _, group := range found.Groups {
		if pools := group.PoolsIn(t.State.ElasticPools); len(pools) == 0 {
			findings = append(findings, undeclared(group, group.Draft(inspector, t.State.Pods)))
		} else if len(pools) == 1 {
			findings = append(findings, compareLimits(group, pools[0])...)
			if taint := group.UndeclaredTaint(pools[0]); taint != nil {
				findings = append(findings, warning.findingf("%s has the taint %s, so work that does not tolerate it waits in vain. "+
					"Add it to spec.node.taints of ElasticPool %s.", group, taint.ToString(), pools[0].Name))
			}
		}
	}
	findings = append(findings, t.rayWithoutCPUPool()...)
	if found.Incomplete && len(t.State.ElasticPools) == 0 {
		findings = append(findings, warning.findingf("Cluster Autoscaler runs, and its empty groups cannot be seen from here. "+
			"Kaiwo's work adds GPU nodes only to a group that is declared as an ElasticPool."))
	}
	return findings
}

// rayWithoutCPUPool warns of Ray heads that would start a GPU node. A head is in its workers' queue, so no fixed node can take it.
func (t Target) rayWithoutCPUPool() []finding {
	pools := t.State.ElasticPools
	hasNoGPUs := func(pool infra.ElasticPool) bool { return pool.Spec.Node.GPU == nil }
	if len(pools) == 0 || slices.ContainsFunc(pools, hasNoGPUs) || !t.servesRay() {
		return nil
	}
	return []finding{warning.findingf(
		"No ElasticPool has CPU nodes, so a Ray head that does not fit beside its workers starts a GPU node. " +
			"Declare one without spec.node.gpu.")}
}

func undeclared(group autoscalers.Group, draft string) finding {
	f := warning.findingf(
		"%s has GPUs and no ElasticPool, so Kaiwo's work adds no node to it. If it should, check and apply the one below.",
		group)
	if strings.Contains(draft, autoscalers.Gap) {
		f.Message += " Replace each " + autoscalers.Gap + " first."
	}
	f.Settings = draft
	return f
}

// compareLimits checks that an autoscaler stops where a pool's quota does. Quota counts GPUs, and pods that pack badly need more nodes.
func compareLimits(group autoscalers.Group, pool infra.ElasticPool) []finding {
	if pool.Spec.Node.GPU == nil {
		return nil
	}
	gpus, declared := int64(pool.Spec.Node.GPU.Count), int64(pool.Spec.MaxNodes)
	switch most := group.MaxNodes(gpus); {
	case group.Unbounded() || most > declared:
		return []finding{warning.findingf("%s may grow past the %d maxNodes of ElasticPool %s, since quota counts only the GPUs in use. "+
			"Limit it to %d GPUs.", group, declared, pool.Name, declared*gpus)}
	case most > 0 && most < declared:
		return []finding{warning.findingf(
			"%s stops at %d of the %d maxNodes of ElasticPool %s, so work can be admitted that gets no node. "+
				"Give both the same limit.", group, most, declared, pool.Name)}
	}
	return nil
}
