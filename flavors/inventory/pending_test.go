package inventory_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func inDefaultQueue() inventory.Target {
	return inventory.Target{Namespace: "team", LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}}
}

func wholeGPUs(count int32) vram.Demand {
	return vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: count}, Replicas: 1, Gang: true}
}

// A Workload that Kueue would not admit, however many GPUs were free, must count nowhere: not against room, not as a reason to end a
// job, and not as demand for a policy.
func TestWorkThatKueueWouldNotAdmitCountsNowhere(t *testing.T) {
	waiter := kueuetest.Workload("waiter", 1, 8).TurnedAway(kueuetest.NoRoom)
	condition := func(typ string, status metav1.ConditionStatus, reason string) kueuetest.Builder {
		return waiter.Condition(metav1.Condition{Type: typ, Status: status, Reason: reason})
	}
	for name, c := range map[string]struct {
		waiter kueuetest.Builder
		counts bool
	}{
		"an ordinary one counts":         {waiter, true},
		"its namespace is not admitted":  {waiter: waiter.In("outsider", "kaiwo")},
		"its LocalQueue is stopped":      {waiter: waiter.In("team", "held")},
		"its LocalQueue leads nowhere":   {waiter: waiter.In("team", "dangling")},
		"it is deactivated":              {waiter: waiter.With(func(w *kueue.Workload) { w.Spec.Active = new(false) })},
		"it is being deleted":            {waiter: waiter.With(func(w *kueue.Workload) { w.DeletionTimestamp = new(metav1.Unix(1, 0)) })},
		"its StatefulSet is scaled to 0": {waiter: condition(kueue.WorkloadQuotaReserved, metav1.ConditionFalse, kueue.WorkloadOnHold)},
		"it lacks replacement pods":      {waiter: condition(kueue.WorkloadWaitingForReplacementPods, metav1.ConditionTrue, "PodsFailed")},
		"it is not requeued":             {waiter: condition(kueue.WorkloadRequeued, metav1.ConditionFalse, "PodsReadyTimeout")},
		"it backs off": {waiter: waiter.With(func(w *kueue.Workload) {
			w.Status.RequeueState = &kueue.RequeueState{RequeueAt: new(metav1.Unix(1<<33, 0))}
		})},
		"it has an admission gate": {waiter: waiter.With(func(w *kueue.Workload) {
			w.Annotations = map[string]string{"kueue.x-k8s.io/admission-gated-by": "example.com/approval"}
		})},
		"an admission check has failed": {waiter: waiter.With(func(w *kueue.Workload) {
			w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: "budget", State: kueue.CheckStateRejected}}
		})},
		"a LimitRange refuses it": {
			waiter: waiter.TurnedAway("resources didn't satisfy LimitRange constraints: spec.podSets[0]: Invalid value"),
		},
		"its request is over a limit": {waiter: waiter.TurnedAway("resources validation failed: spec.podSets[0]: Invalid value")},
		"Kueue charges it a resource that the queue lacks": {
			waiter: waiter.TurnedAway("couldn't assign flavors to pod set main: resource example.com/credits unavailable in ClusterQueue"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.MI300X("node"))
			objects.Queues[0].Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"member": "yes"}}
			objects.Namespaces = decode[[]corev1.Namespace](t,
				`[{metadata: {name: team, labels: {member: "yes"}}}, {metadata: {name: outsider}}]`)
			objects.LocalQueues = decode[[]kueue.LocalQueue](t, `[
				{metadata: {namespace: team, name: held}, spec: {clusterQueue: kaiwo, stopPolicy: Hold}},
				{metadata: {namespace: team, name: dangling}, spec: {clusterQueue: gone}}]`)

			objects.Workloads = kueuetest.BuildAll(c.waiter)
			idle := inventory.NewSnapshot(settings.Default(), objects)
			if takesRoom := idle.Solve(wholeGPUs(8), inDefaultQueue()).Shortage != nil; takesRoom != c.counts {
				t.Errorf("it takes room: %t", takesRoom)
			}
			if isDemand := len(idle.Outlook(nil, nil).Waiting) > 0; isDemand != c.counts {
				t.Errorf("it is demand for a policy: %t", isDemand)
			}

			objects.Workloads = kueuetest.BuildAll(c.waiter,
				kueuetest.Workload("old", 1, 8).Run("old").Admitted("kaiwo", bigFlavor, "node"))
			full := inventory.NewSnapshot(settings.Default(), objects)
			if victims := full.Victims("kaiwo", []string{"old"}, nil); slices.Contains(victims, "old") != c.counts {
				t.Errorf("the victims are %v", victims)
			}
		})
	}
}

func TestOnlyWorkThatStartsTakesRoom(t *testing.T) {
	const free, taken = "1 on " + bigFlavor, "1 on " + bigFlavor + "; QuotaInUse"
	gang := kueuetest.Workload("gang", 3, 8)
	finishing := func(done int32) kueuetest.Builder {
		return kueuetest.Workload("sweep", 2, 8).Admitted("kaiwo", bigFlavor).With(func(w *kueue.Workload) {
			w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: done}}
		})
	}
	for name, c := range map[string]struct {
		work   []kueuetest.Builder
		strict bool
		want   string
	}{
		"a gang that fits":          {work: []kueuetest.Builder{kueuetest.Workload("gang", 2, 8)}, want: taken},
		"a gang that can never fit": {work: []kueuetest.Builder{gang}, want: free},
		"pods that no node has the CPU for": {
			work: []kueuetest.Builder{kueuetest.Workload("wide", 2, 8).Request("cpu", "129")}, want: free,
		},
		"pods that select no node": {
			work: []kueuetest.Builder{kueuetest.Workload("lost", 2, 8).Selecting("disk", "ssd")}, want: free,
		},
		"the head of a StrictFIFO queue":     {work: []kueuetest.Builder{gang}, strict: true, want: free + "; Queued"},
		"a head of lower priority":           {work: []kueuetest.Builder{gang.Priority(-1)}, strict: true, want: free},
		"admitted pods that all run":         {work: []kueuetest.Builder{finishing(0)}, want: taken},
		"admitted pods of which one is done": {work: []kueuetest.Builder{finishing(1)}, want: free},
		"nodes that are booked before their pods exist": {
			work: []kueuetest.Builder{kueuetest.Workload("other", 2, 8).Admitted("another-queue", bigFlavor, "a", "b")},
			want: free + "; GPUsInUse",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.MI300X("a"), fleet.MI300X("b"))
			objects.Workloads = kueuetest.BuildAll(c.work...)
			if c.strict {
				objects.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO
			}
			if got := summary(inventory.NewSnapshot(settings.Default(), objects).Solve(wholeGPUs(1), inDefaultQueue())); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

// When a job ends, only the next in line may see room. If the others saw any change, each would rewrite its status.
func TestFreedGPUsGoToTheNextInLine(t *testing.T) {
	objects := offline.Objects(fleet.MI300X("node"))
	objects.Workloads = kueuetest.BuildAll(
		kueuetest.Workload("first", 1, 8).Run("first").Created(1),
		kueuetest.Workload("second", 1, 8).Run("second").Created(2),
		kueuetest.Workload("third", 1, 8).Run("third").Created(3))
	snapshot := inventory.NewSnapshot(settings.Default(), objects)
	for run, want := range map[string]string{"first": "", "second": "; QuotaInUse", "third": "; QuotaInUse"} {
		if got := summary(snapshot.Without(run).Solve(wholeGPUs(8), inDefaultQueue())); got != "8 on "+bigFlavor+want {
			t.Errorf("%s gets %s", run, got)
		}
	}
}
