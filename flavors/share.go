package flavors

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// hundredPercent is 100% in the unit of a share, which is a hundredth of a percent.
const hundredPercent = 10000

// Share is the percentage of the cluster's quota that a team's ClusterQueue gets, of all flavors or of some.
type Share struct {
	hundredths int64
	// flavors are the names of the flavors that the share applies to, in which * stands for any text. Empty means all.
	flavors []string
}

// ShareOf returns the share that is in force for a queue. It returns false if the queue asks for no share, or none has
// been applied yet.
func ShareOf(queue *kueue.ClusterQueue) (Share, bool) {
	percent, flavors, _ := strings.Cut(queue.Annotations[keys.QuotaApplied], " of ")
	share, err := parseShare(percent, flavors)
	return share, err == nil && optsIn(queue)
}

// Of returns the share's portion of an amount of a flavor's quota, rounded down. It is 0 for a flavor that the share
// does not cover.
func (s Share) Of(flavor string, amount int64) int64 {
	if !s.Covers(flavor) {
		return 0
	}
	return amount/hundredPercent*s.hundredths + amount%hundredPercent*s.hundredths/hundredPercent
}

// String returns the value of the annotation keys.QuotaApplied, such as "25% of mi300x-*". Clusters store it, so its
// form must not change.
func (s Share) String() string {
	if len(s.flavors) == 0 {
		return percent(s.hundredths)
	}
	return percent(s.hundredths) + " of " + strings.Join(s.flavors, ",")
}

func percent(hundredths int64) string {
	return strconv.FormatFloat(float64(hundredths)/100, 'f', -1, 64) + "%"
}

// Covers reports whether the share applies to a flavor. A share applies either to DRA flavors, if it names them, or to
// the others, but never to both.
func (s Share) Covers(flavor string) bool {
	if isDRAName(flavor) != slices.ContainsFunc(s.flavors, isDRAName) {
		return false
	}
	return len(s.flavors) == 0 || slices.ContainsFunc(s.flavors, func(pattern string) bool {
		matches, _ := path.Match(pattern, flavor) // parseShare lets no malformed one through.
		return matches
	})
}

// optsIn reports whether a ClusterQueue asks for a share, and so lets Kaiwo manage its quota.
func optsIn(queue *kueue.ClusterQueue) bool {
	_, found := queue.Annotations[keys.QuotaShare]
	return found
}

var (
	percentage    = regexp.MustCompile(`^(\d{1,9}(?:[.,]\d{1,2})?)[\s\p{Zs}]*%$`)
	flavorPattern = regexp.MustCompile(`^[a-z0-9.*-]{1,253}$`)
)

// parseShare reads the values of the annotations keys.QuotaShare and keys.QuotaFlavors.
func parseShare(percent, flavors string) (Share, error) {
	match := percentage.FindStringSubmatch(strings.TrimSpace(percent))
	if match == nil {
		return Share{}, fmt.Errorf("the annotation %s is %.20q; write a percentage such as 25%% or 12.5%%", keys.QuotaShare, percent)
	}
	number, _ := strconv.ParseFloat(strings.Replace(match[1], ",", ".", 1), 64) // The pattern has checked it.
	share := Share{hundredths: int64(math.Round(number * 100))}
	if share.hundredths > hundredPercent {
		return Share{}, fmt.Errorf("the annotation %s is %s, more than the whole cluster; write at most 100%%", keys.QuotaShare, match[0])
	}
	share.flavors = strings.FieldsFunc(strings.ToLower(flavors), func(r rune) bool {
		return strings.ContainsRune(`,[]"'`, r) || unicode.IsSpace(r)
	})
	if i := slices.IndexFunc(share.flavors, func(pattern string) bool { return !flavorPattern.MatchString(pattern) }); i >= 0 {
		return Share{}, fmt.Errorf("the annotation %s has %.40q; list flavors by name, such as mi300x-*, cpu-64c-256gi",
			keys.QuotaFlavors, share.flavors[i])
	}
	if slices.ContainsFunc(share.flavors, func(pattern string) bool { return isDRAName(pattern) != isDRAName(share.flavors[0]) }) {
		return Share{}, fmt.Errorf("the annotation %s mixes DRA flavors with others, which Kueue cannot place together; "+
			"give each sort a queue", keys.QuotaFlavors)
	}
	return share, nil
}

