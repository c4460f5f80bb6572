package flavors

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

const (
	cpuFlavor   = "cpu-64c-256gi"
	wholeFlavor = "mi300x-8x192gi-128c-1536gi"
	cpxFlavor   = "mi300x-64x24gi-128c-1536gi"
	mixedFlavor = "mi300x-24x24gi-5x192gi-128c-1536gi"
)

func clusterOf(builders ...fleet.Builder) Cluster {
	var c Cluster
	for _, b := range builders {
		c.Nodes = append(c.Nodes, *b.Node())
	}
	return c
}

// settled returns the cluster as the operator would leave it with the default settings.
func settled(c Cluster) Cluster {
	c, _ = Preview(settings.Default(), c)
	return c
}

// becomes changes a node's hardware and keeps the labels that Kaiwo gave it.
func becomes(node *corev1.Node, b fleet.Builder) {
	next := b.Node()
	for key, value := range node.Labels {
		if strings.HasPrefix(key, keys.Prefix) {
			next.Labels[key] = value
		}
	}
	*node = *next
}

func flavorsOfNodes(c Cluster) []string {
	var names []string
	for _, node := range c.Nodes {
		names = append(names, node.Labels[keys.NodePool])
	}
	return names
}

// quotas lists the first queue's quota of a resource, as flavor=quota in the queue's order.
func quotas(c Cluster, name corev1.ResourceName) []string {
	var list []string
	for _, entry := range entries(&c.Queues[0]) {
		for _, quota := range entry.Resources {
			if quota.Name == name {
				list = append(list, string(entry.Name)+"="+quota.NominalQuota.String())
			}
		}
	}
	return list
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestFlavorsDescribeTheirNodes(t *testing.T) {
	c := settled(clusterOf(fleet.MI300X("a"), fleet.MI300XCPX("b"), fleet.MI300XMixed("c"), fleet.CPU("d")))
	var got [][]string
	for i, flavor := range c.Flavors {
		var row []string
		for _, key := range descriptiveKeys {
			row = append(row, flavor.Spec.NodeLabels[key])
			expect(t, key, c.Nodes[i].Labels[key], flavor.Spec.NodeLabels[key])
		}
		for _, taint := range flavor.Spec.NodeTaints {
			row = append(row, taint.Key)
		}
		got = append(got, row)
	}
	expect(t, "labels and taints", got, [][]string{
		{wholeFlavor, "gpu", "amd", "mi300x", "192Gi", "false", "false"},
		{cpxFlavor, "gpu", "amd", "mi300x", "24Gi", "true", "false", keys.TaintPartitioned},
		{mixedFlavor, "gpu", "amd", "mi300x", "mixed", "mixed", "false"},
		{cpuFlavor, "cpu-only", "none", "none", "none", "none", "none"},
	})
	expect(t, "quota", quotas(c, fleet.GPU), []string{cpuFlavor + "=0", cpxFlavor + "=64", mixedFlavor + "=0", wholeFlavor + "=8"})
	expect(t, "stored shape", c.Flavors[1].Annotations[keys.Shape], `{"cpu":"128","memory":"1536Gi","devices":[`+
		`{"vendor":"amd","model":"mi300x","kind":"partitioned","resource":"amd.com/gpu","gib":24,"perGpu":8,"count":64}]}`)
}

func TestNodeChanges(t *testing.T) {
	b := fleet.MI300X("b")
	cases := map[string]struct {
		becomes    fleet.Builder
		flavor     string
		quota      string
		hasProblem bool
	}{
		"cordoned":              {b.Cordoned(), wholeFlavor, "8", false},
		"not ready":             {b.NotReady(), wholeFlavor, "8", false},
		"a sick GPU":            {b.Allocatable(fleet.GPU, "7"), wholeFlavor, "15", true},
		"a little less memory":  {b.Memory("1530Gi"), wholeFlavor, "16", false},
		"the plugin is away":    {b.Resource(fleet.GPU, "0"), wholeFlavor, "8", true},
		"the labels vanish":     {b.Unlabelled(), wholeFlavor, "16", true},
		"stale name and labels": {fleet.MI300XStale("b"), wholeFlavor, "8", true},
		"slices, stale labels":  {b.Resource(fleet.GPU, "64"), "", "8", true},
		"partitioned":           {fleet.MI300XCPX("b"), cpxFlavor, "8", false},
		"much more memory":      {b.Memory("1600Gi"), "mi300x-8x192gi-128c-1600gi", "8", false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := settled(clusterOf(fleet.MI300X("a"), b))
			becomes(&c.Nodes[1], tc.becomes)
			c, problems := Preview(settings.Default(), c)
			expect(t, "flavors", flavorsOfNodes(c), []string{wholeFlavor, tc.flavor})
			expect(t, "quota", slices.Contains(quotas(c, fleet.GPU), wholeFlavor+"="+tc.quota), true)
			expect(t, "has a problem", problems["b"] != "", tc.hasProblem)
			expect(t, "annotation", c.Nodes[1].Annotations[keys.Problem]+c.Nodes[1].Annotations[keys.Degraded], problems["b"])
		})
	}
}

func TestCPUNodeThatOffersAnUnknownGPULosesItsLabels(t *testing.T) {
	c := settled(clusterOf(fleet.CPU("a")))
	next := fleet.CPU("a").Resource(fleet.GPU, "8")
	becomes(&c.Nodes[0], next)
	c = settled(c)
	expect(t, "labels", c.Nodes[0].Labels, next.Node().Labels)
	expect(t, "flavors", len(c.Flavors), 0)
}

