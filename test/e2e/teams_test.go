package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Plain Jobs in a queue with a guarantee", DependsOnKueue, func() {
	addQueue := func(ctx context.Context, name, annotations, spec string) {
		GinkgoHelper()
		ApplyYAML(ctx, KueueManifest("ClusterQueue", name+", annotations: {"+annotations+"}", "spec: {"+spec+"}"))
		Kubectl(ctx, "wait", "--for=jsonpath={.spec.resourceGroups}", "clusterqueue/"+name)
	}
	expectJobOn := func(ctx context.Context, node, limits string) {
		GinkgoHelper()
		ApplyYAML(ctx, fmt.Sprintf(`# YAML
{apiVersion: batch/v1, kind: Job, metadata: {name: plain, labels: {kueue.x-k8s.io/queue-name: team}}, spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: main, image: main, resources: {limits: {%s}}}]}}}}`, limits))
		Eventually(ctx, RunningPods).Should(Equal(1))
		Expect(LivePods(ctx, nil)).To(ConsistOf(HaveField("Spec.NodeName", node)))
	}
	const guarantee = keys.QuotaGPUs + ": 'mi300x: 8'"

	BeforeEach(func(ctx context.Context) {
		AddNodes(ctx, fleet.CPU("cpu").Node(), fleet.MI300A("small").Node(), fleet.MI300X("own").Node())
	})

	It("take its own GPUs before they borrow smaller ones", func(ctx context.Context) {
		addQueue(ctx, "team", guarantee, "cohortName: kaiwo, namespaceSelector: {}")
		expectJobOn(ctx, "own", "amd.com/gpu: 8")
	})

	It("run on the CPU nodes that a second queue of its cohort keeps for them", func(ctx context.Context) {
		addQueue(ctx, "team-cpu", keys.QuotaShare+": 50%, "+keys.QuotaFlavors+": 'cpu-*'", "cohortName: team")
		addQueue(ctx, "team", guarantee, "cohortName: team, namespaceSelector: {}")
		expectJobOn(ctx, "cpu", "cpu: 16")
	})
})
