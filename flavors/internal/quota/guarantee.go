package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// claim is one model of one team's guarantee, while it is being served.
type claim struct {
	*Team

	model string
	// lacks is in physical GPUs, of which a partition is a fraction.
	lacks *big.Rat
	// pools are the devices that could serve it.
	pools []pool
	// got are the devices that it has been given.
	got map[pool]int64
}

// pool is one type of device in one flavor.
type pool struct {
	inspect.Devices

	flavor string
}

// serveGuarantees gives each team its GPUs, with the other resources in proportion.
//
// Whole GPUs come before partitions. Of each, all teams keep what they have before any gets more, so that no team's growth is at
// another's cost. What a team needs beyond that comes from the flavor with the most left, since a gang cannot span two.
func (d Division) serveGuarantees(supplies []Supply, teams []Team) {
	claims := claimsOf(teams, supplies)
	for _, whole := range []bool{true, false} {
		for _, keeping := range []bool{true, false} {
			for _, c := range claims {
				d.serve(c, whole, keeping)
			}
		}
	}
	for _, c := range claims {
		d.gather(c)
		if c.lacks.Sign() > 0 {
			d.Short[c.Queue] = strings.TrimSuffix(c.shortfall(supplies)+". Also, "+d.Short[c.Queue], ". Also, ")
		}
	}
	for _, team := range teams {
		for _, s := range supplies {
			devices := d.Teams[team.Queue][s.Flavor]
			for name := range s.Total {
				if devices != nil && !s.isDevice(name) {
					d.give(team.Queue, s.Flavor, name, s.inProportion(name, devices))
				}
			}
		}
	}
}

// shortfall says what a claim lacks, and the likely fix.
func (c *claim) shortfall(supplies []Supply) string {
	if len(c.pools) > 0 {
		return fmt.Sprintf("%d of its %d %s GPUs are missing, out of service or promised to other queues; add nodes or lower a guarantee",
			-floor(new(big.Rat).Neg(c.lacks)), c.GPUs[c.model], c.model)
	}
	models := sets.New[string]()
	for _, s := range supplies {
		for _, devices := range s.Devices {
			if vram.ModelMatches(c.model, devices.Model) {
				return fmt.Sprintf("the queue lists no flavor with %s GPUs; name one, such as %s, in the annotation %s",
					c.model, s.Flavor, keys.QuotaFlavors)
			}
			models.Insert(devices.Model)
		}
	}
	return fmt.Sprintf("the cluster has no GPUs of the model %s; it has %s", c.model, some(sets.List(models)))
}

func claimsOf(teams []Team, supplies []Supply) []*claim {
	var claims []*claim
	for i, team := range teams {
		// In reverse order a variant comes before its model, which could otherwise take the variant's GPUs.
		for _, model := range slices.Backward(slices.Sorted(maps.Keys(team.GPUs))) {
			c := &claim{Team: &teams[i], model: model, lacks: big.NewRat(team.GPUs[model], 1), got: map[pool]int64{}}
			for _, s := range supplies {
				for _, devices := range s.Devices {
					if vram.ModelMatches(model, devices.Model) && team.Share.Covers(s.Flavor) {
						c.pools = append(c.pools, pool{devices, s.Flavor})
					}
				}
			}
			claims = append(claims, c)
		}
	}
	return claims
}

// serve gives a claim whole GPUs, or other devices. If keeping is set it gets no more than its team has now.
func (d Division) serve(c *claim, whole, keeping bool) {
	has := func(p pool) int64 { return c.Has[p.flavor][p.Resource] }
	left := func(p pool) int64 { return d.Left[p.flavor][p.Resource] / max(p.PerGPU, 1) }
	slices.SortFunc(c.pools, func(a, b pool) int {
		return cmp.Or(cmp.Compare(has(b), has(a)), cmp.Compare(left(b), left(a)), cmp.Compare(a.flavor, b.flavor),
			cmp.Compare(a.Resource, b.Resource))
	})
	for _, p := range c.pools {
		if (p.Kind == kaiwo.Whole) != whole {
			continue
		}
		perGPU := max(p.PerGPU, 1)
		wanted := floor(new(big.Rat).Mul(c.lacks, big.NewRat(perGPU, 1)))
		if keeping {
			wanted = min(wanted, has(p)-d.Teams[c.Queue][p.flavor][p.Resource])
		}
		if given := d.give(c.Queue, p.flavor, p.Resource, wanted); given > 0 {
			c.got[p] += given
			c.lacks.Sub(c.lacks, big.NewRat(given, perGPU))
		}
	}
}

// gather moves a claim that is spread over several flavors into one that can hold it all, if no work runs in those that it would leave.
func (d Division) gather(c *claim) {
	if len(c.got) < 2 {
		return
	}
	all := c.GPUs[c.model]
	canHoldAll := func(target pool) bool {
		for p := range c.got {
			if p != target && c.Has[p.flavor][p.Resource] > 0 && !c.Idle.Has(p.flavor) {
				return false
			}
		}
		return target.Kind == kaiwo.Whole && d.Left[target.flavor][target.Resource]+c.got[target] >= all
	}
	// The pools are in the order in which they were served.
	if at := slices.IndexFunc(c.pools, canHoldAll); at >= 0 {
		for p, devices := range c.got {
			d.takeBack(c.Queue, p.flavor, p.Resource, devices)
		}
		d.give(c.Queue, c.pools[at].flavor, c.pools[at].Resource, all)
		c.lacks.SetInt64(0)
	}
}

// KeepWhole returns how many GPUs of a model must stay whole when work in a queue asks for partitions: all that are guaranteed, and the
// other teams' shares. The supplies are of all layouts.
func KeepWhole(model, queue string, supplies []Supply, teams []Team) (gpus int64) {
	all := new(big.Rat)
	var wholeFlavors []string
	for _, s := range supplies {
		if len(s.Devices) > 0 && s.Devices[0].Model == model {
			all.Add(all, s.gpus(s.Total))
			if slices.ContainsFunc(s.Devices, func(d inspect.Devices) bool { return d.Kind == kaiwo.Whole }) {
				wholeFlavors = append(wholeFlavors, s.Flavor)
			}
		}
	}
	for _, team := range teams {
		if !slices.ContainsFunc(wholeFlavors, team.Share.Covers) {
			continue
		}
		for wanted, guaranteed := range team.GPUs {
			if vram.ModelMatches(wanted, model) {
				gpus += guaranteed
			}
		}
		if team.Queue != queue {
			gpus += team.Share.part.ofDevices(floor(all))
		}
	}
	return gpus
}
