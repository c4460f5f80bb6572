package flavors

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Share is the part of the cluster's quota that a team's ClusterQueue gets, of all flavors or of some.
type Share = quota.Share

// ShareOf returns the share that is in force for a queue. It returns false if the queue asks for no share, or none has
// been applied yet.
func ShareOf(queue *kueue.ClusterQueue) (Share, bool) {
	if terms := quota.InForce(queue); terms != nil && terms.GPUs == nil {
		return terms.Share, true
	}
	return Share{}, false
}

// teamQueue returns a team's ClusterQueue as it should be.
func teamQueue(grant *quota.Grant, division quota.Division, covered coverage) *kueue.ClusterQueue {
	problem := grant.Problem
	if short := division.Short[grant.Queue.Name]; short != "" {
		problem = strings.TrimSuffix(guaranteeShort+short+". Also, "+problem, ". Also, ")
	}
	queue := withTerms(grant.Queue, grant.Terms, problem)
	queue.Spec.ResourceGroups = covered.resourceGroups(division.Teams[queue.Name], grant.Terms.GPUs != nil)
	if before := quota.InForce(grant.Queue); before == nil || before.Borrow == nil {
		keepBorrowingLimits(grant.Queue, queue)
	}
	for _, entry := range entries(queue) {
		for i := range entry.Resources {
			setLimits(&entry.Resources[i], *grant.Terms)
		}
	}
	return queue
}

// guaranteeShort starts the problem of a queue whose guarantee the cluster cannot meet.
const guaranteeShort = "the guarantee is not met: "

// withTerms returns a copy of a queue, annotated with the terms that are in force, if any, and with any problem.
func withTerms(stored *kueue.ClusterQueue, terms *quota.Terms, problem string) *kueue.ClusterQueue {
	queue, applied := stored.DeepCopy(), ""
	if terms != nil {
		applied = terms.String()
	}
	annotate(&queue.ObjectMeta, keys.QuotaApplied, applied)
	annotate(&queue.ObjectMeta, keys.Problem, problem)
	return queue
}

// keepBorrowingLimits copies the borrowing limits that an admin set to the regenerated queue. It does not copy a
// lendingLimit, because Kueue would refuse a quota that falls below it.
func keepBorrowingLimits(from, to *kueue.ClusterQueue) {
	limits := map[string]*resource.Quantity{}
	for _, entry := range entries(from) {
		for _, given := range entry.Resources {
			limits[string(entry.Name)+" "+string(given.Name)] = given.BorrowingLimit
		}
	}
	for _, entry := range entries(to) {
		for i, given := range entry.Resources {
			entry.Resources[i].BorrowingLimit = limits[string(entry.Name)+" "+string(given.Name)]
		}
	}
}

// setLimits gives a quota the limits on borrowing and lending that some terms set.
func setLimits(given *kueue.ResourceQuota, terms quota.Terms) {
	borrowing, lending := terms.Limits(vram.AmountOf(given.Name, given.NominalQuota))
	if borrowing != nil {
		given.BorrowingLimit = new(quantityOf(given.Name, *borrowing))
	}
	if lending != nil {
		given.LendingLimit = new(quantityOf(given.Name, *lending))
	}
}

func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	return vram.Amounts{name: amount}.Quantities()[name]
}
