// Package listing makes the report of `kaiwo list`.
package listing

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// Report has an item for each workload, by namespace and then the oldest first.
type Report struct {
	Items []item `json:"items"`

	now time.Time
	// withNamespaces is set if the table has a column for them.
	withNamespaces bool
	// above has the rows that are already printed, if this report continues a table.
	above []item
}

type item struct {
	uid types.UID

	Namespace string      `json:"namespace"`
	Kind      string      `json:"kind"`
	Name      string      `json:"name"`
	Created   metav1.Time `json:"created"`
	State     kaiwo.State `json:"state"`
	Reason    string      `json:"reason"`
	Message   string      `json:"message"`
	// GPUs are those of all replicas together.
	GPUs     int64  `json:"gpus"`
	Progress string `json:"progress,omitempty"`
	// Place is where it stands among all that waits in its ClusterQueue, from 1.
	Place    int     `json:"place,omitempty"`
	GPUHours float64 `json:"gpuHours"`
}

// New builds the report. places has those of the waiting workloads, by UID.
func New(workloads []work.Workload, places map[string]int, withNamespaces bool, now time.Time) Report {
	report := Report{Items: []item{}, now: now, withNamespaces: withNamespaces}
	for _, w := range workloads {
		seconds := float64(w.Status.GPUSeconds)
		if holding := w.Status.Holding; holding != nil {
			seconds += float64(holding.MilliGPUs) / 1000 * max(0, now.Sub(holding.Since.Time).Seconds())
		}
		report.Items = append(report.Items, item{
			uid: w.GetUID(), Namespace: w.GetNamespace(), Kind: w.Kind, Name: w.GetName(), Created: w.GetCreationTimestamp(),
			State: w.Status.Status, Reason: w.Ready().Reason, Message: w.Ready().Message, GPUs: w.Status.TotalGPUs,
			Progress: w.Status.Progress, Place: places[string(w.GetUID())], GPUHours: seconds / time.Hour.Seconds(),
		})
	}
	slices.SortFunc(report.Items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), a.Created.Compare(b.Created.Time), cmp.Compare(a.Name, b.Name))
	})
	return report
}

// Has says whether the report lists a workload.
func (r Report) Has(w work.Workload) bool {
	return slices.ContainsFunc(r.Items, func(i item) bool { return i.uid == w.GetUID() })
}

// Since returns the items that are new or stand otherwise than in an earlier report. One that has gone has the state DELETED.
func (r Report) Since(earlier Report) Report {
	before := make(map[types.UID]item, len(earlier.Items))
	for _, old := range earlier.Items {
		before[old.uid] = old
	}
	r.Items = slices.DeleteFunc(slices.Clone(r.Items), func(now item) bool {
		old, known := before[now.uid]
		delete(before, now.uid)
		return known && old.State == now.State && old.Reason == now.Reason && old.Progress == now.Progress && old.Place == now.Place
	})
	for _, old := range earlier.Items {
		if _, gone := before[old.uid]; gone {
			old.State, old.Reason, old.Message, old.Place = "DELETED", "", "", 0
			r.Items = append(r.Items, old)
		}
	}
	return r
}

// Below returns the report as further rows of a table that has been printed.
func (r Report) Below(printed Report) Report {
	r.above = printed.Items
	return r
}

func (r Report) String() string {
	columns := []table.Column{
		{Heading: "NAMESPACE"}, {Heading: "NAME"}, {Heading: "KIND"}, {Heading: "STATE"}, {Heading: "GPUS", Right: true},
		{Heading: "PROGRESS"}, {Heading: "PLACE", Right: true}, {Heading: "GPU-HOURS", Right: true},
		{Heading: "AGE", Right: true}, {Heading: "REASON"},
	}
	first := 1
	if r.withNamespaces {
		first = 0
	}
	if len(r.above) > 0 {
		return table.Continue(columns[first:], r.rows(r.above, first), r.rows(r.Items, first))
	}
	return table.FormatUnwrapped(columns[first:], r.rows(r.Items, first))
}

// rows returns the cells of some items, from the column numbered first.
func (r Report) rows(items []item, first int) [][]string {
	rows := make([][]string, len(items))
	for n, i := range items {
		rows[n] = []string{
			i.Namespace, i.Name, i.Kind, string(i.State), unlessZero(i.GPUs), i.Progress, unlessZero(int64(i.Place)),
			strconv.FormatFloat(i.GPUHours, 'f', 1, 64), duration.HumanDuration(r.now.Sub(i.Created.Time)), i.Reason,
		}[first:]
	}
	return rows
}

func unlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
