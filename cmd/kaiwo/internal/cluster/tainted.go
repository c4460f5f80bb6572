package cluster

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// TaintedGuarantees has a sentence for each pool whose guarantees add up only with devices that are behind an admin's taint. Those count
// towards quota, since a team's work may tolerate the taint.
func (s *State) TaintedGuarantees() []string {
	var sentences []string
	for _, pool := range s.Snapshot().Stock() {
		if pool.Tainted == 0 {
			continue
		}
		var guaranteed int64
		var queues []string
		for _, queue := range s.Queues {
			_, hasGuarantee := queue.Annotations[keys.QuotaGPUs]
			if devices := quotaIn(queue.Spec.ResourceGroups, pool.Flavor, pool.Device.Resource); hasGuarantee && devices > 0 {
				guaranteed, queues = vram.Sum(guaranteed, devices), append(queues, queue.Name)
			}
		}
		if open := pool.Usable - pool.Tainted; guaranteed > open {
			sentences = append(sentences, fmt.Sprintf("The guarantees of %s come to %d %s in the flavor %s, but %d of its %d are on nodes "+
				"with a taint, such as %s. Work that does not tolerate it can have only %d. Remove the taint, have the teams' work "+
				"tolerate it, or leave those nodes out with the setting excludeNodes.", strings.Join(queues[:min(len(queues), 5)], " and "),
				guaranteed, pool.Device.Resource, pool.Flavor, pool.Tainted, pool.Usable, pool.Taint, open))
		}
	}
	return sentences
}

// quotaIn returns the nominal quota of one resource in one flavor.
func quotaIn(groups []kueue.ResourceGroup, flavor string, name corev1.ResourceName) int64 {
	for _, group := range groups {
		for _, entry := range group.Flavors {
			for _, quota := range entry.Resources {
				if string(entry.Name) == flavor && quota.Name == name {
					return vram.AmountOf(name, quota.NominalQuota)
				}
			}
		}
	}
	return 0
}
