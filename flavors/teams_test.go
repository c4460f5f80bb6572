package flavors

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// adminsQueue has a fixed quota of GPUs in one flavor.
func adminsQueue(name, flavor, gpus string) kueue.ClusterQueue {
	entry := kueue.FlavorQuotas{
		Name:      kueue.ResourceFlavorReference(flavor),
		Resources: []kueue.ResourceQuota{{Name: fleet.GPU, NominalQuota: resource.MustParse(gpus)}},
	}
	return kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{entry}}}},
	}
}

// withTeam returns the settled cluster in which a queue has these annotations and no others of an admin's. Each is "gpus=mi300x: 16" or
// the like. A new queue is the youngest.
func withTeam(c Cluster, name string, annotations ...string) Cluster {
	c.Queues = slices.Clone(c.Queues)
	at := slices.IndexFunc(c.Queues, func(queue kueue.ClusterQueue) bool { return queue.Name == name })
	if at < 0 {
		at = len(c.Queues)
		c.Queues = append(c.Queues, kueue.ClusterQueue{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Unix(int64(at), 0))},
			Spec:       kueue.ClusterQueueSpec{CohortName: "kaiwo"},
		})
	}
	queue := c.Queues[at].DeepCopy()
	maps.DeleteFunc(queue.Annotations, func(key, _ string) bool { return key != keys.QuotaApplied })
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		metav1.SetMetaDataAnnotation(&queue.ObjectMeta, keys.Prefix+"quota-"+key, value)
	}
	c.Queues[at] = *queue
	return settled(c)
}

// withTeams is withTeam for the queues a, b and so on, each with one annotation.
func withTeams(c Cluster, annotations ...string) Cluster {
	for i, annotation := range annotations {
		c = withTeam(c, string(rune('a'+i)), annotation)
	}
	return c
}

func sixNodes() Cluster {
	var nodes []fleet.Builder
	for i := range 6 {
		nodes = append(nodes, fleet.MI300X(fmt.Sprint("node-", i)))
	}
	return settled(clusterOf(nodes...))
}

// changingNodes returns the settled cluster after a change to its first so many nodes.
func changingNodes(c Cluster, count int, change func(*corev1.Node)) Cluster {
	c.Nodes = (&corev1.NodeList{Items: c.Nodes}).DeepCopy().Items
	for i := range count {
		change(&c.Nodes[i])
	}
	return settled(c)
}

func cordon(node *corev1.Node) { node.Spec.Unschedulable = true }
func split(node *corev1.Node)  { becomes(node, fleet.MI300XCPX(node.Name)) }

// gpusOf describes each queue by its GPU quota in each of its flavors, and by an exclamation mark if it has a problem.
func gpusOf(c Cluster) string {
	var queues []string
	for _, queue := range c.Queues {
		words := []string{queue.Name}
		for _, entry := range entries(&queue) {
			words = append(words, entry.Resources[0].NominalQuota.String())
		}
		if problemOf(&queue) != "" {
			words = append(words, "!")
		}
		queues = append(queues, strings.Join(words, " "))
	}
	return strings.Join(queues, "; ")
}

