// Package differential checks Kaiwo's model of Kueue against the real Kueue, on generated clusters.
//
// All cases live side by side in one API server and go through the same steps together. In each step Kaiwo first says what will start,
// from the objects as they are, and then Kueue is let loose on them.
package differential

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the generated cases")
	first = flag.Int("first", 0, "the number of the first case")
	cases = flag.Int("cases", 200, "how many cases to generate; their numbers must stay below 1,000")
)

const (
	rounds = 3
	// cyclesToSettle is enough for Kueue to try each of a line's Workloads in each flavor.
	cyclesToSettle = 20
	// attemptsBeforeEndingLoops is how often that many cycles pass before a queue counts as held up for good.
	attemptsBeforeEndingLoops = 7
)

// comparison runs the steps, and counts what they covered.
type comparison struct {
	*cluster

	t         *testing.T
	scenarios []*scenario
	counts    map[string]int
}

func TestKaiwoPredictsWhatKueueAdmits(t *testing.T) {
	c := comparison{cluster: startCluster(t), t: t, counts: map[string]int{}}
	var hardware, queueing, workloads []client.Object
	for i := range *cases {
		s := generate(*seed, *first+i)
		c.scenarios, hardware, queueing = append(c.scenarios, s), append(hardware, s.hardware...), append(queueing, s.queueing...)
		for _, w := range s.workloads {
			workloads = append(workloads, &w)
		}
	}
	c.create(hardware...)
	c.create(queueing...)
	c.create(workloads...)
	c.Eventually(c.unseen).Should(BeEmpty())

	for round := range rounds {
		c.openQueues(round)
		if round < rounds-1 {
			c.prepareNextRound(round)
		}
	}
	c.submitSolvedWork()
	c.endVictims()

	t.Logf("%d cases of seed %d: %v", *cases, *seed, c.counts)
	for _, outcome := range []string{"admitted", "left waiting", "solved with room", "solved without room", "started by victims"} {
		if c.counts[outcome] < *cases/10 {
			t.Errorf("only %d were %s, so the generator has stopped testing that", c.counts[outcome], outcome)
		}
	}
}

// unseen lists the active Workloads that Kueue has not yet marked as waiting for their queue.
func (c comparison) unseen() []string {
	var names []string
	for _, w := range c.workloads() {
		if *w.Spec.Active && meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved) == nil {
			names = append(names, w.Name)
		}
	}
	return names
}

// openQueues lets Kueue admit from a round's queues, and compares that with the line that Kaiwo predicted.
func (c comparison) openQueues(round int) {
	gates := []kueue.ResourceFlavor{*newFlavor(gateName(round, true), "none", true), *newFlavor(gateName(round, false), "none", false)}
	opening := sets.New[string]()
	for _, s := range c.scenarios {
		opening.Insert(s.queuesByRound[round]...)
	}
	objects := c.objects(gates...)
	snapshot, starts := inventory.NewSnapshot(settings.Default(), objects), map[string]bool{}
	for _, w := range objects.Workloads {
		if opening.Has(string(w.Spec.QueueName)) {
			starts[w.Name] = false
		}
	}
	for queue := range opening {
		for _, pending := range snapshot.Line(queue) {
			starts[pending.Name] = pending.Starts
		}
	}

	c.create(&gates[0], &gates[1])
	c.compare(objects, starts, "admitted", "left waiting")
}

// compare waits until Kueue has settled, and checks what was predicted from some objects: whether each named Workload starts.
func (c comparison) compare(before inventory.Objects, starts map[string]bool, whenAdmitted, whenNot string) {
	var after inventory.Objects
	// Kueue may try a Workload again while it goes through a line, which takes more cycles, and the more the busier the machine is.
	for attempt := range 15 {
		c.awaitCycles(cyclesToSettle)
		after.Workloads = c.workloads()
		late := sets.New[kueue.LocalQueueName]()
		for _, w := range after.Workloads {
			if starts[w.Name] && w.Status.Admission == nil {
				late.Insert(w.Spec.QueueName)
			}
		}
		if late.Len() == 0 {
			break
		}
		if attempt == attemptsBeforeEndingLoops {
			c.endLoops(before.Queues, late, starts)
		}
	}
	for _, w := range after.Workloads {
		switch predicted, compared := starts[w.Name]; {
		case !compared:
		case predicted != (w.Status.Admission != nil):
			c.t.Errorf("Kaiwo said that %s starts: %t. Its case was:\n%s\nKueue left the Workloads as:\n%s",
				w.Name, predicted, c.describe(w.Name, before), c.describe(w.Name, after))
		case predicted:
			c.counts[whenAdmitted]++
		default:
			c.counts[whenNot]++
		}
	}
}

// endLoops deletes, from the BestEffortFIFO queues in which work is late, the Workloads with several pod sets that are not to start.
//
// If Kueue tries such a Workload again after an admission, its pod sets can get out of step in their flavors. Kueue then goes round them
// for ever, and tries nothing behind it. No model can say when a retry comes, but what is behind must start once the way is clear.
func (c comparison) endLoops(queues []kueue.ClusterQueue, late sets.Set[kueue.LocalQueueName], starts map[string]bool) {
	for _, queue := range queues {
		if queue.Spec.QueueingStrategy == kueue.StrictFIFO {
			late.Delete(kueue.LocalQueueName(queue.Name))
		}
	}
	for _, w := range c.workloads() {
		if late.Has(w.Spec.QueueName) && len(w.Spec.PodSets) > 1 && w.Status.Admission == nil && !starts[w.Name] {
			c.t.Logf("deleting %s, which may be holding up its queue", w.Name)
			c.must(c.api.Delete(c.ctx, &w))
		}
	}
}

