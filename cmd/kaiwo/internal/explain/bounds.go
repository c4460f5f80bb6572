package explain

import (
	"fmt"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

// Each workload gets a row for every flavor, and one with a selector of its own is matched against every node. So the cost of a report
// is a product, which two small files could make huge.
const (
	maxWorkloadsTimesFlavors = 250_000
	maxWorkloadsTimesNodes   = 10_000_000
)

// checkSize refuses more workloads than one report can explain on this cluster.
func checkSize(state *cluster.State, subjects []Subject) error {
	count := 0
	for _, s := range subjects {
		if _, expandable := webhooks.Templates(s.object); expandable || s.workload != nil {
			count++
		}
	}
	most := max(1, min(maxWorkloadsTimesFlavors/max(len(state.Flavors), 1), maxWorkloadsTimesNodes/max(len(state.Nodes), 1)))
	if count > most {
		return fmt.Errorf("there are %d workloads, and on %d nodes in %d flavors one call explains at most %d; split the files",
			count, len(state.Nodes), len(state.Flavors), most)
	}
	return nil
}
