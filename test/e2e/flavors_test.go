package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Flavors and quota:", func() {
	const mi300x = "mi300x-8x192gi-128c-1536gi"

	theQueue := func() *kueue.ClusterQueue {
		return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: DefaultQueue}}
	}
	theFlavor := func() *kueue.ResourceFlavor {
		return &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: mi300x}}
	}
	// gpuQuota lists flavor=quota in the default queue's order.
	gpuQuota := func(ctx context.Context) (list []string, err error) {
		queue, err := Latest(ctx, theQueue())()
		for _, group := range queue.Spec.ResourceGroups {
			for _, entry := range group.Flavors {
				quota := NominalQuota(queue, string(entry.Name), fleet.GPU)
				list = append(list, string(entry.Name)+"="+quota.String())
			}
		}
		return list, err
	}
	awaitQuota := func(ctx context.Context, gpus int) {
		GinkgoHelper()
		Eventually(ctx, gpuQuota).WithContext(ctx).Should(ConsistOf(fmt.Sprint(mi300x, "=", gpus)))
	}
	flavorUIDs := func(ctx context.Context) (map[string]types.UID, error) {
		var flavors kueue.ResourceFlavorList
		err := K8s.List(ctx, &flavors)
		uids := map[string]types.UID{}
		for _, flavor := range flavors.Items {
			uids[flavor.Name] = flavor.UID
		}
		return uids, err
	}
	warnings := func(ctx context.Context, about client.Object) func() ([]corev1.Event, error) {
		return func() ([]corev1.Event, error) {
			var events corev1.EventList
			err := K8s.List(ctx, &events,
				client.MatchingFields{"involvedObject.uid": string(about.GetUID()), "reportingComponent": "kaiwo-flavors"})
			return events.Items, err
		}
	}
	setGPUs := func(ctx context.Context, node string, capacity, allocatable int) {
		GinkgoHelper()
		Kubectl(ctx, "patch", "node", node, "--subresource=status", "--patch",
			fmt.Sprintf(`{"status": {"capacity": {%[1]q: "%[2]d"}, "allocatable": {%[1]q: "%[3]d"}}}`, fleet.GPU, capacity, allocatable))
	}

	It("reads every kind of AMD node", func(ctx context.Context) {
		stale := fleet.MI300XStale("stale").Node()
		Expect(K8s.Create(ctx, stale)).To(Succeed())
		AddNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XOneCardCPX("one-card").Node(), fleet.MI300XVF("virtual").Node(),
			fleet.MI300XCPXOneShort("one-short").Node(), fleet.MI300XMixed("mixed").Node(), fleet.MI250("mi250").Node(),
			fleet.MI210Sick("sick").Node(), fleet.CPU("cpu").Node())

		var nodes corev1.NodeList
		Expect(K8s.List(ctx, &nodes)).To(Succeed())
		read := map[string]string{}
		for _, node := range nodes.Items {
			read[node.Name] = strings.TrimSpace(
				node.Labels[keys.NodeModel] + " " + node.Labels[keys.NodeVRAM] + " " + node.Labels[keys.NodePartitioned])
		}
		Expect(read).To(Equal(map[string]string{
			"whole": "mi300x 192Gi false", "one-card": "mi300x 24Gi true", "virtual": "mi300x 192Gi false", "one-short": "mi300x 24Gi true",
			"mixed": "mi300x mixed mixed", "mi250": "mi250 64Gi false", "sick": "mi210 64Gi false", "cpu": "none none none", "stale": "",
		}))
		Expect(gpuQuota(ctx)).To(HaveExactElements("cpu-64c-256gi=0", "mi300x-8x24gi-128c-1536gi=8", "mi300x-64x24gi-128c-1536gi=0",
			"mi210-4x64gi-128c-1536gi=3", "mi250-8x64gi-128c-1536gi=8",
			"mi300x-1x192gi-128c-1536gi=1", "mi300x-24x24gi-5x192gi-128c-1536gi=0", mi300x+"=8"))
		queue, err := Latest(ctx, theQueue())()
		Expect(err).NotTo(HaveOccurred())
		Expect(new(NominalQuota(queue, "mi300x-64x24gi-128c-1536gi", "amd.com/cpx_nps4")).Value()).To(BeEquivalentTo(63))
		Eventually(ctx, warnings(ctx, stale)).Should(ConsistOf(HaveField("Message", ContainSubstring("inconsistent"))))
	})

	It("moves quota with the nodes, and makes no flavor, evicts nothing and keeps the queue active", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("busy").Node())
		job := SubmitPlainJob(ctx, "job", DefaultQueue, PlainGPUs("8"))
		pod := AwaitPlainPod(ctx, job)
		Expect(K8s.Get(ctx, client.ObjectKeyFromObject(job), job)).To(Succeed())
		generation := job.Generation
		flavors, err := flavorUIDs(ctx)
		Expect(err).NotTo(HaveOccurred())
		watcher, err := client.NewWithWatch(Box.Config, client.Options{Scheme: K8s.Scheme()})
		Expect(err).NotTo(HaveOccurred())
		versions, err := watcher.Watch(ctx, &kueue.ClusterQueueList{},
			client.MatchingFieldsSelector{Selector: fields.OneTermEqualSelector("metadata.name", DefaultQueue)})
		Expect(err).NotTo(HaveOccurred())
		defer versions.Stop()

		By("nodes joining and leaving")
		third := fleet.MI300X("third").Memory("1530Gi").Node()
		AddNodes(ctx, fleet.MI300X("second").Node(), third)
		awaitQuota(ctx, 24)
		Expect(K8s.Delete(ctx, third)).To(Succeed())
		awaitQuota(ctx, 16)
		By("cordons")
		Kubectl(ctx, "cordon", "busy", "second")
		awaitQuota(ctx, 0)
		Kubectl(ctx, "uncordon", "busy", "second")
		awaitQuota(ctx, 16)
		By("a sick GPU")
		setGPUs(ctx, "second", 8, 7)
		awaitQuota(ctx, 15)
		By("the device plugins restarting")
		setGPUs(ctx, "second", 8, 0)
		setGPUs(ctx, "busy", 0, 0)
		awaitQuota(ctx, 0)
		Expect(Latest(ctx, theQueue())()).
			To(HaveField("Spec.ResourceGroups", ConsistOf(HaveField("CoveredResources", ContainElement(fleet.GPU)))))
		setGPUs(ctx, "busy", 8, 8)
		awaitQuota(ctx, 8)
		setGPUs(ctx, "second", 8, 6)
		awaitQuota(ctx, 14)

		Expect(flavorUIDs(ctx)).To(Equal(flavors))
		Expect(Latest(ctx, pod)()).To(And(HaveField("Status.Phase", corev1.PodRunning), HaveField("DeletionTimestamp", BeNil())))
		Expect(Latest(ctx, job)()).To(HaveField("Generation", generation))
		for version := range versions.ResultChan() {
			queue := version.Object.(*kueue.ClusterQueue)
			Expect(meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive)).To(BeTrue())
			if quota := NominalQuota(queue, mi300x, fleet.GPU); quota.Value() == 14 {
				return
			}
		}
		Fail("the watch ended before the last change")
	})

	It("guesses no flavor for a node whose labels are late", func(ctx context.Context) {
		late := fleet.MI300X("late").Unlabelled().Node()
		Expect(K8s.Create(ctx, late)).To(Succeed())
		AddNodes(ctx, fleet.MI300X("a").Node(), fleet.MI300X("b").Node())
		Eventually(ctx, warnings(ctx, late)).Should(ConsistOf(HaveField("Message", ContainSubstring("node labeller"))))
		Expect(Latest(ctx, late)()).To(HaveField("Labels", Not(HaveKey(keys.NodeType))))
		awaitQuota(ctx, 16)

		Edit(ctx, late, func() { late.Labels = fleet.MI300X("late").Node().Labels })
		awaitQuota(ctx, 24)
		Expect(flavorUIDs(ctx)).To(HaveLen(1))
		// The node is written after the quota if its first patch meets a conflict.
		Eventually(ctx, Latest(ctx, late)).Should(HaveField("Annotations", Not(HaveKey(keys.Problem))))
	})

	It("retires a flavor only when no work holds it and no other queue names it", func(ctx context.Context) {
		node := fleet.MI300X("gpu").Node()
		AddNodes(ctx, node)
		job := SubmitPlainJob(ctx, "job", DefaultQueue, PlainGPUs("1"))
		AwaitPlainPod(ctx, job)
		theirs := QueueOnFlavor("theirs", mi300x)
		Expect(K8s.Create(ctx, theirs)).To(Succeed())

		Expect(Box.StartOperator(ctx, "excludeNodes: [kubernetes.io/hostname=gpu]")).To(Succeed())
		awaitQuota(ctx, 0)
		Expect(Latest(ctx, node)()).To(HaveField("Labels", Not(HaveKey(HavePrefix(keys.Prefix)))))
		Consistently(ctx, gpuQuota).WithContext(ctx).Should(HaveLen(1))

		Kubectl(ctx, "delete", "job", job.Name)
		Eventually(ctx, gpuQuota).WithContext(ctx).Should(BeEmpty())
		Consistently(ctx, Latest(ctx, theFlavor())).Should(HaveField("DeletionTimestamp", BeNil()))

		Expect(K8s.Delete(ctx, theirs)).To(Succeed())
		Eventually(ctx, flavorUIDs).WithContext(ctx).Should(BeEmpty())
	})

	It("waits for a terminating flavor whose shape comes back, and makes no twin", func(ctx context.Context) {
		node, flavor := fleet.MI300X("gpu").Node(), theFlavor()
		AddNodes(ctx, node)
		Edit(ctx, flavor, func() { flavor.Finalizers = append(flavor.Finalizers, "example.com/slow") })
		Expect(K8s.Delete(ctx, node)).To(Succeed())
		Eventually(ctx, Latest(ctx, flavor)).Should(HaveField("Finalizers", ConsistOf("example.com/slow")))

		node = fleet.MI300X("back").Node()
		Expect(K8s.Create(ctx, node)).To(Succeed())
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(keys.NodePool, mi300x)))
		Edit(ctx, flavor, func() { flavor.Finalizers = nil })

		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, PlainGPUs("1")))
		Expect(flavorUIDs(ctx)).To(And(HaveLen(1), HaveKeyWithValue(mi300x, Not(Equal(flavor.UID)))))
	})

	It("makes a deleted flavor, queue and Topology again under the same names", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node())
		topology := &kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"}}
		for _, object := range []client.Object{theFlavor(), theQueue(), topology} {
			Expect(K8s.Get(ctx, client.ObjectKeyFromObject(object), object)).To(Succeed())
			deleted := object.GetUID()
			Expect(K8s.Delete(ctx, object)).To(Succeed())
			if object == topology {
				// Kueue would hold it for as long as a flavor uses it.
				Edit(ctx, topology, func() { topology.Finalizers = nil })
			}
			Eventually(ctx, Latest(ctx, object)).Should(HaveField("UID", Not(Equal(deleted))))
			awaitQuota(ctx, 8)
		}
		Expect(AwaitPlainPod(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, PlainGPUs("1"))).Spec.NodeSelector).
			To(HaveKeyWithValue(keys.NodePool, mi300x))
	})

	It("leaves an admin's objects alone, even those with our names", func(ctx context.Context) {
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Kubectl(ctx, "delete", "clusterqueue/kaiwo", "topology/kaiwo")
		theirs := []client.Object{
			&kueue.Topology{
				ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"},
				Spec:       kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: "example.com/hall"}}},
			},
			theFlavor(), QueueOnFlavor(DefaultQueue, mi300x), QueueOnFlavor("team", mi300x),
		}
		for _, object := range theirs {
			Expect(K8s.Create(ctx, object)).To(Succeed())
		}
		// Otherwise the specs that follow would find our Topology under its second name.
		DeferCleanup(func(ctx context.Context) {
			ResetCluster(ctx)
			Kubectl(ctx, "delete", "topology/kaiwo-2")
		})
		Expect(Box.StartOperator(ctx, "")).To(Succeed())

		Expect(K8s.Create(ctx, fleet.MI300X("gpu").Node())).To(Succeed())
		ours := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: mi300x + "-2"}}
		Eventually(ctx, Latest(ctx, ours)).Should(HaveField("Spec.TopologyName", HaveValue(BeEquivalentTo("kaiwo-2"))))
		Eventually(ctx, warnings(ctx, ours)).
			Should(ConsistOf(HaveField("Message", ContainSubstring("did not make the ClusterQueue kaiwo"))))
		Kubectl(ctx, "delete", "node", "gpu")
		Eventually(ctx, flavorUIDs).WithContext(ctx).Should(HaveLen(1))

		for _, object := range theirs {
			Expect(Latest(ctx, object)()).To(And(
				HaveField("Generation", BeEquivalentTo(1)), HaveField("Labels", BeEmpty()), HaveField("Annotations", BeEmpty())))
		}
	})

	It("keeps an admin's edits to the default queue, but for its resource groups", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node())
		queue := theQueue()
		DeferCleanup(func(ctx context.Context) {
			Edit(ctx, queue, func() { queue.Spec.QueueingStrategy = kueue.BestEffortFIFO })
		})
		Edit(ctx, queue, func() { queue.Spec.QueueingStrategy, queue.Spec.ResourceGroups = kueue.StrictFIFO, nil })
		awaitQuota(ctx, 8)
		Expect(Latest(ctx, queue)()).To(HaveField("Spec.QueueingStrategy", kueue.StrictFIFO))
	})

	It("serves 20 shapes, and at 70 keeps the queue working and reports those left out", Slow, func(ctx context.Context) {
		var nodes []*corev1.Node
		for i := range 70 {
			nodes = append(nodes, fleet.CPU(fmt.Sprint("cpu-", i)).CPUs(fmt.Sprint(i+1)).Node())
		}
		AddNodes(ctx, nodes[:20]...)
		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "at-20", DefaultQueue, PlainCPUs("1")))
		local := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: DefaultQueue}}
		Eventually(ctx, Latest(ctx, local)).Should(HaveField("Status.FlavorsReservation", HaveLen(20)))

		for _, node := range nodes[20:] {
			Expect(K8s.Create(ctx, node)).To(Succeed())
		}
		var leftOut []kueue.ResourceFlavor
		Eventually(ctx, func(g Gomega) {
			var flavors kueue.ResourceFlavorList
			g.Expect(K8s.List(ctx, &flavors)).To(Succeed())
			g.Expect(flavors.Items).To(ContainElement(HaveField("Annotations", HaveKey(keys.Problem)), &leftOut))
			g.Expect(leftOut).To(HaveLen(6))
		}).Should(Succeed())
		Eventually(ctx, warnings(ctx, &leftOut[0])).Should(ConsistOf(HaveField("Message", ContainSubstring("left out"))))
		Eventually(ctx, Latest(ctx, local)).Should(HaveField("Status.FlavorsReservation", HaveLen(64)))
		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "at-70", DefaultQueue, PlainCPUs("1")))
	})

	It("writes nothing to an unchanged cluster, also after heartbeats and a restart", func(ctx context.Context) {
		node, unreadable := fleet.MI300X("gpu").Memory("1584563988Ki").Node(), fleet.MI300XStale("stale").Node()
		Expect(K8s.Create(ctx, unreadable)).To(Succeed())
		AddNodes(ctx, node, fleet.MI300XCPX("split").Node(), fleet.CPU("cpu").CPUs("7910m").Node())
		Eventually(ctx, warnings(ctx, unreadable)).Should(HaveLen(1))
		// The API server's counters also show a write that changes nothing.
		counters := regexp.MustCompile(
			`(?m)^apiserver_request_total\{.*resource="(nodes|resourceflavors|clusterqueues|topologies)"` +
				`.*subresource="",verb="(POST|PATCH|DELETE)".*$`)
		writes := func() []string { return counters.FindAllString(Kubectl(ctx, "get", "--raw", "/metrics"), -1) }
		before := writes()
		Expect(before).NotTo(BeEmpty())

		Kubectl(ctx, "patch", "node", node.Name, "--subresource=status", "--patch",
			`{"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]}}`)
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		By("seeing a LocalQueue made, which shows that the controllers run again")
		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "job", DefaultQueue, PlainGPUs("1")))

		Consistently(ctx, writes).Should(Equal(before))
		Expect(warnings(ctx, unreadable)()).To(HaveLen(1))
	})
})
