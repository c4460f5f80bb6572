package flavors

import (
	"fmt"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// DroppedQuota tells which of the quota that an admin wrote in a team's queue is gone after a write of Kaiwo's. It names each flavor in
// which the queue is left with none, and returns "" if there is no such flavor.
func DroppedQuota(before, after *kueue.ClusterQueue) string {
	if quota.InForce(after) == nil {
		return ""
	}
	kept, first := indexQueue(after, nil), quota.InForce(before) == nil
	var dropped []string
	for _, entry := range entries(before) {
		// Later on, a flavor that stays listed without quota has only lost its nodes.
		if name := string(entry.Name); kept.withQuota.Has(name) || !first && kept.listed.Has(name) {
			continue
		}
		var amounts []string
		for _, given := range entry.Resources {
			if !given.NominalQuota.IsZero() {
				amounts = append(amounts, fmt.Sprintf("%s %s", &given.NominalQuota, given.Name))
			}
		}
		if len(amounts) > 0 {
			dropped = append(dropped, fmt.Sprintf("%s (%s)", entry.Name, strings.Join(amounts, ", ")))
		}
	}
	if len(dropped) == 0 {
		return ""
	}
	text := "its annotations replace the quota in " + strings.Join(dropped, " and ")
	if !slices.ContainsFunc(kept.withQuota.UnsortedList(), func(name string) bool { return strings.HasPrefix(name, "cpu-") }) {
		text += ". It then has no quota on CPU nodes: work without GPUs borrows some, or runs on its GPU nodes"
	}
	return text
}
