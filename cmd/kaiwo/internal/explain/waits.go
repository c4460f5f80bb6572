package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// maxNamed is how many waiters or holders the text names. The JSON has them all.
const maxNamed = 3

// wait is one choice of GPUs that an object waits for, with who else waits for them and who has them.
type wait struct {
	// Workload is the Kueue Workload that waits. Standby is set if it is not that of the child itself.
	Workload     string              `json:"workload"`
	Standby      bool                `json:"standby"`
	ClusterQueue string              `json:"clusterQueue"`
	Resource     corev1.ResourceName `json:"resource"`
	Count        int32               `json:"count"`
	Flavors      []string            `json:"flavors"`
	// Place counts from 1, among the Length waiters of the queue that could use any of these GPUs.
	Place  int    `json:"place"`
	Length int    `json:"length"`
	Ahead  []work `json:"ahead"`
	// InOtherQueues counts the waiters for these GPUs in other ClusterQueues.
	InOtherQueues int      `json:"inOtherQueues"`
	HeldBy        []holder `json:"heldBy"`
}

// work names an object as its user knows it.
type work struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (w work) String() string {
	if w == (work{}) {
		return "work in other namespaces"
	}
	return w.Kind + " " + w.Namespace + "/" + w.Name
}

type holder struct {
	work

	// ClusterQueue is empty for what Kueue has not admitted.
	ClusterQueue string `json:"clusterQueue"`
	Devices      int64  `json:"devices"`
}

func (h holder) String() string {
	if h.work == (work{}) {
		return fmt.Sprintf("%s (%d)", h.work, h.Devices)
	}
	if h.ClusterQueue == "" {
		return fmt.Sprintf("%s (%d, in no queue)", h.work, h.Devices)
	}
	return fmt.Sprintf("%s (%d, in %s)", h.work, h.Devices, h.ClusterQueue)
}

func isStandby(workload kueue.Workload) bool {
	return workload.Labels[keys.Standby] != "" && metav1.GetControllerOf(&workload) == nil
}

// waitsOf lists what an object's own Workloads wait for. Of a Deployment's pods, the oldest that waits speaks for the rest.
func waitsOf(snapshot *inventory.Snapshot, own, all []kueue.Workload) []wait {
	names := make(map[types.NamespacedName]work, len(all))
	for i := range all {
		kind, name := inventory.SubmittedAs(&all[i])
		names[types.NamespacedName{Namespace: all[i].Namespace, Name: all[i].Name}] = work{kind, all[i].Namespace, name}
	}
	own = slices.Clone(own)
	slices.SortFunc(own, func(a, b kueue.Workload) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	var first, standbys []wait
	for _, workload := range own {
		if workload.Status.Admission != nil || len(first) > 0 && !isStandby(workload) {
			continue
		}
		switch contest := snapshot.ContestOf(workload.Namespace, workload.Name); {
		case contest == nil:
		case isStandby(workload):
			standbys = append(standbys, waitOf(workload, contest, names))
		default:
			first = append(first, waitOf(workload, contest, names))
		}
	}
	return append(first, standbys...)
}

func waitOf(workload kueue.Workload, contest *inventory.Contest, names map[types.NamespacedName]work) wait {
	w := wait{
		Workload: workload.Name, Standby: isStandby(workload), ClusterQueue: contest.ClusterQueue,
		Resource: contest.Resource, Count: contest.Count, Flavors: append([]string{}, contest.Flavors...),
		Place: len(contest.Ahead) + 1, Length: len(contest.Ahead) + 1 + contest.Behind, InOtherQueues: contest.Elsewhere,
		Ahead: []work{}, HeldBy: []holder{},
	}
	for _, other := range contest.Ahead {
		w.Ahead = append(w.Ahead, names[other])
	}
	for _, h := range contest.Holders {
		named := work{h.Kind, h.Namespace, h.Name}
		if h.ClusterQueue != "" {
			named = names[h.NamespacedName]
		}
		w.HeldBy = append(w.HeldBy, holder{named, h.ClusterQueue, h.Devices})
	}
	return w
}

// bestPlace says in a sentence how near the front an object is, for the GPUs where it is nearest.
func bestPlace(waits []wait) string {
	best := slices.MinFunc(waits, func(a, b wait) int { return cmp.Compare(a.Place, b.Place) })
	if best.Place == 1 {
		return "It is first in line for " + best.gpus() + "."
	}
	return fmt.Sprintf("It is number %d in line for %s.", best.Place, best.gpus())
}

func (w wait) gpus() string {
	return fmt.Sprintf("%d × %s on %s", w.Count, w.Resource, cmp.Or(strings.Join(w.Flavors, " or "), "no flavor of its queue"))
}

// write gives the wait as named lines of text.
func (w wait) write(line func(name, value string)) {
	if w.Standby {
		line("Or for", w.gpus()+", through a standby")
	} else {
		line("Waits for", w.gpus())
	}
	place := fmt.Sprintf("%d of %d waiting for these GPUs in %s", w.Place, w.Length, w.ClusterQueue)
	if len(w.Ahead) > 0 {
		place += ", behind " + some(w.Ahead)
	}
	if w.InOtherQueues > 0 {
		place += fmt.Sprintf("; %d more in other queues", w.InOtherQueues)
	}
	line("  Place", place)
	line("  Held by", cmp.Or(some(w.HeldBy), "nothing that you can see"))
}

// some names the first few of a list, and counts the rest.
func some[T fmt.Stringer](all []T) string {
	var names []string
	for _, one := range all[:min(len(all), maxNamed)] {
		names = append(names, one.String())
	}
	if len(all) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(all)-maxNamed)
	}
	return strings.Join(names, ", ")
}
