package quota

import (
	"maps"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Supply is what the nodes of one of Kaiwo's flavors have.
type Supply struct {
	Flavor string
	// Devices are those of one node.
	Devices []inspect.Devices
	Total   vram.Amounts
}

// isDevice says whether a resource is one of the flavor's GPU resources.
func (s Supply) isDevice(name corev1.ResourceName) bool {
	return slices.ContainsFunc(s.Devices, func(d inspect.Devices) bool { return d.Resource == name })
}

// gpus counts the physical GPUs that the flavor's devices in some amounts come to.
func (s Supply) gpus(amounts vram.Amounts) *big.Rat {
	sum := new(big.Rat)
	for _, d := range s.Devices {
		sum.Add(sum, big.NewRat(amounts[d.Resource], max(d.PerGPU, 1)))
	}
	return sum
}

// inProportion returns the part of a resource that goes with the devices in some amounts.
func (s Supply) inProportion(name corev1.ResourceName, devices vram.Amounts) int64 {
	all := s.gpus(s.Total)
	if all.Sign() == 0 {
		return 0
	}
	part := new(big.Rat).Quo(s.gpus(devices), all)
	return floor(part.Mul(part, big.NewRat(s.Total[name], 1)))
}

func floor(number *big.Rat) int64 {
	return new(big.Int).Div(number.Num(), number.Denom()).Int64()
}

// ByFlavor has some quota for each flavor, by name.
type ByFlavor map[string]vram.Amounts

// Add adds the nominal quotas in the resource groups of a ClusterQueue or a Cohort, and returns the sum.
func (b ByFlavor) Add(groups []kueue.ResourceGroup) ByFlavor {
	for _, group := range groups {
		for _, entry := range group.Flavors {
			for _, given := range entry.Resources {
				b.add(string(entry.Name), given.Name, vram.AmountOf(given.Name, given.NominalQuota))
			}
		}
	}
	return b
}

func (b ByFlavor) add(flavor string, name corev1.ResourceName, amount int64) {
	if b[flavor] == nil {
		b[flavor] = vram.Amounts{}
	}
	b[flavor][name] = vram.Sum(b[flavor][name], amount)
}

// Team is a ClusterQueue whose quota Kaiwo writes by some terms.
type Team struct {
	Terms

	Queue string
	// Has is its quota now. A guarantee stays where it is, because work that runs there would otherwise count as borrowing.
	Has ByFlavor
	// Idle are the flavors of Has in which it has no such work, and which a guarantee may leave so as to be in one piece.
	Idle sets.Set[string]
}

// Division is all the quota of some flavors, handed out.
type Division struct {
	// Teams has each team's quota, by the name of its queue. Left is for Kaiwo's own queues.
	Teams map[string]ByFlavor
	Left  ByFlavor
	// Short says, by queue, which GPUs its guarantee lacks and what to do about it.
	Short map[string]string
}

// Divide hands out the quota of some flavors, of which admins have fixed a part in queues and cohorts of their own. The teams are in the
// order in which their guarantees are served.
func Divide(supplies []Supply, fixed ByFlavor, teams []Team) Division {
	d := Division{Teams: make(map[string]ByFlavor, len(teams)), Left: ByFlavor{}, Short: map[string]string{}}
	for _, team := range teams {
		d.Teams[team.Queue] = ByFlavor{}
	}
	for _, s := range supplies {
		d.Left[s.Flavor] = s.without(fixed[s.Flavor])
	}
	d.serveGuarantees(supplies, teams)
	for _, s := range supplies {
		d.serveShares(s, teams)
	}
	return d
}

// without returns what is left beside the admins' quota. Admins often write more CPU or memory than there is, to mean no limit. That
// must not leave the other GPUs without any, so those then keep their part.
func (s Supply) without(fixed vram.Amounts) vram.Amounts {
	left := make(vram.Amounts, len(s.Total))
	for name, total := range s.Total {
		left[name] = max(0, total-fixed[name])
	}
	for name, total := range s.Total {
		if fixed[name] > total && !s.isDevice(name) {
			left[name] = s.inProportion(name, left)
		}
	}
	return left
}

// Overbooked lists the resources of a flavor of which admins have fixed more than there is.
func (s Supply) Overbooked(fixed vram.Amounts) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fixed)), func(name corev1.ResourceName) bool {
		total, offered := s.Total[name]
		_, isGPU := inspect.VendorOf(name)
		return !offered && !isGPU || fixed[name] <= total
	})
}

// give hands a team as much of an amount as is left, and returns how much that is.
func (d Division) give(queue, flavor string, name corev1.ResourceName, amount int64) int64 {
	amount = max(0, min(amount, d.Left[flavor][name]))
	if amount > 0 {
		d.Left[flavor][name] -= amount
		d.Teams[queue].add(flavor, name, amount)
	}
	return amount
}

// takeBack undoes give.
func (d Division) takeBack(queue, flavor string, name corev1.ResourceName, amount int64) {
	d.Left[flavor][name] += amount
	given := d.Teams[queue][flavor]
	if given[name] -= amount; given[name] == 0 {
		delete(given, name)
	}
}

// serveShares gives each team its share of a flavor's total. If less is left than that, all shares shrink alike.
func (d Division) serveShares(s Supply, teams []Team) {
	teams = slices.DeleteFunc(slices.Clone(teams), func(t Team) bool { return t.Share.part.numerator == 0 || !t.Share.Covers(s.Flavor) })
	for name, total := range s.Total {
		partOf := Fraction.of
		if s.isDevice(name) {
			partOf = Fraction.ofDevices
		}
		var asked int64
		for _, team := range teams {
			asked = vram.Sum(asked, partOf(team.Share.part, total))
		}
		served := Fraction{min(d.Left[s.Flavor][name], asked), asked}
		for _, team := range teams {
			d.give(team.Queue, s.Flavor, name, served.of(partOf(team.Share.part, total)))
		}
	}
}