func TestHowQuotaIsDivided(t *testing.T) {
	const sixteen = "gpus=mi300x: 16"
	fixed := func(c Cluster, gpus string) Cluster {
		c.Queues = append(slices.Clone(c.Queues), adminsQueue("fixed", wholeFlavor, gpus))
		return settled(c)
	}
	inCohort := sixNodes()
	inCohort.Cohorts = []kueue.Cohort{{Spec: kueue.CohortSpec{ResourceGroups: adminsQueue("", wholeFlavor, "8").Spec.ResourceGroups}}}
	three := withTeams(sixNodes(), sixteen, sixteen, sixteen)
	rounded := withTeams(sixNodes(), "share=33.34%", "share=33.33%", "share=33.33%")
	halves := withTeams(sixNodes(), "share=50%", sixteen, "share=50%")
	typed := withTeams(sixNodes(), "gpus=AMD Instinct MI300X = 4", `gpus={"mi300x": "4"}`, "gpus=mi300x: 4\r\n")
	for want, c := range map[string]Cluster{
		"an admin's quota comes off: kaiwo 32; fixed 16":                   fixed(sixNodes(), "16"),
		"so does a Cohort's: kaiwo 40":                                     settled(inCohort),
		"thirds: kaiwo 0; a 16; b 16; c 16":                                withTeams(sixNodes(), "share=1/3", "share=1 / 3", "share=1/3"),
		"rounded thirds: kaiwo 0; a 16; b 16; c 16":                        rounded,
		"more than all: kaiwo 16; a 32; b !":                               withTeams(sixNodes(), "share=2/3", "share=33.34%"),
		"guarantees: kaiwo 0; a 16; b 16; c 16":                            three,
		"the default queue shrinks first: kaiwo 24; a 16":                  changingNodes(withTeams(sixNodes(), sixteen), 1, cordon),
		"then shares, alike: kaiwo 0; a 12; b 16; c 12":                    changingNodes(halves, 1, cordon),
		"then the youngest guarantee: kaiwo 0; a 16; b 16; c 8 !":          changingNodes(three, 1, cordon),
		"nobody grows at another's cost: kaiwo 0; a 16 !; b 16; c 16":      withTeam(three, "a", "gpus=mi300x: 24"),
		"an admin's quota goes first: kaiwo 0; a 16; b 16; c 8 !; fixed 8": fixed(three, "8"),
		"whole GPUs where there are any: kaiwo 128 16; a 16 0":             changingNodes(withTeams(sixNodes(), sixteen), 2, split),
		"and partitions for the rest: kaiwo 256 0; a 64 8":                 changingNodes(withTeams(sixNodes(), sixteen), 5, split),
		"a model that the cluster lacks: kaiwo 44; a 4 !":                  withTeams(sixNodes(), "gpus=mi300x: 4, h100: 8"),
		"as people type it: kaiwo 36; a 4; b 4; c 4":                       typed,
		"a typo keeps the guarantee: kaiwo 32; a 16 !":                     withTeams(withTeams(sixNodes(), sixteen), "gpus=mi300x 20"),
		"a guarantee and a share do not go together: kaiwo 48; a !":        withTeam(sixNodes(), "a", sixteen, "share=1%"),
		"a limit alone is no use: kaiwo 48; a !":                           withTeams(sixNodes(), "borrow=0%"),
		"no queue lends more than it has: kaiwo 48; a !":                   withTeam(sixNodes(), "a", sixteen, "lend=101%"),
	} {
		name, want, _ := strings.Cut(want, ": ")
		expect(t, name, gpusOf(c), want)
	}
}

func TestAGuaranteeHasItsPartOfCPUAndMemoryAndSaysWhatIsShort(t *testing.T) {
	c := withTeams(sixNodes(), "gpus=mi300x: 16", "gpus=mi300x: 40")
	has := quota.ByFlavor{}.Add(c.Queues[1].Spec.ResourceGroups)[wholeFlavor]
	expect(t, "CPU and memory", []int64{has[corev1.ResourceCPU], has[corev1.ResourceMemory]}, []int64{256_000, 3072 << 30})
	expect(t, "the shortfall is named", strings.Contains(problemOf(&c.Queues[2]), "8 of its 40 mi300x GPUs"), true)
}

func TestAGuaranteesProblemNamesTheFix(t *testing.T) {
	c := settled(clusterOf(fleet.MI300A("a"), fleet.MI300X("b")))
	const refused = "the guarantee is not applied: the annotation " + keys.QuotaGPUs + " has "
	for terms, want := range map[string]string{
		"gpus=amd.com/gpu: 2":             refused + `"amd.com/gpu: 2", which names a resource; write models`,
		"gpus=mi300x: 1, cpu: 64":         refused + `"cpu: 64", which names a resource; write models`,
		"gpus=mi300x":                     refused + `"mi300x"; write models`,
		"gpus=mi300: 2":                   guaranteeShort + "the cluster has no GPUs of the model mi300; it has mi300a, mi300x",
		"gpus=mi300x: 2|flavors=mi300a-*": guaranteeShort + "the queue lists no flavor with mi300x GPUs; name one, such as " + wholeFlavor,
		"gpus=mi300x: 9, mi300a: 10":      guaranteeShort + "2 of its 10 mi300a GPUs are missing",
	} {
		problem := problemOf(&withTeam(c, "a", strings.Split(terms, "|")...).Queues[1])
		expect(t, terms, problem[:min(len(problem), len(want))], want)
	}
	expect(t, "giving a guarantee up", gpusOf(withTeams(withTeams(c, "gpus=mi300x: 8"), "gpus=mi300x: 0")), "kaiwo 8 8; a 0 0")
}

