package inventory_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// fullCluster has two nodes, whose halves are held by the runs a and b on node one, and c and d on node two.
func fullCluster(t *testing.T, pending ...kueuetest.Builder) inventory.Objects {
	t.Helper()
	objects := offline.Objects(fleet.MI300X("one"), fleet.MI300X("two"))
	objects.Workloads = kueuetest.BuildAll(pending...)
	for run, node := range map[string]string{"a": "one", "b": "one", "c": "two", "d": "two"} {
		objects.Workloads = append(objects.Workloads, kueuetest.Workload(run, 1, 4).Run(run).Admitted("kaiwo", bigFlavor, node).Build())
		pod := decode[corev1.Pod](t, "spec: {containers: [{resources: {limits: {amd.com/gpu: 4}}}]}")
		pod.Namespace, pod.Name, pod.Spec.NodeName = "team", run, node
		pod.Labels, pod.Annotations = map[string]string{keys.RunID: run}, map[string]string{kueue.WorkloadAnnotation: run}
		objects.Pods = append(objects.Pods, pod)
	}
	return objects
}

func turnedAway(name string, gpus int32) kueuetest.Builder {
	return kueuetest.Workload(name, 1, gpus).TurnedAway(kueuetest.NoRoom)
}

func TestVictimsAreTheFewestThatHelp(t *testing.T) {
	half, whole := turnedAway("half", 4), turnedAway("whole", 8)
	type work = []kueuetest.Builder
	strict := func(o *inventory.Objects) { o.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO }
	for name, c := range map[string]struct {
		pending                  work
		change                   func(*inventory.Objects)
		expendable, ending, want string
	}{
		"one is enough":                    {pending: work{half}, expendable: "a b c d", want: "a"},
		"two on one node":                  {pending: work{whole}, expendable: "a c d", want: "c d"},
		"two on two nodes are no help":     {pending: work{whole}, expendable: "a c"},
		"one is on its way":                {pending: work{whole}, expendable: "b c", ending: "a", want: "b"},
		"enough are on their way":          {pending: work{half}, expendable: "b c", ending: "a"},
		"one each for two waiters":         {pending: work{half, turnedAway("next", 4)}, expendable: "b c", ending: "a", want: "b"},
		"not for its own next pod":         {pending: work{half.Run("a")}, expendable: "a"},
		"but another for that":             {pending: work{half.Run("a")}, expendable: "a b", want: "b"},
		"not behind a strict queue's head": {pending: work{half, whole.Priority(1)}, change: strict, expendable: "a"},
		"but for that head":                {pending: work{half, whole.Priority(1)}, change: strict, expendable: "a b c", want: "a b"},
		"the pod's selector binds":         {pending: work{half.Selecting(corev1.LabelHostname, "two")}, expendable: "a c", want: "c"},
		"it waits for something else":      {pending: work{half.Request("example.com/fpga", "1")}, expendable: "a"},
		"it could never have the memory":   {pending: work{half.Request("memory", "9Ti")}, expendable: "a"},
		"it wants no GPUs":                 {pending: work{turnedAway("cpu", 0).Request("cpu", "1")}, expendable: "a"},
		"Kueue has not tried it":           {pending: work{kueuetest.Workload("new", 1, 4)}, expendable: "a"},
		"Kueue is preempting for it": {
			pending: work{half.TurnedAway(kueuetest.NoRoom + ". Pending the preemption of 1 workload(s)")}, expendable: "a",
		},
		"work that Kueue has not tried would get the GPUs": {
			pending: work{half, kueuetest.Workload("new", 1, 4).Priority(1)}, expendable: "a",
		},
		"a borrower in the cohort would get the GPUs": {
			pending: work{half, turnedAway("owed", 4).In("team", "owner")}, expendable: "a",
			change: func(o *inventory.Objects) {
				// The default queue holds 16 GPUs on a quota of 12, so the owner of the other 4 is served first.
				gpus := o.Queues[0].Spec.ResourceGroups[0].Flavors[0].Resources
				gpus[slices.IndexFunc(gpus, func(q kueue.ResourceQuota) bool { return q.Name == fleet.GPU })].NominalQuota.Set(12)
				owner := queue("owner", "namespaceSelector: {}, cohortName: kaiwo,", bigFlavor, "4")
				o.Queues = append(o.Queues, decode[[]kueue.ClusterQueue](t, "["+owner+"]")...)
			},
		},
		"an unqueued pod holds the node's CPU": {
			pending: work{half.Request("cpu", "16")}, expendable: "a c", want: "c",
			change: func(o *inventory.Objects) {
				hog := "{metadata: {name: hog}, spec: {nodeName: one, containers: [{resources: {requests: {cpu: 120}}}]}}"
				o.Pods = append(o.Pods, decode[corev1.Pod](t, hog))
			},
		},
		"Kueue is evicting enough already": {
			pending: work{half}, expendable: "a",
			change: func(o *inventory.Objects) {
				d := &o.Workloads[slices.IndexFunc(o.Workloads, func(w kueue.Workload) bool { return w.Name == "d" })]
				d.Status.Conditions = append(d.Status.Conditions, metav1.Condition{
					Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue,
				})
			},
		},
		"the cohorts form a cycle": {
			pending: work{half}, expendable: "a",
			change: func(o *inventory.Objects) {
				o.Cohorts = decode[[]kueue.Cohort](t,
					"[{metadata: {name: kaiwo}, spec: {parentName: top}}, {metadata: {name: top}, spec: {parentName: kaiwo}}]")
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := fullCluster(t, c.pending...)
			if c.change != nil {
				c.change(&objects)
			}
			snapshot := inventory.NewSnapshot(settings.Default(), objects)
			got := snapshot.Victims("kaiwo", strings.Fields(c.expendable), strings.Fields(c.ending))
			if !slices.Equal(got, strings.Fields(c.want)) {
				t.Errorf("got %v, want [%s]", got, c.want)
			}
		})
	}
}

