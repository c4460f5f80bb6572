package partitioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

const (
	// forecastLifetime is how soon an edit to a manager's ConfigMap shows.
	forecastLifetime = time.Minute
	retryForecast    = 5 * time.Second
	// maxAsked bounds the nodes of one flavor that a pass asks about one profile.
	maxAsked = 3
)

// forecastKey leaves out the node, since those of one flavor have the same GPUs and asking costs API calls.
type forecastKey struct {
	flavor, profileHash string
}

// forecast has neither devices nor a final problem if nobody could be asked.
type forecast struct {
	devices []inspect.Devices
	problem string
	final   bool
	expires time.Time
	asked   int
}

// forecast works out each member's layouts, and which of them it has.
func (p *policyPass) forecast(ctx context.Context) {
	maps.DeleteFunc(p.forecasts, func(_ forecastKey, f forecast) bool { return p.now.After(f.expires) })
	stored := map[string][]infra.Layout{}
	for _, prospect := range p.saved.Status.Prospects {
		for _, node := range prospect.Nodes {
			stored[node] = prospect.Layouts
		}
	}
	for i := range p.policy.Spec.Profiles {
		spec := p.profileSpec(i)
		hash := hashOf(spec)
		for _, m := range p.members {
			f := p.forecastFor(ctx, m.Node, spec, hash)
			// While a node is changed its manager cannot be asked, and the last answer stands.
			if at := slices.IndexFunc(stored[m.Name], func(l infra.Layout) bool { return l.Profile == p.profileName(i) }); at >= 0 && f.devices == nil && !f.final {
				f.devices = inspect.FromAPI(stored[m.Name][at].Devices)
			}
			if m.layouts = append(m.layouts, p.actual(f.devices)); f.devices == nil && f.problem != "" {
				m.problem = fmt.Sprintf("The profile %s is not used on %s: %s", p.profileName(i), m.Name, f.problem)
			}
		}
	}
	for _, m := range p.members {
		m.profile = p.presentProfile(m)
	}
	for _, d := range p.policy.Status.Decisions {
		if m := p.byName[d.Node]; m != nil && d.Outcome == "" {
			p.expect(m, p.profileIndex(d.To))
		}
	}
}

func (p *policyPass) forecastFor(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, hash string) forecast {
	if p.matchTarget(node, spec) != nil {
		return forecast{final: true}
	}
	key := forecastKey{node.Labels[keys.NodePool], hash}
	f := p.forecasts[key]
	if _, held := holdOn(node); held || f.devices != nil || f.asked == maxAsked || f.asked > 0 && f.expires != p.now.Add(retryForecast) {
		return f
	}
	f = p.ask(ctx, node, spec, f.asked+1)
	p.forecasts[key] = f
	return f
}

func (p *policyPass) ask(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, asked int) forecast {
	resolution, err := p.resolve(ctx, node.DeepCopy(), spec)
	obstacle, _ := errors.AsType[*driver.Obstacle](err)
	switch lasting := p.now.Add(forecastLifetime); {
	case err == nil && resolution.Devices == nil:
		return forecast{problem: "Its devices cannot be foreseen.", final: true, expires: lasting, asked: maxAsked}
	case err == nil:
		return forecast{devices: resolution.Devices, expires: lasting}
	case obstacle != nil && obstacle.Verdict == driver.Skip:
		return forecast{final: true, expires: lasting, asked: maxAsked}
	default:
		return forecast{problem: err.Error(), final: obstacle != nil && obstacle.Verdict == driver.Fail, expires: p.now.Add(retryForecast), asked: asked}
	}
}

// actual corrects the sizes of foreseen devices by a flavor that has them: a MIG slice may be smaller than its name.
func (c *cluster) actual(foreseen []inspect.Devices) []inspect.Devices {
	if !slices.ContainsFunc(foreseen, func(d inspect.Devices) bool { return d.Isolated }) {
		return foreseen
	}
	for _, flavor := range slices.Sorted(maps.Keys(c.devices)) {
		if slices.EqualFunc(foreseen, c.devices[flavor], func(guess, have inspect.Devices) bool {
			guessed := guess.GiB
			guess.GiB = have.GiB
			return guess == have && have.GiB <= guessed && 100*have.GiB >= 85*guessed
		}) {
			return c.devices[flavor]
		}
	}
	return foreseen
}

// presentProfile goes by the node's flavor, which outlasts a restart of its plugin. Of two
// profiles with the same devices, such as two memory modes, it takes the one last applied.
func (p *policyPass) presentProfile(m *member) int {
	has := func(layout []inspect.Devices) bool {
		return layout != nil && slices.Equal(layout, p.devices[m.Labels[keys.NodePool]])
	}
	alike := slices.IndexFunc(m.layouts, has)
	if m.latest == nil || m.latest.Status.Phase != infra.NodeSucceeded {
		return alike
	}
	last := p.profileIndex(m.latest.Spec.ProfileRef.Name)
	if last == planner.NoProfile {
		return alike
	}
	// Had it no profile because the forecast was off, node after node would be given this one, past any bound.
	drifted := meta.IsStatusConditionTrue(m.latest.Status.Conditions, infra.ConditionDrifted)
	if has(m.layouts[last]) || alike == planner.NoProfile && !drifted && m.latest.Spec.DesiredHash == hashOf(p.profileSpec(last)) {
		return last
	}
	return alike
}

// expect counts a member as having a profile that it has yet to be given.
func (p *policyPass) expect(m *member, profile int) {
	if m.changing, m.profile = true, profile; profile != planner.NoProfile && m.layouts[profile] != nil {
		p.incoming[m.Name] = m.layouts[profile]
	}
}

// prospects groups the members with the same layouts.
func (p *policyPass) prospects() []infra.Prospect {
	var all []infra.Prospect
	var samples []*member
	for _, m := range p.members {
		at := slices.IndexFunc(samples, func(other *member) bool { return slices.EqualFunc(m.layouts, other.layouts, slices.Equal) })
		if at < 0 {
			at, samples, all = len(all), append(samples, m), append(all, infra.Prospect{Layouts: p.layoutsOf(m)})
		}
		all[at].Nodes = append(all[at].Nodes, m.Name)
	}
	return slices.DeleteFunc(all, func(prospect infra.Prospect) bool { return len(prospect.Layouts) == 0 })
}

func (p *policyPass) layoutsOf(m *member) []infra.Layout {
	spare := int32(len(p.members))
	for _, wanted := range p.policy.Spec.Profiles {
		spare -= wanted.MinNodes
	}
	var layouts []infra.Layout
	for i, wanted := range p.policy.Spec.Profiles {
		if m.layouts[i] != nil {
			most := min(wanted.MinNodes+max(spare, 0), ptr.Deref(wanted.MaxNodes, math.MaxInt32))
			layouts = append(layouts, infra.Layout{Profile: wanted.ProfileRef.Name, MaxNodes: most, Devices: inspect.ToAPI(m.layouts[i])})
		}
	}
	return layouts
}
