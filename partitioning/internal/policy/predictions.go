package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

const (
	// predictionLifetime is how long a driver's answer is reused, and so how soon an edit to a manager's ConfigMap shows.
	predictionLifetime = time.Minute
	// predictionRetry is the shorter lifetime of an error.
	predictionRetry = 5 * time.Second
	// maxNodesAsked is how many nodes of one flavor a pass tries before it gives up on a profile.
	maxNodesAsked = 3
)

// predictionKey identifies a cached prediction. It has the flavor and not the node,
// because the nodes of one flavor have the same GPUs, and asking a driver costs API calls.
type predictionKey struct {
	flavor, profileHash string
}

// prediction is a driver's answer to the question which devices a profile would give a node. The zero value means that none was asked.
type prediction struct {
	// devices is nil if the driver could not tell, and then problem may say why.
	devices []inspect.Devices
	problem string
	// unsuitable is set if the profile cannot be used there at all, as opposed to the driver having no answer just now.
	unsuitable bool
	expires    time.Time
	// nodesAsked counts the nodes that were tried without success.
	nodesAsked int
}

// predictLayouts fills in each member's layouts, and the profile that it has or is getting.
func (p *pass) predictLayouts(ctx context.Context) {
	maps.DeleteFunc(p.predictions, func(_ predictionKey, cached prediction) bool { return p.now.After(cached.expires) })
	published := map[string][]infra.Layout{}
	for _, group := range p.saved.Status.Prospects {
		for _, node := range group.Nodes {
			published[node] = group.Layouts
		}
	}
	for i := range p.policy.Spec.Profiles {
		name, spec := p.profileName(i), p.profileSpec(i)
		hash := profile.Hash(spec)
		for _, m := range p.members {
			answer := p.predict(ctx, m.Node, spec, hash)
			// A driver cannot answer for a node that is being changed, so the answer that the status has stays in force.
			at := slices.IndexFunc(published[m.Name], func(l infra.Layout) bool { return l.Profile == name })
			if at >= 0 && answer.devices == nil && !answer.unsuitable {
				answer.devices = inspect.FromAPI(published[m.Name][at].Devices)
			}
			m.layouts = append(m.layouts, p.withRealSizes(answer.devices))
			if answer.devices == nil && answer.problem != "" {
				m.problem = fmt.Sprintf("The profile %s is not used on %s: %s", name, m.Name, answer.problem)
			}
		}
	}
	for _, m := range p.members {
		m.profile = p.presentProfile(m)
	}
	for _, d := range p.policy.Status.Decisions {
		if p.memberByName[d.Node] != nil && d.Outcome == "" {
			p.markUnderWay(d)
		}
	}
}

// predict returns the cached prediction for the node's flavor. If that has no devices, it may ask the driver about this node.
func (p *pass) predict(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, hash string) prediction {
	if p.Resolver.CheckTargetSelector(node, spec) != nil {
		return prediction{unsuitable: true}
	}
	key := predictionKey{node.Labels[keys.NodePool], hash}
	cached := p.predictions[key]
	_, held := state.HoldOn(node)
	failedInEarlierPass := cached.nodesAsked > 0 && !cached.expires.Equal(p.now.Add(predictionRetry))
	if held || cached.devices != nil || cached.nodesAsked == maxNodesAsked || failedInEarlierPass {
		return cached
	}
	p.predictions[key] = p.askDriver(ctx, node, spec, cached.nodesAsked+1)
	return p.predictions[key]
}

// askDriver gets a fresh prediction for one node. nodesAsked counts the nodes of its flavor that were tried, this one included.
func (p *pass) askDriver(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, nodesAsked int) prediction {
	defer p.waitedSince(p.Clock.Now())
	resolution, err := p.Resolver.Resolve(ctx, node.DeepCopy(), spec)
	obstacle, _ := errors.AsType[*driver.Obstacle](err)
	switch expires := p.now.Add(predictionLifetime); {
	case err == nil && resolution.Devices == nil:
		return prediction{problem: "Its devices cannot be predicted.", unsuitable: true, expires: expires, nodesAsked: maxNodesAsked}
	case err == nil:
		return prediction{devices: resolution.Devices, expires: expires}
	case obstacle != nil && obstacle.Verdict == driver.Skip:
		return prediction{unsuitable: true, expires: expires, nodesAsked: maxNodesAsked}
	default:
		unsuitable := obstacle != nil && obstacle.Verdict == driver.Fail
		return prediction{problem: err.Error(), unsuitable: unsuitable, expires: p.now.Add(predictionRetry), nodesAsked: nodesAsked}
	}
}

// withRealSizes replaces predicted MIG slices by those of an existing flavor that differs only in their size.
// A prediction goes by the catalogue or by the name of the slice, and drivers differ from both a little.
func (in *inputs) withRealSizes(predicted []inspect.Devices) []inspect.Devices {
	const minPercent = 85
	if !slices.ContainsFunc(predicted, func(d inspect.Devices) bool { return d.Isolated }) {
		return predicted
	}
	for _, flavor := range slices.Sorted(maps.Keys(in.flavorDevices)) {
		if slices.EqualFunc(predicted, in.flavorDevices[flavor], func(guess, actual inspect.Devices) bool {
			smaller, larger := min(guess.GiB, actual.GiB), max(guess.GiB, actual.GiB)
			guess.GiB = actual.GiB
			return guess == actual && 100*smaller >= minPercent*larger
		}) {
			return in.flavorDevices[flavor]
		}
	}
	return predicted
}

// presentProfile returns the profile that a member has. It goes by the node's flavor, which outlasts a restart of the device plugin.
// Of two profiles that give the same devices, such as two memory modes, it takes the one that was applied last.
func (p *pass) presentProfile(m *member) int {
	matchesFlavor := func(layout []inspect.Devices) bool {
		return layout != nil && slices.Equal(layout, p.flavorDevices[m.Labels[keys.NodePool]])
	}
	matching := slices.IndexFunc(m.layouts, matchesFlavor)
	if m.latest == nil || m.latest.Status.Phase != infra.NodeSucceeded {
		return matching
	}
	applied := p.profileIndex(m.latest.Spec.ProfileRef.Name)
	if applied == planner.NoProfile {
		return matching
	}
	// If the prediction was wrong, the flavor matches no profile. The node must still count for the one that it was given,
	// or node after node would be given that profile, past any bound.
	drifted := meta.IsStatusConditionTrue(m.latest.Status.Conditions, infra.ConditionDrifted)
	mispredicted := matching == planner.NoProfile && !drifted && m.latest.Spec.DesiredHash == profile.Hash(p.profileSpec(applied))
	if matchesFlavor(m.layouts[applied]) || mispredicted {
		return applied
	}
	return matching
}
