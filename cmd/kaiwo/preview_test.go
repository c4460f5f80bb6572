package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

const (
	twoNamespaces = `{apiVersion: v1, kind: Namespace, metadata: {name: research}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: intern}}`
	// theirQueue admits any namespace that has a LocalQueue for it.
	theirQueue = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: prod}, spec: {namespaceSelector: {}, resourceGroups: [
  {coveredResources: [amd.com/gpu], flavors: [{name: any, resources: [{name: amd.com/gpu, nominalQuota: 16}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: gpu, namespace: research}, spec: {clusterQueue: prod}}`
)

func TestPreviewOfANewCluster(t *testing.T) {
	result := execute(documents(t, fleet.MI300X("a").Node(), fleet.MI300X("b").Node(), twoNamespaces), "preview", "--nodes", "-")
	NewWithT(t).Expect(result).To(Equal(outcome{Stdout: `ACTION  KIND            NAME                        DETAIL
create  Topology        kaiwo                       -
create  ResourceFlavor  mi300x-8x192gi-128c-1536gi  -
create  ClusterQueue    kaiwo                       16 of mi300x-8x192gi-128c-1536gi
label   Node            a and 1 more                as mi300x-8x192gi-128c-1536gi

Access is Open: Kaiwo makes a LocalQueue for any ClusterQueue that admits a namespace.
These gain access to ClusterQueue kaiwo: intern, research, any new namespace.
`}))
}

func TestPreviewBesideAnotherQueue(t *testing.T) {
	g, saved := NewWithT(t), documents(t, fleet.MI300X("a").Node(), twoNamespaces, theirQueue)
	g.Expect(execute(saved, "preview", "--nodes", "-").Stdout).To(And(ContainSubstring("Access is Closed"),
		ContainSubstring("No namespace gains access"), ContainSubstring("Warning: The flavor any, in prod, covers 1 of")))
	g.Expect(execute(saved, "preview", "--nodes", "-", "--config", save(t, "access: Open")).Stdout).
		To(ContainSubstring("These gain access to ClusterQueue prod: intern, any new namespace."))
}

// annotated returns theirQueue with an annotation of Kaiwo's, or several.
func annotated(annotations string) string {
	annotations = strings.ReplaceAll(annotations, "quota-", keys.Prefix+"quota-")
	return strings.Replace(theirQueue, "{name: prod}", "{name: prod, annotations: {"+annotations+"}}", 1)
}

func TestMovingAQueueLetsNobodyInAndNamesWhatItDrops(t *testing.T) {
	saved := documents(t, fleet.MI300X("a").Node(), twoNamespaces, annotated("quota-gpus: 'mi300x: 8'"))
	NewWithT(t).Expect(execute(saved, "preview", "--nodes", "-").Stdout).
		To(And(MatchRegexp("change +ClusterQueue +prod"), ContainSubstring("No namespace gains access"),
			ContainSubstring("Warning: ClusterQueue prod: its annotations replace the quota in any (16 amd.com/gpu)")))
}

// warningsFor returns the warnings of a preview of some saved objects.
func warningsFor(t *testing.T, config string, objects ...any) []string {
	t.Helper()
	result := execute(documents(t, objects...), "preview", "--nodes", "-", "--config", save(t, config), "-o", "json")
	return decoded[struct {
		Access                string
		Changes, Nodes, Gains []any
		Warnings              []string
	}](t, result).Warnings
}

func TestPreviewNamesTyposInAQueue(t *testing.T) {
	const eight = "quota-gpus: 'mi300x: 8', "
	for annotations, want := range map[string]string{
		"quota-gpu: 'mi300x: 8'":                    "quota-gpu has no effect; did you mean kaiwo.silogen.ai/quota-gpus?",
		eight + "quota-borow: 0%":                   "quota-borow has no effect; did you mean kaiwo.silogen.ai/quota-borrow?",
		"kaiwo.silogen.io/Quota_Lend: 0%":           "did you mean kaiwo.silogen.ai/quota-lend?",
		"quota-priority: high":                      "a queue takes quota-gpus, quota-share, quota-flavors, quota-borrow, quota-lend.",
		"quota-flavors: 'mi300x-*'":                 "has no effect; add kaiwo.silogen.ai/quota-gpus or",
		eight + "quota-flavors: 'mi300x-*, cpu'":    `has "cpu", which matches no flavor; you may mean cpu-*.`,
		eight + "quota-flavors: 'mi300x-*, cpus-*'": `has "cpus-*", which matches no flavor; the cluster has cpu-64c-256gi, mi300x-8x192gi`,
		eight + "quota-flavors: 'mi300-*, cpu-*'":   `has "mi300-*", which matches no flavor; you may mean mi300*.`,
	} {
		NewWithT(t).Expect(warningsFor(t, "{}", fleet.MI300X("a").Node(), fleet.CPU("b").Node(), annotated(annotations))).
			To(ContainElement(ContainSubstring(want)), annotations)
	}
	NewWithT(t).Expect(warningsFor(t, "{}", fleet.MI300X("a").Node(), annotated(eight+"quota-flavors: 'mi300x-*', example.com/gpus: a"))).
		To(ConsistOf(ContainSubstring("replace the quota in any")))
}

func TestPreviewWarnsOfWorkOnNodesThatWouldChangeFlavor(t *testing.T) {
	const flavor = "mi300x-8x192gi-128c-1536gi"
	node := func(name, capacity string) *corev1.Node {
		return fleet.MI300X(name).Label(keys.NodePool, flavor).Label("capacity", capacity).Node()
	}
	admitted := func(node, phase string) string {
		const marked = "metadata: {annotations: {kueue.x-k8s.io/workload: w}, "
		return strings.Replace(gpuPod("on-"+node, node, phase, 8), "metadata: {", marked, 1)
	}
	saved := []any{
		node("stays", ""), node("busy", "spot"), node("done", "spot"),
		admitted("stays", "Running"), admitted("busy", "Running"), admitted("done", "Succeeded"),
	}
	g := NewWithT(t)
	g.Expect(warningsFor(t, "flavorLabels: [capacity]", saved...)).
		To(ConsistOf(HavePrefix("Work runs on 1 of the nodes that would leave the flavor " + flavor + ", such as busy.")))
	g.Expect(warningsFor(t, "{}", saved...)).To(BeEmpty())
}

func TestPreviewWarnsOfAGuaranteeThatNeedsTaintedNodes(t *testing.T) {
	warnings := func(gpus string) []string {
		return warningsFor(t, "{}", fleet.MI300X("open").Taint(string(fleet.GPU), "", corev1.TaintEffectNoSchedule).Node(),
			fleet.MI300X("kept").Taint("team", "a", corev1.TaintEffectNoSchedule).Node(), annotated("quota-gpus: 'mi300x: "+gpus+"'"))
	}
	g := NewWithT(t)
	g.Expect(warnings("9")).To(ContainElement(MatchRegexp("guarantees of prod come to 9 .* 8 of its 16 .* team=a:NoSchedule")))
	g.Expect(warnings("8")).NotTo(ContainElement(ContainSubstring("taint")))
}

func TestWhichQueueAJobTakesWhenAccessIsClosed(t *testing.T) {
	const namespaceDefault = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default, namespace: intern}, " +
		"spec: {clusterQueue: prod}}"
	for want, c := range map[string]struct{ namespace, queue, more string }{
		"queue-name: gpu":                            {namespace: "research", queue: "prod"},
		"queue-name: default":                        {namespace: "intern", more: namespaceDefault},
		"has no LocalQueue prod":                     {namespace: "intern", queue: "prod"},
		`label\s+the\s+namespace\s+\S+default-queue`: {namespace: "intern"},
	} {
		job := "{apiVersion: kaiwo.silogen.ai/v1alpha1, kind: KaiwoJob, metadata: {name: a}, " +
			"spec: {gpus: 1, clusterQueue: '" + c.queue + "'}}"
		for _, queue := range []string{theirQueue, annotated("quota-gpus: 'mi300x: 8'")} {
			saved := save(t, documents(t, fleet.MI300X("a").Node(), twoNamespaces, queue, c.more))
			closed := save(t, "access: Closed")
			result := execute(job, "explain", "-f", "-", "-n", c.namespace, "--nodes", saved, "--config", closed, "-o", "yaml")
			NewWithT(t).Expect(result.Stdout).To(MatchRegexp(want), result.Stderr)
		}
	}
}

func TestGPUsBehindAnAdminsTaintAreNotFree(t *testing.T) {
	g := NewWithT(t)
	saved := save(t, documents(t, fleet.MI300X("open").Taint(string(fleet.GPU), "", corev1.TaintEffectNoSchedule).Node(),
		fleet.MI300X("kept").Taint("team", "a", corev1.TaintEffectNoSchedule).Node(), gpuPod("runs", "open", "Running", 7)))
	g.Expect(execute("", "gpus", "--nodes", saved).Stdout).
		To(And(MatchRegexp(`2 +1 +16 +16\n`), ContainSubstring("has 8 more free on nodes with a taint, such as team=a:NoSchedule")))
	g.Expect(execute("", "explain", "-f", trainJob, "--nodes", saved).Stdout).To(MatchRegexp(`taint\s+team=a:NoSchedule`))
}
