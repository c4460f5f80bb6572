package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("An image for each vendor", func() {
	// This takes 1 × MI300X, or with more waste 3 × H100.
	const eitherVendor = "images: {amd: for-amd, nvidia: for-nvidia}, gpuResources: {totalVram: 190Gi}"
	haveImage := func(image string) OmegaMatcher {
		return HaveField("Spec.Containers", HaveEach(HaveField("Image", image)))
	}

	DescribeTable("lets work that waits for AMD's GPUs start on NVIDIA's", func(ctx context.Context, spec string, pods int) {
		AddNodes(ctx, fleet.MI300X("amd").Node(), fleet.H100("nvidia").Node(), fleet.CPU("cpu").Node())
		RunJob(ctx, "on-amd", "gpus: 8")
		onNVIDIA := RunJob(ctx, "on-nvidia", "gpus: 8, gpuVendor: nvidia")
		job := SubmitJob(ctx, "train", eitherVendor+spec)
		Eventually(func() ([]kueue.Workload, error) {
			var standbys kueue.WorkloadList
			err := K8s.List(ctx, &standbys, client.InNamespace(Namespace), client.HasLabels{keys.Standby})
			return standbys.Items, err
		}).Should(HaveLen(1))
		Expect(Latest(ctx, job)()).To(HaveField("Status.GPU.Vendor", kaiwo.AMD))
		Eventually(Box.Kaiwo(ctx, "explain", "--namespace", Namespace, "kaiwojob/train").Run).Should(HaveField("Stdout", MatchRegexp(
			`(?s)Waits for: +1 × amd.com/gpu.*Held by: +KaiwoJob \S+/on-amd \(8,.*Or for: +3 × nvidia.com/gpu.*1 of 1.*/on-nvidia \(8,`)))

		EndPods(ctx, onNVIDIA, "0")
		Eventually(ctx, Latest(ctx, job)).Should(
			And(BeRunning(), HaveField("Status.Moves", BeZero()), HaveField("Status.GPU.Model", "h100")))
		Eventually(ctx, PodsOf).WithArguments(job).Should(
			And(HaveLen(pods), HaveEach(haveImage("for-nvidia")), ContainElement(RunWith("3", "nvidia.com/gpu", "nvidia"))))
	},
		Entry("as a Job", "", 1),
		Entry("on Ray, with its head and submitter", Slow, ", ray: true, entrypoint: a", 3),
	)

	It("keeps a service on its vendor's GPUs through an edit, for as long as that has an image", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("amd").Node(), fleet.H100("nvidia").Node())
		for _, step := range []struct {
			images, image string
			runs          OmegaMatcher
		}{
			{"nvidia: one", "one", RunWith("3", "nvidia.com/gpu", "nvidia")},
			{"nvidia: two, amd: three", "two", RunWith("3", "nvidia.com/gpu", "nvidia")},
			{"amd: three", "three", RunOn("amd", 1)},
		} {
			service := SubmitService(ctx, "gpuResources: {totalVram: 190Gi}, images: {"+step.images+"}")
			Eventually(ctx, PodsOf).WithArguments(service).Should(ConsistOf(And(haveImage(step.image), step.runs)))
		}
	})
})
