package flavors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// withShares annotates queues, making them as needed, and returns the settled cluster. Each request is "queue=share",
// "queue=share/flavors", or "queue=" to opt out.
func withShares(c Cluster, requests ...string) Cluster {
	c.Queues = slices.Clone(c.Queues)
	for _, request := range requests {
		name, share, _ := strings.Cut(request, "=")
		share, flavors, _ := strings.Cut(share, "/")
		i := slices.IndexFunc(c.Queues, func(queue kueue.ClusterQueue) bool { return queue.Name == name })
		if i < 0 {
			i, c.Queues = len(c.Queues), append(c.Queues, kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		c.Queues[i] = *c.Queues[i].DeepCopy()
		annotate(&c.Queues[i].ObjectMeta, keys.QuotaShare, share)
		annotate(&c.Queues[i].ObjectMeta, keys.QuotaFlavors, flavors)
	}
	return settled(c)
}

func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		// Each round of requests is settled before the next.
		rounds []string
		// want has each queue's GPUs on the small and the large flavor, and the start of any problem.
		want string
	}{
		"the default keeps the rest":  {[]string{"a=25% b=12,5%"}, "kaiwo 5 10; a 2 4; b 1 2"},
		"rounding favours it":         {[]string{"a=10%"}, "kaiwo 8 15; a 0 1"},
		"narrowed":                    {[]string{"a=100%/MI300X-* b=100%/mi300a-*"}, "kaiwo 0 0; a 16; b 8"},
		"narrowed later":              {[]string{"a=50%", "a=50%/mi300a-*"}, "kaiwo 4 16; a 4"},
		"narrowed to nothing":         {[]string{"a=50%/h100-*"}, "kaiwo 8 16; a !the annotation"},
		"above 100% alone":            {[]string{"a=150%"}, "kaiwo 8 16; a !the share is n"},
		"above 100% together":         {[]string{"a=75% b=50%"}, "kaiwo 2 4; a 6 12; b !the share is n"},
		"a greedy edit changes none":  {[]string{"a=25% b=50%", "a=75%"}, "kaiwo 2 4; a 2 4 !the share is n; b 4 8"},
		"until another makes room":    {[]string{"a=25% b=50%", "a=75%", "b=25%"}, "kaiwo 0 0; a 6 12; b 2 4"},
		"a typo keeps the last share": {[]string{"a=25%", "a=0.5"}, "kaiwo 6 12; a 2 4 !the share is n"},
		"opting out":                  {[]string{"a=25%", "a="}, "kaiwo 6 12; a 2 4"},
		"the default takes none":      {[]string{"kaiwo=25%"}, "kaiwo 8 16 !the default qu"},
	} {
		cluster := settled(clusterOf(fleet.MI300A("small"), fleet.MI300X("large-1"), fleet.MI300X("large-2")))
		for _, round := range c.rounds {
			cluster = withShares(cluster, strings.Fields(round)...)
		}
		var got []string
		for _, queue := range cluster.Queues {
			words := []string{queue.Name}
			for _, entry := range entries(&queue) {
				words = append(words, entry.Resources[0].NominalQuota.String())
			}
			if problem := problemOf(&queue); problem != "" {
				words = append(words, fmt.Sprintf("!%.14s", problem))
			}
			got = append(got, strings.Join(words, " "))
		}
		expect(t, name, strings.Join(got, "; "), c.want)
	}
}

func TestQueuesSumToTheClusterWhateverIsAsked(t *testing.T) {
	totals := func(c Cluster) map[string]string {
		sums := map[string]*resource.Quantity{}
		for _, queue := range c.Queues {
			for _, entry := range entries(&queue) {
				for _, quota := range entry.Resources {
					if quota.NominalQuota.Sign() != 0 {
						key := string(entry.Name) + " " + string(quota.Name)
						sums[key] = cmp.Or(sums[key], &resource.Quantity{})
						sums[key].Add(*resource.NewMilliQuantity(max(quota.NominalQuota.MilliValue(), 0), resource.DecimalSI))
					}
				}
			}
		}
		texts := map[string]string{}
		for key, sum := range sums {
			texts[key] = sum.String()
		}
		return texts
	}
	request := rapid.StringMatching(`[abc]=\d{1,3}(\.\d)?%(/(mi300x-\*|cpu-\*|\*-128c-\*))?`)
	late := []corev1.Node{*fleet.MI300XCPX("split").Node()}
	rapid.Check(t, func(t *rapid.T) {
		alone := settled(clusterOf(fleet.MI300A("a"), fleet.MI300X("b").GPUs(7), fleet.CPU("c").CPUs("3500m")))
		shared := alone
		for range 3 {
			shared = withShares(shared, rapid.SliceOfN(request, 1, 3).Draw(t, "requests")...)
		}
		alone.Nodes, shared.Nodes = slices.Concat(alone.Nodes, late), slices.Concat(shared.Nodes, late)
		shared = settled(shared)
		if want, got := totals(settled(alone)), totals(shared); !maps.Equal(want, got) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if next := newPlanner(settings.Default()).nextWrites(shared); !next.empty() {
			t.Fatalf("it has not settled: %+v", next.queues)
		}
	})
}
