package flavors

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

var hardware = []func(string) fleet.Builder{
	fleet.CPU, fleet.MI300X, fleet.MI300XCPX, fleet.MI250X, fleet.MI300XMixed, fleet.MI300XCPXOneShort, fleet.MI210Sick, fleet.MI300XStale,
}

// drawNode generates a node of random hardware, which may be cordoned, unlabelled or odd in some other way.
func drawNode(t *rapid.T, i int) fleet.Builder {
	b := rapid.SampledFrom(hardware).Draw(t, "hardware")(fmt.Sprintf("node-%03d", i)).
		CPUs(fmt.Sprint(rapid.IntRange(1, 12).Draw(t, "cpus"))).
		Memory(fmt.Sprint(rapid.IntRange(1000, 1030).Draw(t, "memory"), "Gi"))
	return rapid.SampledFrom([]fleet.Builder{
		b, b.Cordoned(), b.Unlabelled(), b.Resource(fleet.GPU, "0"), b.Memory("1e40"), b.Label(keys.NodePool, "cpu-Not_A_Name"),
		b.Resource(corev1.ResourceName(fmt.Sprint("example.com/extra-", i)), "1"),
		b.WithoutLabels("device-id").Label("amd.com/gpu.product-name", strings.Repeat("Long_", 12)+"one"),
	}).Draw(t, "state")
}

// drawCluster returns a cluster that had settled before some of its nodes changed, left and joined.
func drawCluster(t *rapid.T) Cluster {
	size := rapid.SampledFrom([]int{0, 2, 8, 30, 130}).Draw(t, "size")
	var c Cluster
	for i := range size {
		c.Nodes = append(c.Nodes, *drawNode(t, i).Node())
	}
	if rapid.Bool().Draw(t, "fresh") {
		return c
	}
	c = settled(c)
	for i := range size / 4 {
		becomes(&c.Nodes[i], drawNode(t, i))
		c.Nodes[size-1-i] = *drawNode(t, size+i).Node()
	}
	return c
}

func TestNodeOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		want := settled(c)
		c.Nodes = rapid.Permutation(c.Nodes).Draw(t, "order")
		got := settled(c)
		for _, nodes := range [][]corev1.Node{want.Nodes, got.Nodes} {
			slices.SortFunc(nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
		}
		if !equality.Semantic.DeepEqual(want, got) {
			t.Fatal(cmp.Diff(want, got))
		}
	})
}

func TestPreviewIsIdempotentAndKeepsItsArgument(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		before := (&corev1.NodeList{Items: c.Nodes}).DeepCopy().Items
		once := settled(c)
		if !equality.Semantic.DeepEqual(before, c.Nodes) {
			t.Fatal(cmp.Diff(before, c.Nodes))
		}
		// The API server lists by name, not in the order of creation.
		slices.Reverse(once.Flavors)
		if twice := settled(once); !equality.Semantic.DeepEqual(once, twice) {
			t.Fatal(cmp.Diff(once, twice))
		}
	})
}

// checkQueue fails the test if the queue breaks Kueue's rules, and returns the flavors that the queue lists.
func checkQueue(t *rapid.T, queue *kueue.ClusterQueue, selectors map[string]labels.Selector) map[string]bool {
	listed := map[string]bool{}
	for _, group := range queue.Spec.ResourceGroups {
		flavors, resources := len(group.Flavors), len(group.CoveredResources)
		if flavors > 64 || resources > 64 || flavors*resources > 512 {
			t.Fatalf("%d flavors of %d resources", flavors, resources)
		}
		for _, entry := range group.Flavors {
			listed[string(entry.Name)] = true
			if selectors[string(entry.Name)] == nil || len(entry.Resources) != len(group.CoveredResources) {
				t.Fatalf("bad entry %v", entry)
			}
		}
	}
	return listed
}

func TestResultIsValidForKueue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, problems := Preview(settings.Default(), drawCluster(t))
		selectors := map[string]labels.Selector{}
		for _, flavor := range c.Flavors {
			if _, twin := selectors[flavor.Name]; twin || len(validation.IsDNS1123Label(flavor.Name)) > 0 {
				t.Fatalf("bad flavor name %q", flavor.Name)
			}
			selectors[flavor.Name] = labels.SelectorFromSet(flavor.Spec.NodeLabels)
		}
		listed := checkQueue(t, &c.Queues[0], selectors)
		for _, node := range c.Nodes {
			name := node.Labels[keys.NodePool]
			if problems[node.Name] == "" && (!listed[name] || !selectors[name].Matches(labels.Set(node.Labels))) {
				t.Fatalf("%s has neither quota nor a problem", node.Name)
			}
		}
	})
}

func BenchmarkPassOverASettledCluster(b *testing.B) {
	for _, size := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(size, "nodes"), func(b *testing.B) {
			var c Cluster
			for i := range size {
				c.Nodes = append(c.Nodes, *hardware[i%len(hardware)](fmt.Sprint("node-", i)).Node())
			}
			c, planner := settled(c), newPlanner(settings.Default())
			for b.Loop() {
				if !planner.nextWrites(c).empty() {
					b.Fatal("a settled cluster needs writes")
				}
			}
		})
	}
}
