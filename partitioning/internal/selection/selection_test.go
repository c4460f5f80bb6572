package selection

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

var (
	inspector = inspect.New(settings.Default())
	someNodes = []corev1.Node{
		*fleet.MI300X("x").Node(),
		*fleet.MI300A("a").Node(),
		*fleet.MI300X("restarting").Unlabelled().Label(keys.NodeVendor, "amd").Label(keys.NodeModel, "mi300x").Node(),
		*fleet.MI300X("renamed").Label(modelLabel, "custom").Node(),
		*fleet.CPU("master").Label("node-role.kubernetes.io/control-plane", "").Node(),
	}
)

// planFor has a rule for each model; the empty one selects every node.
func planFor(name string, created int64, models ...string) infra.PartitioningPlan {
	plan := infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
	for _, model := range models {
		rule := infra.Rule{Name: model}
		if model != "" {
			rule.Selector.MatchLabels = map[string]string{modelLabel: model}
		}
		plan.Spec.Rules = append(plan.Spec.Rules, rule)
	}
	return plan
}

func TestAssign(t *testing.T) {
	withMasters, dry, deleting := planFor("p", 1, ""), planFor("dry", 1, "MI300A"), planFor("deleting", 1, "")
	withMasters.Spec.Rollout.ExcludeControlPlane, dry.Spec.DryRun, deleting.DeletionTimestamp = new(false), true, new(metav1.Now())
	for want, plans := range map[string][]infra.PartitioningPlan{
		"[p: a() renamed() restarting(MI300X) x(MI300X)]": {planFor("p", 1, "MI300X", "")},
		"[p: a() master() renamed() restarting() x()]":    {withMasters},
		"[p: renamed(custom)]":                            {planFor("p", 1, "custom"), deleting},
		"[dry: a(MI300A) p: a(MI300A)]":                   {planFor("p", 2, "MI300A"), dry},
		"[z: a(MI300A) p: renamed(custom) a is z's]":      {planFor("p", 2, "MI300A", "custom"), planFor("z", 1, "MI300A")},
		"[p: a(MI300A) z: a is p's]":                      {planFor("z", 1, "MI300A"), planFor("p", 1, "MI300A")},
		"[p: spec.rules[1].selector is malformed]":        {planFor("p", 1, "", "no spaces")},
	} {
		selections, _ := Assign(plans, someNodes, inspector)
		var got []string
		for _, s := range selections {
			got = append(got, s.Plan.Name+":")
			for _, node := range slices.Sorted(maps.Keys(s.Matches)) {
				got = append(got, node+"("+s.Matches[node].Rule.Name+")")
			}
			for node, owner := range s.Conflicts {
				got = append(got, node+" is "+owner+"'s")
			}
			if s.Invalid != "" {
				got = append(got, fmt.Sprintf("%.35s", s.Invalid))
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANodeHasOneOwnerInAnyOrderOfPlans(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		plans := make([]infra.PartitioningPlan, rapid.IntRange(1, 5).Draw(t, "plans"))
		for i := range plans {
			models := rapid.SliceOfN(rapid.SampledFrom([]string{"", "MI300X", "MI300A", "custom"}), 1, 2).Draw(t, "models")
			plans[i] = planFor(fmt.Sprint(i), rapid.Int64Range(1, 3).Draw(t, "created"), models...)
			plans[i].Spec.DryRun = rapid.Bool().Draw(t, "dry run")
		}
		_, owners := Assign(slices.Clone(plans), someNodes, inspector)
		selections, _ := Assign(rapid.Permutation(plans).Draw(t, "order"), someNodes, inspector)
		acting := map[string]string{}
		for _, s := range selections {
			for node := range s.Matches {
				if !s.Plan.Spec.DryRun {
					g.Expect(acting).NotTo(HaveKey(node))
					acting[node] = s.Plan.Name
				}
			}
		}
		g.Expect(acting).To(Equal(owners))
	})
}