func TestAGuaranteeStaysInItsFlavorWhenALargerOneComes(t *testing.T) {
	c := withTeams(settled(clusterOf(fleet.MI300X("a"))), "gpus=mi300x: 8")
	c.Nodes = append(c.Nodes, clusterOf(fleet.MI300X("b").CPUs("256"), fleet.MI300X("c").CPUs("256")).Nodes...)
	expect(t, "quota", gpusOf(settled(c)), "kaiwo 0 16; a 8 0")
}

func TestAGuaranteeIsInOneFlavorUnlessWorkHoldsItInTwo(t *testing.T) {
	s := settings.Default()
	s.FlavorLabels = []string{"capacity"}
	c := withTeams(changingNodes(sixNodes(), 5, func(node *corev1.Node) { node.Labels["capacity"] = "on-demand" }), "gpus=mi300x: 16")
	idle, _ := Preview(s, c)
	expect(t, "idle", gpusOf(idle), "kaiwo 8 24; a 16 0")

	c.Queues[1].Status = holding(wholeFlavor)
	c, _ = Preview(s, c)
	expect(t, "under load", gpusOf(c), "kaiwo 0 32; a 8 8")
	c.Queues[1].Status = holding(wholeFlavor + "-on-demand")
	c, _ = Preview(s, c)
	expect(t, "once the old flavor is idle", gpusOf(c), "kaiwo 8 24; a 16 0")
}

func TestAGuaranteesFlavorsComeBeforeThoseThatItWouldBorrow(t *testing.T) {
	mixed := settled(clusterOf(fleet.CPU("a"), fleet.MI300XCPX("b"), fleet.MI300A("c"), fleet.MI300X("d")))
	for terms, want := range map[string]string{
		"gpus=mi300x: 8":            "cpu-64c mi300x-8x192gi mi300x-64x24gi mi300a-8x128gi",
		"gpus=mi300x: 8, mi300a: 1": "cpu-64c mi300a-8x128gi mi300x-8x192gi mi300x-64x24gi",
		"share=50%":                 "cpu-64c mi300x-64x24gi mi300a-8x128gi mi300x-8x192gi",
	} {
		var names []string
		for _, entry := range entries(&withTeams(mixed, terms).Queues[1]) {
			names = append(names, strings.Join(strings.Split(string(entry.Name), "-")[:2], "-"))
		}
		expect(t, terms, strings.Join(names, " "), want)
	}
}

func TestLimitsHoldOnEveryFlavorAndGoWithTheirAnnotations(t *testing.T) {
	limits := func(c Cluster) (texts []string) {
		for _, entry := range entries(&c.Queues[1]) {
			texts = append(texts, fmt.Sprint(entry.Resources[0].BorrowingLimit, " ", entry.Resources[0].LendingLimit))
		}
		return texts
	}
	c := changingNodes(withTeam(sixNodes(), "a", "share=50%", "borrow=150%", "lend=1/4"), 2, split)
	expect(t, "limits", limits(c), []string{"96 16", "24 4"})
	expect(t, "record", c.Queues[1].Annotations[keys.QuotaApplied], "50%; borrow 150%; lend 1/4")
	expect(t, "limits without annotations", limits(withTeam(c, "a", "share=50%")), []string{"<nil> <nil>", "<nil> <nil>"})
}

