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

// whole is 100%, in the hundredths of a percent that shares are counted in.
const whole = 10000

// Share is the part of the cluster that a team's ClusterQueue gets.
type Share struct {
	hundredths int64
	// flavors are names, in which * stands for any text. None means all.
	flavors []string
}

// ShareOf returns the share that is applied to a queue, if its quota follows the nodes.
func ShareOf(queue *kueue.ClusterQueue) (Share, bool) {
	percent, flavors, _ := strings.Cut(queue.Annotations[keys.QuotaApplied], " of ")
	share, err := parseShare(percent, flavors)
	return share, err == nil && optsIn(queue)
}

// Of takes the share of an amount of a flavor, rounded down.
func (s Share) Of(flavor string, amount int64) int64 {
	if !s.Covers(flavor) {
		return 0
	}
	return amount/whole*s.hundredths + amount%whole*s.hundredths/whole
}

// String is the value of keys.QuotaApplied, which clusters store.
func (s Share) String() string {
	if len(s.flavors) == 0 {
		return percent(s.hundredths)
	}
	return percent(s.hundredths) + " of " + strings.Join(s.flavors, ",")
}

func percent(hundredths int64) string {
	return strconv.FormatFloat(float64(hundredths)/100, 'f', -1, 64) + "%"
}

// Covers says whether the share has a part of a flavor. It has a DRA flavor only if it asks for that sort.
func (s Share) Covers(flavor string) bool {
	if isDRAName(flavor) != slices.ContainsFunc(s.flavors, isDRAName) {
		return false
	}
	return len(s.flavors) == 0 || slices.ContainsFunc(s.flavors, func(pattern string) bool {
		matches, _ := path.Match(pattern, flavor) // parseShare lets no malformed one through.
		return matches
	})
}

func optsIn(queue *kueue.ClusterQueue) bool {
	_, found := queue.Annotations[keys.QuotaShare]
	return found
}

var (
	percentage    = regexp.MustCompile(`^(\d{1,9}(?:[.,]\d{1,2})?)[\s\p{Zs}]*%$`)
	flavorPattern = regexp.MustCompile(`^[a-z0-9.*-]{1,253}$`)
)

func parseShare(percent, flavors string) (Share, error) {
	match := percentage.FindStringSubmatch(strings.TrimSpace(percent))
	if match == nil {
		return Share{}, fmt.Errorf("the annotation %s is %.20q; write a percentage such as 25%% or 12.5%%", keys.QuotaShare, percent)
	}
	number, _ := strconv.ParseFloat(strings.Replace(match[1], ",", ".", 1), 64) // The pattern has checked it.
	share := Share{hundredths: int64(math.Round(number * 100))}
	if share.hundredths > whole {
		return Share{}, fmt.Errorf("the annotation %s is %s, more than the whole cluster; write at most 100%%", keys.QuotaShare, match[0])
	}
	share.flavors = strings.FieldsFunc(strings.ToLower(flavors), func(r rune) bool { return strings.ContainsRune(`,[]"'`, r) || unicode.IsSpace(r) })
	if i := slices.IndexFunc(share.flavors, func(pattern string) bool { return !flavorPattern.MatchString(pattern) }); i >= 0 {
		return Share{}, fmt.Errorf("the annotation %s has %.40q; list flavors by name, such as mi300x-*, cpu-64c-256gi", keys.QuotaFlavors, share.flavors[i])
	}
	if slices.ContainsFunc(share.flavors, func(pattern string) bool { return isDRAName(pattern) != isDRAName(share.flavors[0]) }) {
		return Share{}, fmt.Errorf("the annotation %s mixes DRA flavors with others, which Kueue cannot place together; give each sort a queue", keys.QuotaFlavors)
	}
	return share, nil
}

// team is a queue that asks for a share.
type team struct {
	stored *kueue.ClusterQueue
	// share is nil until one could be applied. An edit that cannot be leaves the last one in force.
	share   *Share
	problem string
}

// settleShares grants the oldest queues first, and none that would take a flavor past 100%.
func settleShares(queues []*kueue.ClusterQueue, groups []*group) []*team {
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
			changed = t.settle(teams, groups) || changed
		}
	}
	return teams
}

func (t *team) settle(all []*team, groups []*group) (changed bool) {
	wanted, err := parseShare(t.stored.Annotations[keys.QuotaShare], t.stored.Annotations[keys.QuotaFlavors])
	if t.problem = ""; err == nil && t.share != nil && wanted.String() == t.share.String() {
		if !slices.ContainsFunc(groups, func(g *group) bool { return wanted.Covers(g.name) }) && len(wanted.flavors) > 0 {
			t.problem = fmt.Sprintf("the annotation %s matches no flavor; `kaiwo gpus` lists them", keys.QuotaFlavors)
		}
		return false
	}
	for _, g := range slices.SortedFunc(slices.Values(groups), bySize) {
		var taken int64
		for _, other := range all {
			if other != t && other.share != nil {
				taken += other.share.Of(g.name, whole)
			}
		}
		if asked := wanted.Of(g.name, whole); err == nil && asked > 0 && taken+asked > whole {
			err = fmt.Errorf("other queues have %s of %s, so %s would make more than 100%%; lower a share", percent(taken), g.name, percent(asked))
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

// ledger has the quota that is still to be handed out, so that the queues never sum to more than the cluster.
type ledger map[*group]map[corev1.ResourceName]*balance

type balance struct {
	total, left resource.Quantity
}

// take hands out a share of a flavor's quota, or with none all that is left.
func (l ledger) take(g *group, names []corev1.ResourceName, share *Share) []kueue.ResourceQuota {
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
		part := b.left.DeepCopy()
		if share != nil {
			if own := share.ofQuantity(g.name, name, b.total); own.Cmp(part) < 0 {
				part = own
			}
		}
		b.left.Sub(part)
		quotas[i] = kueue.ResourceQuota{Name: name, NominalQuota: part}
	}
	return quotas
}

func (s Share) ofQuantity(flavor string, name corev1.ResourceName, total resource.Quantity) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(s.Of(flavor, total.MilliValue()), resource.DecimalSI)
	}
	return *resource.NewQuantity(s.Of(flavor, total.Value()), cmp.Or(total.Format, resource.DecimalSI))
}
