package quota

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Grant is the answer to a ClusterQueue that asks Kaiwo to write its quota.
type Grant struct {
	Queue *kueue.ClusterQueue
	// Terms are those in force, and nil until some could be applied. An edit that cannot be applied leaves the last ones in force.
	Terms *Terms
	// Deferred is set while the queue's resource groups must stay as they are, because work holds quota in a flavor that is not Kaiwo's.
	// That can follow a grant too, if an old manifest is applied again.
	Deferred bool
	Problem  string
}

// GrantAll decides which terms are in force for each of some queues, given the names of Kaiwo's flavors. It serves the queues in their
// order, and refuses a share that would take any flavor past 100%.
func GrantAll(queues []*kueue.ClusterQueue, flavors []string) []*Grant {
	grants := make([]*Grant, len(queues))
	for i, queue := range queues {
		grants[i] = &Grant{Queue: queue, Terms: InForce(queue)}
	}
	// One team's reduction may make room for an older one's increase.
	for changed := true; changed; {
		changed = false
		for _, g := range grants {
			changed = g.try(grants, flavors) || changed
		}
	}
	return grants
}

// try puts the terms that the queue asks for in force, if it can. It sets the problem, and reports whether the terms changed.
func (g *Grant) try(all []*Grant, flavors []string) (changed bool) {
	wanted, err := Asked(g.Queue)
	load := refuseUnderLoad(g.Queue, flavors)
	g.Problem, g.Deferred = "", load != nil
	err = cmp.Or(err, load)
	if err == nil && g.Terms != nil && wanted.String() == g.Terms.String() {
		g.Problem = wanted.Share.unmatched(flavors)
		return false
	}
	if err == nil {
		err = g.refuseOverbooking(wanted.Share, all, flavors)
	}
	if err == nil {
		g.Terms = &wanted
		return true
	}
	g.Problem = "the share is not applied: " + err.Error()
	if _, hasGPUs := g.Queue.Annotations[keys.QuotaGPUs]; hasGPUs {
		g.Problem = "the guarantee is not applied: " + err.Error()
	}
	if g.Terms != nil && !g.Deferred {
		g.Problem += ". The queue keeps " + g.Terms.String()
	}
	return false
}

func (g *Grant) refuseOverbooking(wanted Share, all []*Grant, flavors []string) error {
	for _, flavor := range flavors {
		if !wanted.Covers(flavor) || wanted.part.numerator == 0 {
			continue
		}
		taken := new(big.Rat)
		for _, other := range all {
			if other != g && other.Terms != nil && other.Terms.Share.Covers(flavor) {
				taken.Add(taken, other.Terms.Share.part.exact())
			}
		}
		if new(big.Rat).Add(taken, wanted.part.exact()).Cmp(big.NewRat(1, 1)) > 0 {
			percent := strings.TrimSuffix(strings.TrimRight(taken.Mul(taken, big.NewRat(100, 1)).FloatString(2), "0"), ".")
			return fmt.Errorf("other queues have %s%% of %s, so %s would make more than 100%%; lower a share", percent, flavor, wanted.part)
		}
	}
	return nil
}

// refuseUnderLoad keeps a queue on an admin's flavors while work holds them. Kueue would no longer count that work against the queue.
func refuseUnderLoad(queue *kueue.ClusterQueue, flavors []string) error {
	// The status may still have a flavor that has left the spec.
	listed := ByFlavor{}.Add(queue.Spec.ResourceGroups)
	for _, usage := range queue.Status.FlavorsReservation {
		held := slices.ContainsFunc(usage.Resources, func(r kueue.ResourceUsage) bool { return !r.Total.IsZero() })
		if held && listed[string(usage.Name)] != nil && !slices.Contains(flavors, string(usage.Name)) {
			return fmt.Errorf("running work holds quota in the flavor %s, and would no longer count. It is applied once none does; "+
				"to let that work end, set stopPolicy: Hold until then", usage.Name)
		}
	}
	return nil
}