// holding is the status of a queue whose work holds GPUs in a flavor.
func holding(flavor kueue.ResourceFlavorReference) kueue.ClusterQueueStatus {
	return kueue.ClusterQueueStatus{FlavorsReservation: []kueue.FlavorUsage{
		{Name: flavor, Resources: []kueue.ResourceUsage{{Name: fleet.GPU, Total: resource.MustParse("8")}}},
	}}
}

func TestAQueueStaysOnItsOwnFlavorsWhileWorkHoldsThem(t *testing.T) {
	c, queue := sixNodes(), adminsQueue("a", "theirs", "24")
	queue.Status = holding("theirs")
	c.Queues = append(c.Queues, queue)
	c = withTeams(c, "gpus=mi300x: 8")
	expect(t, "under load", gpusOf(c), "kaiwo 48; a 24 !")
	c.Queues[1].Status = kueue.ClusterQueueStatus{}
	c = settled(c)
	expect(t, "once idle", gpusOf(c), "kaiwo 40; a 8")
	c.Queues[1].Status = queue.Status
	expect(t, "with a status that lags", gpusOf(settled(c)), "kaiwo 40; a 8")

	c.Queues[1].Spec = queue.Spec
	expect(t, "the old manifest again, under load", gpusOf(settled(c)), "kaiwo 40; a 24 !")
	expect(t, "and with a typo", gpusOf(withTeams(c, "gpus=mi300x 8")), "kaiwo 40; a 24 !")
	c = settled(c)
	c.Queues[1].Status = kueue.ClusterQueueStatus{}
	expect(t, "idle again", gpusOf(settled(c)), "kaiwo 40; a 8")
}

func TestTheQuotaThatAMoveDropsIsNamed(t *testing.T) {
	const noCPU = ". It then has no quota on CPU nodes: work without GPUs borrows some, or runs on its GPU nodes"
	for _, c := range []struct{ flavor, terms, want string }{
		{"theirs", "gpus=mi300x: 8", "its annotations replace the quota in theirs (4 amd.com/gpu)" + noCPU},
		{"theirs", "share=50%", "its annotations replace the quota in theirs (4 amd.com/gpu)"},
		{wholeFlavor, "gpus=mi300a: 8", "its annotations replace the quota in " + wholeFlavor + " (4 amd.com/gpu)" + noCPU},
		{wholeFlavor, "gpus=mi300x: 8", ""},
		{"theirs", "gpus=typo", ""},
	} {
		before, queue := settled(clusterOf(fleet.CPU("a"), fleet.MI300A("b"), fleet.MI300X("c"))), adminsQueue("a", c.flavor, "4")
		before.Queues = append(before.Queues, queue)
		after := withTeams(before, c.terms)
		expect(t, c.flavor+" to "+c.terms, DroppedQuota(&queue, &after.Queues[1]), c.want)
		expect(t, "a cordon", DroppedQuota(&after.Queues[1], &changingNodes(after, 3, cordon).Queues[1]), "")
	}
}

func TestAnAdminsBoundlessCPUStrandsNoGPU(t *testing.T) {
	c, queue := sixNodes(), adminsQueue("fixed", wholeFlavor, "16")
	entry := &queue.Spec.ResourceGroups[0].Flavors[0]
	entry.Resources = append(entry.Resources, kueue.ResourceQuota{Name: corev1.ResourceCPU, NominalQuota: resource.MustParse("9999")})
	c.Queues = append(c.Queues, queue)
	c = settled(c)
	expect(t, "CPU", quotas(c, corev1.ResourceCPU), []string{wholeFlavor + "=512"})
	expect(t, "it is reported", strings.Contains(problemOf(&c.Flavors[0]), "9999 of cpu"), true)
}