// team is a ClusterQueue that asks for a share of the cluster's quota.
type team struct {
	stored *kueue.ClusterQueue
	// share is the share in force, and nil until one could be applied. An edit that cannot be applied leaves the last
	// share in force.
	share   *Share
	problem string
}

// grantShares decides which share is in force for each queue. It grants the oldest queues first, and refuses a share
// that would take any flavor past 100%.
func grantShares(queues []*kueue.ClusterQueue, groups []*group) []*team {
	teams := make([]*team, len(queues))
	for i, queue := range queues {
		teams[i] = &team{stored: queue}
		if share, applied := ShareOf(queue); applied {
			teams[i].share = &share
		}
	}
	slices.SortFunc(teams, func(a, b *team) int { return byAge(&a.stored.ObjectMeta, &b.stored.ObjectMeta) })
	// One team's reduction may make room for an older one's increase.
	for changed := true; changed; {
		changed = false
		for _, t := range teams {
			changed = t.tryGrant(teams, groups) || changed
		}
	}
	return teams
}

// tryGrant puts the share that the queue asks for in force, unless it is malformed or the other teams leave too little.
// It sets the team's problem, and reports whether the share changed.
func (t *team) tryGrant(all []*team, groups []*group) (changed bool) {
	wanted, err := parseShare(t.stored.Annotations[keys.QuotaShare], t.stored.Annotations[keys.QuotaFlavors])
	t.problem = ""
	if err == nil && t.share != nil && wanted.String() == t.share.String() {
		if !slices.ContainsFunc(groups, func(g *group) bool { return wanted.Covers(g.name) }) && len(wanted.flavors) > 0 {
			t.problem = fmt.Sprintf("the annotation %s matches no flavor; `kaiwo gpus` lists them", keys.QuotaFlavors)
		}
		return false
	}
	for _, g := range slices.SortedFunc(slices.Values(groups), bySize) {
		var taken int64
		for _, other := range all {
			if other != t && other.share != nil {
				taken += other.share.Of(g.name, hundredPercent)
			}
		}
		if asked := wanted.Of(g.name, hundredPercent); err == nil && asked > 0 && taken+asked > hundredPercent {
			err = fmt.Errorf("other queues have %s of %s, so %s would make more than 100%%; lower a share",
				percent(taken), g.name, percent(asked))
		}
	}
	if err == nil {
		t.share = &wanted
		return true
	}
	t.problem = "the share is not applied: " + err.Error()
	if t.share != nil {
		t.problem += ". The queue keeps " + t.share.String()
	}
	return false
}

// remainingQuota tracks how much of each flavor's resources is still to be handed out, so that the queues never add up
// to more than the cluster has.
type remainingQuota map[*group]map[corev1.ResourceName]*balance

// balance is a flavor's total of one resource, and how much of it no queue has taken yet.
type balance struct {
	total, left resource.Quantity
}

// take hands out a share of a flavor's quota of the named resources. If share is nil, it hands out all that is left.
func (l remainingQuota) take(g *group, names []corev1.ResourceName, share *Share) []kueue.ResourceQuota {
	if l[g] == nil {
		l[g] = map[corev1.ResourceName]*balance{}
	}
	unknown := slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool { return l[g][name] != nil })
	for _, quota := range g.quota(unknown) {
		l[g][quota.Name] = &balance{quota.NominalQuota, quota.NominalQuota.DeepCopy()}
	}
	quotas := make([]kueue.ResourceQuota, len(names))
	for i, name := range names {
		b := l[g][name]
		granted := b.left.DeepCopy()
		if share != nil {
			if own := share.ofQuantity(g.name, name, b.total); own.Cmp(granted) < 0 {
				granted = own
			}
		}
		b.left.Sub(granted)
		quotas[i] = kueue.ResourceQuota{Name: name, NominalQuota: granted}
	}
	return quotas
}

// ofQuantity is Of for a quantity. It divides CPU in millicores, and every other resource in whole units.
func (s Share) ofQuantity(flavor string, name corev1.ResourceName, total resource.Quantity) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(s.Of(flavor, total.MilliValue()), resource.DecimalSI)
	}
	return *resource.NewQuantity(s.Of(flavor, total.Value()), cmp.Or(total.Format, resource.DecimalSI))
}
