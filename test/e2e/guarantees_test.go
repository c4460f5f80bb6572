package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A team with a guarantee", DependsOnKueue, func() {
	const twoNodes = "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}, clusterQueue: "

	addTeam := func(ctx context.Context, name string, more map[string]string) *kueue.ClusterQueue {
		GinkgoHelper()
		team := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: more}, Spec: kueue.ClusterQueueSpec{
			CohortName: "kaiwo", NamespaceSelector: &metav1.LabelSelector{},
			Preemption: &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptionPolicyAny},
		}}
		metav1.SetMetaDataAnnotation(&team.ObjectMeta, keys.QuotaGPUs, "mi300x: 16")
		Expect(K8s.Create(ctx, team)).To(Succeed())
		Eventually(ctx, Latest(ctx, team)).Should(HaveField("Annotations", HaveKey(keys.QuotaApplied)))
		return team
	}

	It("reclaims its GPUs for a Ray job, whose head borrows nothing", func(ctx context.Context) {
		AddNodes(ctx, fleet.CPU("cpu").Node(), fleet.MI300X("gpu-0").Node(), fleet.MI300X("gpu-1").Node())
		addTeam(ctx, "a", nil)
		borrower := RunJob(ctx, "borrower", twoNodes+DefaultQueue)
		job := RunJob(ctx, "train", "ray: true, entrypoint: a, replicas: 2, gpuResources: {count: 8}, clusterQueue: a")
		Eventually(ctx, Latest(ctx, borrower)).Should(BeIn(kaiwo.StatePending, "Preempted"))
		Eventually(ctx, PodsOf).WithArguments(job).Should(And(HaveLen(4), HaveEach(HaveField("Spec.NodeName", HavePrefix("gpu-")))))
	})

	It("takes its own GPUs before it borrows some that waste less", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI325X("less-waste").Node(), fleet.MI300X("gpu-0").Node(), fleet.MI300X("gpu-1").Node())
		addTeam(ctx, "a", nil)
		job := RunJob(ctx, "train", "gpuResources: {totalVram: 1000Gi}, clusterQueue: a")
		Expect(PodsOf(ctx, job)).To(ConsistOf(HaveField("Spec.NodeName", HavePrefix("gpu-"))))
	})

	It("borrows, reclaims and keeps to its limits, as one of three on 48 GPUs", func(ctx context.Context) {
		nodes := make([]*corev1.Node, 6)
		for i := range nodes {
			nodes[i] = fleet.MI300X(fmt.Sprint("gpu-", i)).Node()
		}
		AddNodes(ctx, nodes...)
		addTeam(ctx, "a", nil)
		addTeam(ctx, "b", nil)
		c := addTeam(ctx, "c", map[string]string{keys.QuotaBorrow: "0%", keys.QuotaLend: "0%"})

		own, borrowed := RunJob(ctx, "a-1", twoNodes+"a"), RunJob(ctx, "a-2", twoNodes+"a")
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "a-3", twoNodes+"a"))).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "c-wide", "gpuResources: {count: 8}, job: {spec: {parallelism: 3}}, clusterQueue: c"))).
			Should(BeIn(kaiwo.StateError, "QuotaTooSmall"))
		RunJob(ctx, "c-1", twoNodes+"c")
		RunJob(ctx, "b-1", twoNodes+"b")
		// Kueue may take back either of the borrower's jobs.
		Eventually(func(g Gomega) {
			g.Expect(Latest(ctx, own)()).NotTo(BeNil())
			g.Expect(Latest(ctx, borrowed)()).NotTo(BeNil())
			g.Expect([]*kaiwo.KaiwoJob{own, borrowed}).To(ConsistOf(BeRunning(), BeIn(kaiwo.StatePending, "Preempted")))
		}).Should(Succeed())

		Kubectl(ctx, "cordon", "gpu-0")
		Eventually(ctx, EventsOf(ctx, c)).Should(ContainElement(MatchRegexp("^GuaranteeNotMet: .*8 of its 16 mi300x")))
	})

	It("gets its whole GPUs although a borrower asks a policy for partitions", Slow, func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 3, AsIs)
		addTeam(ctx, "a", nil)
		const splitNode = "gpuResources: {count: 48, partitioned: true}"
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "first", splitNode))).WithTimeout(3 * time.Minute).Should(BeRunning())
		second := SubmitJob(ctx, "second", splitNode)
		Eventually(ctx, Latest(ctx, second)).Should(HaveField("Status.Status", kaiwo.StatePending))
		// The policy would have decided by now.
		Consistently(ctx, DecisionsOf).WithArguments(policy).WithTimeout(4 * time.Second).Should(HaveLen(1))
		RunJob(ctx, "mine", twoNodes+"a")
	})
})