func TestNodeKeepsItsFlavorOrJoinsTheOldest(t *testing.T) {
	c := settled(clusterOf(fleet.CPU("a").Memory("1000Gi"), fleet.CPU("b").Memory("1015Gi")))
	c.Flavors[0].CreationTimestamp = metav1.NewTime(time.Unix(2, 0))
	c.Flavors[1].CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	becomes(&c.Nodes[0], fleet.CPU("a").Memory("1008Gi"))
	c.Nodes = append(c.Nodes, *fleet.CPU("c").Memory("1008Gi").Node())
	expect(t, "flavors", flavorsOfNodes(settled(c)), []string{"cpu-64c-1000gi", "cpu-64c-1015gi", "cpu-64c-1015gi"})
}

func TestFlavorIsRepairedUnderItsName(t *testing.T) {
	for name, damage := range map[string]func(*Cluster){
		"deleted":          func(c *Cluster) { c.Flavors = nil },
		"record destroyed": func(c *Cluster) { c.Flavors[0].Annotations[keys.Shape] = "{" },
		"all deleted":      func(c *Cluster) { *c = Cluster{Nodes: c.Nodes} },
	} {
		t.Run(name, func(t *testing.T) {
			build := func() Cluster {
				c := settled(clusterOf(fleet.CPU("first").Memory("1000Gi")))
				c.Nodes = append(c.Nodes, clusterOf(fleet.CPU("a").Memory("992Gi"), fleet.CPU("b").Memory("1008Gi")).Nodes...)
				return settled(c)
			}
			c := build()
			damage(&c)
			expect(t, "cluster", settled(c), build())
		})
	}
}

func TestAdminsObjectsAreKept(t *testing.T) {
	copied := settled(clusterOf(fleet.CPU("a"))).Flavors[0]
	copied.Name = "a-copy-of-ours"
	c := clusterOf(fleet.MI300X("a"))
	c.Flavors = []kueue.ResourceFlavor{{ObjectMeta: metav1.ObjectMeta{Name: wholeFlavor}}, copied}
	c.Queues = []kueue.ClusterQueue{{ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"}}}
	c.Topologies = []kueue.Topology{{ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"}}}

	got := settled(c)
	expect(t, "their flavors", got.Flavors[:2], c.Flavors)
	expect(t, "their queue", got.Queues, c.Queues)
	expect(t, "their topology", got.Topologies[:1], c.Topologies)
	expect(t, "our flavor", flavorsOfNodes(got), []string{wholeFlavor + "-2"})
	expect(t, "our topology", string(*got.Flavors[2].Spec.TopologyName), "kaiwo-2")
	expect(t, "reported", strings.Contains(got.Flavors[2].Annotations[keys.Problem], "did not make the ClusterQueue kaiwo"), true)
}

func TestSettingsAreAppliedAndTakenBack(t *testing.T) {
	s := settings.Default()
	s.Topology = settings.Topology{BlockLabel: "zone", RackLabel: "row"}
	s.CPUSpillOver, s.TaintGPUNodes, s.ExcludeNodes = false, true, []string{"spare"}
	original := clusterOf(
		fleet.MI300X("a").Label("zone", "Z1").Label("row", "r.1"),
		fleet.CPU("b").Label("zone", "Z1").Label(keys.TopologyBlock, "mine"),
		fleet.MI300X("c").Taint(keys.TaintGPU, "mine", corev1.TaintEffectNoSchedule),
		fleet.MI300X("d").Label("spare", ""))

	c, problems := Preview(s, original)
	var got [][]string
	for _, node := range c.Nodes {
		row := []string{node.Labels[keys.TopologyBlock], node.Labels[keys.TopologyRack]}
		for _, taint := range node.Spec.Taints {
			row = append(row, taint.Value)
		}
		got = append(got, row)
	}
	expect(t, "block, rack and taints", got, [][]string{{"Z1", "r.1", "true"}, {"mine", "none"}, {"none", "none", "mine"}, {"", ""}})
	expect(t, "left out", slices.Collect(maps.Keys(problems)), []string{"d"})
	expect(t, "tainted flavors", []bool{
		hasTaint(c.Flavors[0].Spec.NodeTaints, keys.TaintGPU), hasTaint(c.Flavors[1].Spec.NodeTaints, keys.TaintGPU),
	}, []bool{true, false})

	if diff := cmp.Diff(settled(original), settled(c), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("back at the defaults (-want +got):\n%s", diff)
	}
}

func TestLocalQueueIsNeverCalledDefault(t *testing.T) {
	expect(t, "names", []string{LocalQueueName("kaiwo"), LocalQueueName("default")}, []string{"kaiwo", "default-queue"})
}

func TestOnlyAChangeThatMattersCausesAPass(t *testing.T) {
	node := fleet.MI300X("a")
	heartbeat := node.Node()
	heartbeat.ResourceVersion, heartbeat.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now()
	expect(t, "heartbeat", nodeChanged(node.Node(), heartbeat), false)
	for _, changed := range []fleet.Builder{node.Cordoned(), node.NotReady(), node.Unlabelled(), node.Allocatable(fleet.GPU, "7")} {
		expect(t, "change", nodeChanged(node.Node(), changed.Node()), true)
	}
}

func TestAnAdminsCopyOfAFlavorIsNotOurs(t *testing.T) {
	flavor := &settled(clusterOf(fleet.MI300X("n"))).Flavors[0]
	expect(t, "the original", Managed(flavor), true)
	flavor.Name = "copy"
	expect(t, "the copy", Managed(flavor), false)
}
