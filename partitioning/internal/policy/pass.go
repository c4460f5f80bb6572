package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// maxFailures is the number of failures in a row, and of nodes that are held after one, that stops a policy.
const maxFailures = 3

// pass is one reconcile of one policy. Throughout, a profile is identified by its index in spec.profiles, or by planner.NoProfile.
type pass struct {
	*Controller
	*inputs

	// policy is the object as this pass changes it, and saved is the version that was read.
	policy, saved *infra.PartitioningPolicy
	// invalid says why the spec cannot be followed, or is nil.
	invalid *cause
	// waitingFor says why a change that is called for cannot start yet, or is nil.
	waitingFor   *cause
	members      []*member
	memberByName map[string]*member
	// owned are the policy's NodePartitionings, by name.
	owned map[string]*infra.NodePartitioning
}

// cause is a reason and a message for the policy's Ready condition.
type cause struct {
	reason, message string
}

// member is a node that the policy selects and may change.
type member struct {
	*corev1.Node

	// layouts has, for each profile, the devices that it would give the node. It is nil for a profile that cannot be used there.
	layouts [][]inspect.Devices
	// profile is the one that the node has or is getting.
	profile int
	// latest is the NodePartitioning of the last decision on the node, or nil. One that waits for the node to empty does not count.
	latest *infra.NodePartitioning
	// changing is set while a decision on the node is under way, and the node is not just emptying.
	changing bool
	// emptying is the decision that waits for the node to empty, or nil. giveBack is set if this pass calls it off.
	emptying *infra.Decision
	giveBack bool
	// available is set if the node may be changed once it has no work and has rested. busy is set if it has work.
	available, busy bool
	// problem says why one of the profiles cannot be used on the node.
	problem string
}

// newPass finds the policy's nodes and takes them from younger policies. It also records how earlier decisions have ended,
// and counts the devices of those still under way as incoming.
func (c *Controller) newPass(ctx context.Context, in *inputs, policy *infra.PartitioningPolicy) *pass {
	p := &pass{
		Controller: c, inputs: in, policy: policy, saved: policy.DeepCopy(),
		memberByName: map[string]*member{}, owned: map[string]*infra.NodePartitioning{},
	}
	selector := p.validate()
	for i := range in.nodes {
		node := &in.nodes[i]
		hasGPUFlavor := len(in.flavorDevices[node.Labels[keys.NodePool]]) > 0
		if !hasGPUFlavor && node.Labels[keys.Plan] != p.labelValue() {
			continue
		}
		nodeLabels := selection.Labels(c.Resolver.Inspector, node)
		if !in.taken.Has(node.Name) && !selection.IsControlPlane(nodeLabels) && selector.Matches(nodeLabels) {
			p.memberByName[node.Name] = &member{Node: node}
			p.members = append(p.members, p.memberByName[node.Name])
		}
	}
	if !policy.Spec.RecommendOnly {
		in.taken.Insert(slices.Collect(maps.Keys(p.memberByName))...)
	}
	for i := range in.nps {
		if np := &in.nps[i]; metav1.IsControlledBy(np, policy) {
			p.owned[np.Name] = np
			m := p.memberByName[np.Spec.NodeName]
			if m != nil && !state.Emptying(np) && (m.latest == nil || decisionID(np) > decisionID(m.latest)) {
				m.latest = np
			}
		}
	}
	policy.Status.Recommendations = nil
	p.recordOutcomes()
	if p.invalid == nil {
		p.predictLayouts(ctx)
	}
	return p
}

// validate sets p.invalid if the spec cannot be followed. It returns the spec's selector or, if that is invalid, one that matches nothing.
func (p *pass) validate() labels.Selector {
	names := sets.New[string]()
	for i, wanted := range p.policy.Spec.Profiles {
		name := wanted.ProfileRef.Name
		if p.profiles[name] == nil {
			message := fmt.Sprintf("There is no PartitioningProfile %s. Create it, or take it out of spec.profiles.", name)
			p.invalid = &cause{infra.ConditionProfileNotFound, message}
		} else if names.Has(name) {
			p.invalid = &cause{"InvalidProfile", fmt.Sprintf("spec.profiles[%d] lists %s a second time. Take it out.", i, name)}
		}
		names.Insert(name)
	}
	selector, err := metav1.LabelSelectorAsSelector(&p.policy.Spec.Selector)
	if err != nil {
		p.invalid = &cause{"InvalidSelector", fmt.Sprintf("spec.selector is malformed: %v.", err)}
		return labels.Nothing()
	}
	requirements, _ := selector.Requirements()
	if i := slices.IndexFunc(requirements, selection.DependsOnLayout); i >= 0 {
		p.invalid = &cause{"InvalidSelector", fmt.Sprintf("spec.selector uses %s, which changes with the layout, "+
			"so a changed node would be lost. Select by model or by a label of your own.", requirements[i].Key())}
		return labels.Nothing()
	}
	return selector
}

// save writes the status with its new decisions, and only then acts on it.
func (p *pass) save(ctx context.Context) error {
	p.summarize()
	defer p.waitedSince(p.Clock.Now())
	if err := p.saveStatus(ctx); err != nil {
		return err
	}
	return p.syncNodePartitionings(ctx)
}

// waitedSince notes that the time since a moment went to the API server, and not to computing.
func (p *pass) waitedSince(start time.Time) {
	p.waited += p.Clock.Since(start)
}

// stopped says whether so many changes have failed that the policy makes no more.
func (p *pass) stopped() bool {
	return p.policy.Status.ConsecutiveFailures >= maxFailures || p.heldAfterFailure() >= maxFailures
}

// heldAfterFailure counts the members that a failed change has left out of service.
func (p *pass) heldAfterFailure() (count int) {
	for _, m := range p.members {
		if _, held := state.HoldOn(m.Node); held && !m.changing && m.latest != nil && m.latest.Status.Phase == infra.NodeFailed {
			count++
		}
	}
	return count
}

// labelValue is the value of keys.Plan on the policy's held nodes and its NodePartitionings. No plan can have such a name.
func (p *pass) labelValue() string {
	return keys.PolicyPrefix + p.policy.Name
}

// profileIndex returns planner.NoProfile for a name that the policy does not list.
func (p *pass) profileIndex(name string) int {
	return slices.IndexFunc(p.policy.Spec.Profiles, func(wanted infra.PolicyProfile) bool { return wanted.ProfileRef.Name == name })
}

func (p *pass) profileName(index int) string {
	if index == planner.NoProfile {
		return ""
	}
	return p.policy.Spec.Profiles[index].ProfileRef.Name
}

func (p *pass) profileSpec(index int) infra.ProfileSpec {
	return p.profiles[p.profileName(index)].Spec
}
