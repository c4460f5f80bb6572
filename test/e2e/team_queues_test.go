package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A team's queue with a share", DependsOnKueue, func() {
	const large, small = "mi300x-8x192gi-128c-1536gi", "mi300a-8x128gi-128c-1536gi"

	queue := func(name string) *kueue.ClusterQueue {
		return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	haveGPUs := func(want map[string]int64) OmegaMatcher {
		return WithTransform(func(queue *kueue.ClusterQueue) map[string]int64 {
			gpus := map[string]int64{}
			for _, group := range queue.Spec.ResourceGroups {
				for _, entry := range group.Flavors {
					quota := NominalQuota(queue, string(entry.Name), fleet.GPU)
					gpus[string(entry.Name)] = quota.Value()
				}
			}
			return gpus
		}, Equal(want))
	}

	It("follows the nodes, keeps the admin's fields, and lets a flavor retire", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("large-1").Node(), fleet.MI300A("small").Node())
		Kubectl(ctx, "apply", "--filename", "../../config/samples/more/team-queue.yaml")
		team := queue("research")
		Eventually(ctx, Latest(ctx, team)).Should(haveGPUs(map[string]int64{large: 2, small: 2}))
		Eventually(ctx, Latest(ctx, queue(DefaultQueue))).Should(haveGPUs(map[string]int64{large: 6, small: 6}))
		Edit(ctx, team, func() { team.Spec.QueueingStrategy = kueue.StrictFIFO })
		fields := team.Spec.DeepCopy()

		By("borrowing beyond its share within the cohort")
		RunJob(ctx, "train", "clusterQueue: research, gpuResources: {count: 8, models: [mi300x]}")

		Expect(K8s.Create(ctx, fleet.MI300X("large-2").Node())).To(Succeed())
		Kubectl(ctx, "delete", "node", "small")
		Eventually(ctx, Latest(ctx, team)).Should(haveGPUs(map[string]int64{large: 4}))
		Eventually(func() string { return Kubectl(ctx, "get", "resourceflavors", "-o", "name") }).ShouldNot(ContainSubstring(small))
		fields.ResourceGroups = team.Spec.ResourceGroups
		Expect(team.Spec).To(Equal(*fields))
	})

	It("is held to its share without a cohort, and a share past 100% is reported and not applied", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("large").Node(), fleet.MI300A("small").Node())
		first, second := queue("first"), queue("second")
		first.Annotations = map[string]string{keys.QuotaShare: "75%", keys.QuotaFlavors: "mi300x-*"}
		second.Annotations = map[string]string{keys.QuotaShare: "50%"}
		for _, team := range []*kueue.ClusterQueue{first, second} {
			team.Spec.NamespaceSelector = &metav1.LabelSelector{}
			Expect(K8s.Create(ctx, team)).To(Succeed())
		}
		Eventually(ctx, EventsOf(ctx, second)).Should(ContainElement(MatchRegexp("^ShareNotApplied: .*75% of " + large)))
		Expect(Latest(ctx, second)()).To(haveGPUs(map[string]int64{}))
		Eventually(ctx, Latest(ctx, first)).Should(haveGPUs(map[string]int64{large: 6}))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "wide", "clusterQueue: first, gpus: 7"))).
			Should(BeIn(kaiwo.StateError, "QuotaTooSmall", "at most 6"))

		By("making work wait, and not fail, while the node is cordoned")
		Kubectl(ctx, "cordon", "large")
		Eventually(ctx, Latest(ctx, first)).Should(haveGPUs(map[string]int64{large: 0}))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "train", "clusterQueue: first, gpus: 6"))).
			Should(BeIn(kaiwo.StatePending, "NodesUnavailable"))

		Kubectl(ctx, "annotate", "clusterqueue", "first", "--overwrite", keys.QuotaShare+"=50%")
		Eventually(ctx, Latest(ctx, second)).
			Should(And(haveGPUs(map[string]int64{large: 0, small: 4}), HaveField("Annotations", Not(HaveKey(keys.Problem)))))
	})
})
