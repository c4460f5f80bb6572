package cleanup

import (
	"context"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// DropStandbys deletes the standbys that no child has adopted, unless an operator is there to look after them.
//
// It heeds no other obstacle. Such a standby has no pods and never ends, so the work that Clear waits for may be waiting for its GPUs.
func (l *Leftovers) DropStandbys(ctx context.Context, api client.Client, now time.Time, dryRun bool, out io.Writer) error {
	if len(l.liveOperators(now)) > 0 {
		return nil
	}
	var changes []change
	for i := range l.workloads.Items {
		if workload := &l.workloads.Items[i]; isUnadoptedStandby(workload) {
			changes = append(changes, deletion(workload))
		}
	}
	return applyAll(ctx, api, changes, dryRun, out)
}

// isUnadoptedStandby says whether a Workload is a standby without a job. Kueue makes a child the controller of the one that it adopts.
func isUnadoptedStandby(workload *kueue.Workload) bool {
	return workload.Labels[keys.Standby] != "" && metav1.GetControllerOf(workload) == nil
}
