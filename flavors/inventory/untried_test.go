package inventory_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

func TestAWorkloadThatKueueSkipsHasTheAnswerOfAnAlikeOne(t *testing.T) {
	first := kueuetest.Workload("first", 2, 8).TurnedAway(kueuetest.NoRoom)
	second := kueuetest.Workload("second", 2, 8).Created(1)
	for name, c := range map[string]struct {
		first, second   kueuetest.Builder
		strict, skipped bool
	}{
		"alike":                 {first: first, second: second, skipped: true},
		"of another priority":   {first: first, second: second.Priority(1)},
		"with other requests":   {first: first, second: second.Request("cpu", "1")},
		"for other nodes":       {first: first, second: second.Selecting("a", "b")},
		"in a StrictFIFO queue": {first: first, second: second, strict: true},
		"the first is untried":  {first: kueuetest.Workload("first", 2, 8), second: second},
		"the first now fits": {
			first: kueuetest.Workload("first", 1, 8).TurnedAway(kueuetest.NoRoom), second: kueuetest.Workload("second", 1, 8).Created(1),
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.MI300X("node"))
			objects.Workloads = kueuetest.BuildAll(c.first, c.second)
			if c.strict {
				objects.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO
			}
			attempt := inventory.NewSnapshot(settings.Default(), objects).LastAttempt(&objects.Workloads[1])
			if skipped := attempt == inventory.NoRoom; skipped != c.skipped {
				t.Errorf("got the attempt %v, and want skipped to be %t", attempt, c.skipped)
			}
		})
	}
}

func TestKueueIsNotMadeToStartALongLineOverForAnAnswer(t *testing.T) {
	for turnedAway, overlooked := range map[int]int{200: 1, 201: 0} {
		line := []kueuetest.Builder{kueuetest.Workload("untried", 3, 8)}
		for i := range turnedAway {
			line = append(line, kueuetest.Workload(fmt.Sprint("tried-", i), 2, 8).TurnedAway(kueuetest.NoRoom))
		}
		objects := offline.Objects(fleet.MI300X("node"))
		objects.Workloads = kueuetest.BuildAll(line...)
		NewWithT(t).Expect(inventory.NewSnapshot(settings.Default(), objects).Overlooked()).To(HaveLen(overlooked))
	}
}
