package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A workload's field", func() {
	It("requiredTopologyLabel keeps a gang in one rack", func(ctx context.Context) {
		in := func(name, rack string) *corev1.Node { return fleet.MI300X(name).Label(keys.TopologyRack, rack).Node() }
		AddNodes(ctx, in("left-1", "left"), in("middle-1", "middle"), in("right-1", "right"), in("right-2", "right"))
		const pair = "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}, "

		first := RunJob(ctx, "first", pair+"requiredTopologyLabel: kaiwo/topology-rack")
		Expect(PodsOf(ctx, first)).To(ConsistOf(RunOn("right", 8), RunOn("right", 8)))
		second := SubmitJob(ctx, "second", pair+"requiredTopologyLabel: "+keys.TopologyRack)
		Eventually(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "GPUsScattered", "within one "+keys.TopologyRack))
		RunJob(ctx, "relaxed", pair+"preferredTopologyLabel: "+keys.TopologyRack)

		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "astray", pair+"preferredTopologyLabel: zone"))).Should(
			BeIn(kaiwo.StateError, "TopologyLevelNotFound", keys.TopologyBlock, keys.TopologyRack, corev1.LabelHostname))
	})

	It("storage makes PVCs that go with the workload, and never mounts someone else's", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("node").Node())
		ApplyYAML(ctx,
			"# YAML\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: train-hf}, "+
				"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		job := SubmitJob(ctx, "train",
			"gpus: 1, storage: {storageEnabled: true, storageClassName: fast, data: {storageSize: 1Ti}, huggingFace: {storageSize: 50Gi}}")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "NameTaken", "PersistentVolumeClaim called train-hf"))

		Kubectl(ctx, "delete", "pvc", "train-hf")
		By("saying so while nothing provisions them")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateStarting, "PodsNotStarting", "PersistentVolumeClaim"))
		pvcs := func() string {
			return Kubectl(ctx, "get", "pvc", "-o",
				`jsonpath={range .items[*]}{.metadata.name} {.spec.resources.requests.storage} `+
					`{.spec.storageClassName} {.spec.accessModes[0]};{end}`)
		}
		Expect(pvcs()).To(Equal("train-data 1Ti fast ReadWriteMany;train-hf 50Gi fast ReadWriteMany;"))
		Kubectl(ctx, "delete", "kaiwojob", "train")
		Eventually(pvcs).Should(BeEmpty())
	})

	DescribeTable("is refused by name", func(ctx context.Context, kind, spec, want string) {
		Expect(TryApply(ctx, KaiwoManifest(kind, "bad", spec))).To(MatchError(MatchRegexp(want)))
	},
		Entry(nil, "KaiwoJob", "duration: 2w", "spec.duration.*must be a time with a unit"),
		Entry(nil, "KaiwoJob", "storage: {storageEnabled: true, data: {storageSize: 1Gi, download: {s3: [{endpointUrl: x}]}}}",
			`spec.storage.data.download.s3\[0\].buckets: Required`),
		Entry(nil, "KaiwoJob", "storage: {storageEnabled: true, huggingFace: {storageSize: 1Gi, preCacheRepos: [{repo: x}]}}",
			`spec.storage.huggingFace.preCacheRepos\[0\].*unknown field "repo"`),
		Entry(nil, "KaiwoService", "serveConfigV2: x", "spec.serveConfigV2.*ray: true"),
		Entry(nil, "KaiwoService", "ray: true", "spec.serveConfigV2: Required"),
	)
})