func TestNoFlavorIsBookedTwice(t *testing.T) {
	terms := rapid.StringMatching(`share=(\d{1,2}(\.\d\d)?%|[1-3]/[3-7])|gpus=mi300x: \d{1,2}(, mi250x: \d)?|gpus=mi250x: \d{1,2}`)
	extra := rapid.SampledFrom([]string{"borrow=0%", "lend=50%", "flavors=mi300x-*", "flavors=*-8x*"})
	rapid.Check(t, func(t *rapid.T) {
		var c Cluster
		for i := range rapid.IntRange(1, 8).Draw(t, "nodes") {
			c.Nodes = append(c.Nodes, *rapid.SampledFrom(hardware).Draw(t, "hardware")(fmt.Sprint("node-", i)).Node())
		}
		c = settled(c)
		fixed := quota.ByFlavor{}
		for step := range 6 {
			nodes := rapid.IntRange(0, len(c.Nodes)).Draw(t, "changed nodes")
			switch kind := rapid.IntRange(0, 5).Draw(t, "step"); {
			case kind == 0:
				c = changingNodes(c, nodes, cordon)
			case kind == 1:
				c = changingNodes(c, nodes, split)
			case kind == 2 && len(c.Flavors) > 0:
				flavor := rapid.SampledFrom(c.Flavors).Draw(t, "flavor").Name
				queue := adminsQueue(fmt.Sprint("fixed-", step), flavor, fmt.Sprint(rapid.IntRange(0, 20).Draw(t, "gpus")))
				fixed.Add(queue.Spec.ResourceGroups)
				c.Queues = append(slices.Clone(c.Queues), queue)
				c = settled(c)
			default:
				c = withTeam(c, rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "team"), terms.Draw(t, "terms"), extra.Draw(t, "extra"))
			}
		}
		checkBookings(t, c, fixed)
	})
}

// checkBookings compares the quota of all queues with the nodes, which it sums by itself.
func checkBookings(t *rapid.T, c Cluster, fixed quota.ByFlavor) {
	booked := quota.ByFlavor{}
	for _, queue := range c.Queues {
		booked.Add(queue.Spec.ResourceGroups)
	}
	for _, flavor := range c.Flavors {
		members := slices.DeleteFunc(slices.Clone(c.Nodes), func(n corev1.Node) bool { return n.Labels[keys.NodePool] != flavor.Name })
		for name, amount := range booked[flavor.Name] {
			var total resource.Quantity
			for _, node := range members {
				if Usable(&node) {
					total.Add(node.Status.Allocatable[name])
				}
			}
			has := total.Value()
			if name == corev1.ResourceCPU {
				has = total.MilliValue()
			}
			switch own := fixed[flavor.Name][name]; {
			case own <= has && amount != has:
				t.Fatalf("%s has %d of %s, and the queues %d: %s", flavor.Name, has, name, amount, gpusOf(c))
			case own > has && (amount != own || len(members) > 0 && problemOf(&flavor) == ""):
				t.Fatalf("admins have overbooked %s of %s, which has %d booked and the problem %q",
					name, flavor.Name, amount, problemOf(&flavor))
			}
		}
	}
}

func TestFlavorLabelsPartAlikeNodes(t *testing.T) {
	const key = "karpenter.sh/capacity-type"
	s := settings.Default()
	s.FlavorLabels = []string{key}
	c, _ := Preview(s, clusterOf(fleet.MI300X("a").Label(key, "spot"), fleet.MI300X("b").Label(key, "On_Demand"), fleet.MI300X("c"),
		fleet.MI300X("d").Label(key, "spot")))
	expect(t, "flavors", flavorsOfNodes(c), []string{wholeFlavor + "-spot", wholeFlavor + "-on-demand", wholeFlavor, wholeFlavor + "-spot"})
	expect(t, "it has settled", newPlanner(s).nextWrites(c).empty(), true)
}

func TestQueuesFollowWhatKueueDoesToResources(t *testing.T) {
	s := settings.Default()
	s.Kueue = settings.Kueue{
		ExcludeResourcePrefixes: []string{"rdma/"}, TransformedResources: []string{"example.com/credits", "amd.com/gpu"},
	}
	c, _ := Preview(s, clusterOf(fleet.MI300X("a").Resource("rdma/hca", "4")))
	expect(t, "excluded", quotas(c, "rdma/hca"), nil)
	expect(t, "an output", quotas(c, "example.com/credits"), []string{wholeFlavor + "=1P"})
	expect(t, "an output that nodes have", quotas(c, fleet.GPU), []string{wholeFlavor + "=8"})
}
