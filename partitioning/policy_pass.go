package partitioning

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// maxFailures in a row stop a policy.
const maxFailures = 3

// policyPass is one pass over one policy. It changes the status in memory, saves it, and only then acts on it.
type policyPass struct {
	*policyController
	*cluster
	policy, saved *infra.PartitioningPolicy
	// invalid says why the spec cannot be followed.
	invalid *driver.Obstacle
	members []*member
	byName  map[string]*member
	// own are the policy's NodePartitionings, by name.
	own map[string]*infra.NodePartitioning
}

// member is a node that the policy may change.
type member struct {
	*corev1.Node
	// layouts has the devices that each profile would give it, or nil.
	layouts [][]inspect.Devices
	// profile is the one that it has or is getting.
	profile int
	// latest is its last NodePartitioning, if it has one.
	latest *infra.NodePartitioning
	// changing is set while a decision on it is under way.
	changing bool
	// problem says why a profile does not suit it.
	problem string
}

// newPass claims the policy's nodes, and counts the devices that it has ordered as on their way.
func (c *policyController) newPass(ctx context.Context, seen *cluster, policy *infra.PartitioningPolicy) *policyPass {
	p := &policyPass{policyController: c, cluster: seen, policy: policy, saved: policy.DeepCopy(), byName: map[string]*member{}, own: map[string]*infra.NodePartitioning{}}
	selector := p.check()
	for i := range seen.nodes {
		node := &seen.nodes[i]
		if len(seen.devices[node.Labels[keys.NodePool]]) == 0 && node.Labels[keys.Plan] != policyLabel(policy.Name) {
			continue
		}
		if labels := labelsOf(c.inspector, node); !seen.taken.Has(node.Name) && !isControlPlane(labels) && selector.Matches(labels) {
			p.byName[node.Name] = &member{Node: node}
			p.members = append(p.members, p.byName[node.Name])
		}
	}
	if !policy.Spec.RecommendOnly {
		seen.taken.Insert(slices.Collect(maps.Keys(p.byName))...)
	}
	for i := range seen.parts {
		if part := &seen.parts[i]; metav1.IsControlledBy(part, policy) {
			p.own[part.Name] = part
			if m := p.byName[part.Spec.NodeName]; m != nil && (m.latest == nil || decisionOf(part) > decisionOf(m.latest)) {
				m.latest = part
			}
		}
	}
	p.recordOutcomes()
	if p.invalid == nil {
		p.forecast(ctx)
	}
	return p
}

// check returns a selector that matches nothing if the spec's is of no use.
func (p *policyPass) check() labels.Selector {
	names := sets.New[string]()
	for i, wanted := range p.policy.Spec.Profiles {
		if name := wanted.ProfileRef.Name; p.profiles[name] == nil {
			p.invalid = driver.Fail.Because(infra.ConditionProfileNotFound, "There is no PartitioningProfile %s. Create it, or take it out of spec.profiles.", name)
		} else if names.Has(name) {
			p.invalid = driver.Fail.Because("InvalidProfile", "spec.profiles[%d] lists %s a second time. Take it out.", i, name)
		}
		names.Insert(wanted.ProfileRef.Name)
	}
	selector, err := metav1.LabelSelectorAsSelector(&p.policy.Spec.Selector)
	if err != nil {
		p.invalid = driver.Fail.Because("InvalidSelector", "spec.selector is malformed: %v.", err)
		return labels.Nothing()
	}
	requirements, _ := selector.Requirements()
	if i := slices.IndexFunc(requirements, describesLayout); i >= 0 {
		p.invalid = driver.Fail.Because("InvalidSelector", "spec.selector uses %s, which changes with the layout, so a changed node would be lost. Select by model or by a label of your own.", requirements[i].Key())
		return labels.Nothing()
	}
	return selector
}

func (p *policyPass) run(ctx context.Context) error {
	status := &p.policy.Status
	status.Recommendations = nil
	var standing *driver.Obstacle
	if p.invalid == nil {
		var err error
		if standing, err = p.decide(ctx); err != nil {
			return err
		}
	}
	p.summarize(standing)
	if err := p.save(ctx); err != nil {
		return err
	}
	return p.act(ctx)
}

func (p *policyPass) stopped() bool {
	return p.policy.Status.ConsecutiveFailures >= maxFailures
}

func (p *policyPass) profileIndex(name string) int {
	return slices.IndexFunc(p.policy.Spec.Profiles, func(wanted infra.PolicyProfile) bool { return wanted.ProfileRef.Name == name })
}

func (p *policyPass) profileName(index int) string {
	if index == planner.NoProfile {
		return ""
	}
	return p.policy.Spec.Profiles[index].ProfileRef.Name
}

func (p *policyPass) profileSpec(index int) infra.ProfileSpec {
	return p.profiles[p.profileName(index)].Spec
}