// prepareNextRound removes what a round has left waiting, whose retries would race with the next. It also reports a pod of some admitted
// Workloads as finished, which gives back quota.
func (c comparison) prepareNextRound(round int) {
	var changed []kueue.Workload
	for _, w := range c.workloads() {
		s := c.scenarioOf(w.Name)
		if s == nil || !slices.Contains(s.queuesByRound[round], string(w.Spec.QueueName)) {
			continue
		}
		if w.Status.Admission == nil || w.Spec.PodSets[0].Count > 1 && s.chance(30) {
			changed = append(changed, w)
		}
	}
	each(c.cluster, changed, func(w kueue.Workload) error {
		if w.Status.Admission == nil {
			return c.api.Delete(c.ctx, &w)
		}
		before := w.DeepCopy()
		w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: w.Spec.PodSets[0].Name, Count: 1}}
		return c.api.Status().Patch(c.ctx, &w, client.MergeFrom(before))
	})
	// Kueue sees Workloads' events in order, so one more admission shows that it has seen these.
	c.awaitCycles(1)
}

// submitSolvedWork solves a new request in each case's last queue, as the webhook would, and submits it. It must start exactly if the
// solver saw room.
func (c comparison) submitSolvedWork() {
	objects := c.objects()
	snapshot, starts := inventory.NewSnapshot(settings.Default(), objects), map[string]bool{}
	var submitted []client.Object
	for _, s := range c.scenarios {
		queue := s.queuesByRound[rounds-1][0]
		request := vram.Request{Kind: kaiwo.Whole, Count: pick[int32](s, 1, 1, 2, 4)}
		w := kueuetest.Workload(queue+"-solved", pick[int32](s, 1, 1, 2), 0).In(namespaces[0], queue).Build()
		template := &w.Spec.PodSets[0].Template
		result := snapshot.Solve(expand.Demand(&template.Spec, request, w.Spec.PodSets[0].Count, true),
			inventory.Target{Namespace: w.Namespace, LocalQueue: queue, ClusterQueue: queue, Pod: &template.Spec})
		hasRoom := result.Refusal == nil && result.Shortage == nil
		// Without a topology Kueue also admits pods that no node holds, and the solver rightly calls that no room.
		if !hasRoom && !s.hasTopology {
			continue
		}
		c.must(expand.Apply(template, expand.NewRecord(template, request, *result.Choice)))
		submitted, starts[w.Name] = append(submitted, &w), hasRoom
	}
	c.create(submitted...)
	c.compare(objects, starts, "solved with room", "solved without room")
}

// endVictims treats all that runs in each case's last queue as past its duration, and ends what Kaiwo picks. Something must then start.
func (c comparison) endVictims() {
	objects := c.objects()
	snapshot := inventory.NewSnapshot(settings.Default(), objects)
	running, waiting := map[string]map[string]kueue.Workload{}, sets.New[string]()
	for _, w := range objects.Workloads {
		queue := string(w.Spec.QueueName)
		if running[queue] == nil {
			running[queue] = map[string]kueue.Workload{}
		}
		if w.Status.Admission == nil {
			waiting.Insert(w.Name)
		} else {
			running[queue][w.Name] = w
		}
	}
	var victims []kueue.Workload
	promised := sets.New[string]()
	for _, s := range c.scenarios {
		queue := s.queuesByRound[rounds-1][0]
		// The generator gives each Workload its own name as its run ID.
		for _, run := range snapshot.Victims(queue, slices.Sorted(maps.Keys(running[queue])), nil) {
			victims = append(victims, running[queue][run])
			promised.Insert(queue)
		}
	}
	c.counts["started by victims"] = promised.Len()
	each(c.cluster, victims, func(w kueue.Workload) error { return c.api.Delete(c.ctx, &w) })
	c.Eventually(func() []string {
		for _, w := range c.workloads() {
			if waiting.Has(w.Name) && w.Status.Admission != nil {
				promised.Delete(string(w.Spec.QueueName))
			}
		}
		return sets.List(promised)
	}).Should(BeEmpty(), "in these queues work was ended, and nothing started")
}

// scenarioOf returns the case that an object belongs to by its name, or nil.
func (c comparison) scenarioOf(name string) *scenario {
	if i := slices.IndexFunc(c.scenarios, func(s *scenario) bool { return strings.HasPrefix(name, s.name+"-") }); i >= 0 {
		return c.scenarios[i]
	}
	return nil
}

// describe prints the objects of the case that a name belongs to, for a failure's message.
func (c comparison) describe(name string, objects inventory.Objects) string {
	s := c.scenarioOf(name)
	var text strings.Builder
	add := func(name string, fields ...any) {
		if strings.Contains(name, s.name+"-") {
			encoded, err := json.Marshal(fields)
			c.must(err)
			text.WriteString(name + " " + string(encoded) + "\n")
		}
	}
	for _, node := range objects.Nodes {
		add(node.Name, node.Labels[keys.TopologyRack], node.Spec, node.Status.Allocatable)
	}
	for _, pod := range objects.Pods {
		add(pod.Name, pod.Spec.Containers)
	}
	for _, cohort := range objects.Cohorts {
		add(cohort.Name, cohort.Spec)
	}
	for _, queue := range objects.Queues {
		add(queue.Name, queue.Spec)
	}
	for _, queue := range objects.LocalQueues {
		add(queue.Name, queue.Namespace, queue.Spec)
	}
	for _, w := range objects.Workloads {
		add(w.Name, w.Namespace, w.UID, w.CreationTimestamp, w.Spec, w.Status)
	}
	return text.String()
}