// Ending a lets the half start, but not the whole. So in a StrictFIFO queue a is a victim exactly if the half is the head.
func TestVictimsAreOnlyForTheHeadInKueuesOrder(t *testing.T) {
	half, whole := turnedAway("half", 4).In("team", "one").Created(1), turnedAway("whole", 8).In("team", "two").Created(2)
	evicted := func(reason string) kueuetest.Builder {
		return half.Condition(metav1.Condition{
			Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Unix(3, 0),
		})
	}
	for name, c := range map[string]struct {
		half kueuetest.Builder
		// consumed is the recent usage of the half's LocalQueue and of the whole's, under admission fair sharing.
		consumed [2]string
		isHead   bool
	}{
		"the older":                           {half: half, isHead: true},
		"preemption keeps its place":          {half: evicted(kueue.WorkloadEvictedByPreemption), isHead: true},
		"pods that never got ready do not":    {half: evicted(kueue.WorkloadEvictedByPodsReadyTimeout)},
		"nor does an admission check":         {half: evicted(kueue.WorkloadEvictedByAdmissionCheck)},
		"less usage goes before priority":     {half: half.Priority(-1), consumed: [2]string{"cpu: 1", "cpu: 2"}, isHead: true},
		"more usage goes behind":              {half: half.Priority(1), consumed: [2]string{"cpu: 2", "cpu: 1"}},
		"the order depends on Kueue's config": {half: half, consumed: [2]string{"cpu: 1, amd.com/gpu: 2", "cpu: 9, amd.com/gpu: 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			objects := fullCluster(t, c.half, whole)
			objects.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO
			objects.Queues[0].Spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
			for i, local := range []string{"one", "two"} {
				objects.LocalQueues = append(objects.LocalQueues, decode[kueue.LocalQueue](t, `{
					metadata: {namespace: team, name: `+local+`}, spec: {clusterQueue: kaiwo},
					status: {fairSharing: {admissionFairSharingStatus: {consumedResources: {`+c.consumed[i]+`}}}}}`))
			}
			current := inventory.NewSnapshot(settings.Default(), objects)
			if victims := current.Victims("kaiwo", []string{"a"}, nil); (len(victims) > 0) != c.isHead {
				t.Errorf("the victims are %v", victims)
			}
		})
	}
}
