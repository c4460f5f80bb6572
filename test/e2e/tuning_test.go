package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Work that asks for a tuning", func() {
	const older, newer = "skyhook.nvidia.com/status_fast", "nodewright.nvidia.com/status_fast"
	const whole = "gpuResources: {count: 8, models: [h100], tuning: fast}"

	It("runs where it is complete under either prefix, and holds no quota while only other nodes are free", func(ctx context.Context) {
		stale := fleet.H100("stale").Label(older, "complete").Label(newer, "in_progress").Node()
		AddNodes(ctx, fleet.H100("untuned").Node(), stale, fleet.H100("older").Label(older, "complete").Node(),
			fleet.H100("newer").Label(newer, "complete").Node())
		first, second := RunJob(ctx, "first", whole), RunJob(ctx, "second", whole)
		Expect(append(PodsOf(ctx, first), PodsOf(ctx, second)...)).
			To(ConsistOf(RunWith("8", fleet.NVIDIAGPU, "older"), RunWith("8", fleet.NVIDIAGPU, "newer")))

		third := SubmitJob(ctx, "third", whole)
		Eventually(ctx, Latest(ctx, third)).Should(BeIn(kaiwo.StatePending, "GPUsInUse", "tuned"))
		child := &batchv1.Job{ObjectMeta: Named("third")}
		Eventually(ctx, Latest(ctx, child)).Should(HaveField("UID", Not(BeEmpty())))
		AwaitKueueRefusal(ctx, child, "")

		Edit(ctx, stale, func() { stale.Labels[newer] = "complete" })
		Eventually(ctx, PodsOf).WithArguments(third).Should(ConsistOf(RunWith("8", fleet.NVIDIAGPU, "stale")))
	})

	It("is an error while no node has it, and waits while it is under way", func(ctx context.Context) {
		node := fleet.H100("gpu").Node()
		AddNodes(ctx, node)
		job := SubmitJob(ctx, "train", whole)
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "TuningNotFound", "status for fast"))
		Edit(ctx, node, func() { node.Labels[older] = "in_progress" })
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "NodesUnavailable", "tuning fast is not complete"))
		Edit(ctx, node, func() { node.Labels[older] = "complete" })
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("is kept out of a flavor in which Kueue cannot tell tuned nodes from others", func(ctx context.Context) {
		AddNodes(ctx, fleet.H100("tuned").Label(newer, "complete").Node(), fleet.H100("untuned").Node())
		Expect(K8s.Create(ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "any"}})).To(Succeed())
		ApplyYAML(ctx, `# YAML
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team},
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu, memory, nvidia.com/gpu],
  flavors: [{name: any, resources: [{name: cpu, nominalQuota: 256},
    {name: memory, nominalQuota: 3Ti}, {name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}`)
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "train", whole+", clusterQueue: team"))).
			Should(BeIn(kaiwo.StateError, "TuningNotFound", "cannot tell them apart"))
	})
})
