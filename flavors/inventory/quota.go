package inventory

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// account is a ClusterQueue or a cohort in Kueue's tree of quota.
type account struct {
	parent   *account
	children []*account
	terms    map[flavorResource]terms
	used     map[flavorResource]int64
	balances map[balanceKey]balance
	// share is what a queue gets of a flavor's total. It is nil unless the quota follows the nodes.
	share func(flavor string, total int64) int64
}

type terms struct {
	// full is what nominal would be with every member node in service.
	nominal, full int64
	// borrowing and lending are vram.Unlimited where no limit is set.
	borrowing, lending int64
}

// horizon is whether we ask what can be granted now, could ever be, or could be now if the nodes had another total.
type horizon int

const (
	now horizon = iota
	ever
	supposing
)

type balanceKey struct {
	flavorResource
	horizon
	total int64
}

type balance struct {
	// pooled is the account's own quota plus what its children lend; kept is the part that it lends to nobody.
	pooled, kept, used int64
}

func newAccount() *account {
	return &account{terms: map[flavorResource]terms{}, used: map[flavorResource]int64{}, balances: map[balanceKey]balance{}}
}

func (a *account) setTerms(groups []kueue.ResourceGroup, byName map[string]*flavor) {
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				t := terms{
					nominal:   vram.AmountOf(quota.Name, quota.NominalQuota),
					borrowing: limitOf(quota.Name, quota.BorrowingLimit),
					lending:   limitOf(quota.Name, quota.LendingLimit),
				}
				key := flavorResource{string(flavor.Name), quota.Name}
				if t.full = t.nominal; a.share != nil {
					t.full = max(t.nominal, a.share(key.flavor, byName[key.flavor].total(key.resource)))
				}
				a.terms[key] = t
			}
		}
	}
}

func limitOf(name corev1.ResourceName, limit *resource.Quantity) int64 {
	if limit == nil {
		return vram.Unlimited
	}
	return vram.AmountOf(name, *limit)
}

// join puts the account under a parent, unless that would close a cycle, which Kueue refuses too.
func (a *account) join(parent *account) {
	for above := parent; above != nil; above = above.parent {
		if above == a {
			return
		}
	}
	a.parent, parent.children = parent, append(parent.children, a)
}

func (a *account) termsFor(key flavorResource) terms {
	if t, found := a.terms[key]; found {
		return t
	}
	return terms{borrowing: vram.Unlimited, lending: vram.Unlimited}
}

func (a *account) balance(key balanceKey) balance {
	if b, known := a.balances[key]; known {
		return b
	}
	t := a.termsFor(key.flavorResource)
	b := balance{pooled: t.full}
	if key.horizon != ever {
		b = balance{pooled: t.nominal, used: a.used[key.flavorResource]}
	}
	if key.horizon == supposing && a.share != nil {
		b.pooled = a.share(key.flavor, key.total)
	}
	for _, child := range a.children {
		below := child.balance(key)
		b.pooled = vram.Sum(b.pooled, below.pooled-below.kept)
		b.used = vram.Sum(b.used, max(0, below.used-below.kept))
	}
	b.kept = max(0, b.pooled-t.lending)
	a.balances[key] = b
	return b
}

// available is what the account can grant, from its own quota and by borrowing. It is negative if overdrawn.
func (a *account) available(key balanceKey) int64 {
	b := a.balance(key)
	if a.parent == nil {
		return b.pooled - b.used
	}
	lent, drawn := b.pooled-b.kept, max(0, b.used-b.kept)
	fromParent := min(a.parent.available(key), vram.Sum(lent, a.termsFor(key.flavorResource).borrowing)-drawn)
	return vram.Sum(max(0, b.kept-b.used), fromParent)
}

func (a *account) quota(key flavorResource) vram.Quota {
	return vram.Quota{Limit: a.available(balanceKey{key, ever, 0}), Free: max(0, a.available(balanceKey{key, now, 0}))}
}
