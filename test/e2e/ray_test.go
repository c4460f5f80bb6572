package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Ray", DependsOnKueue, func() {
	const serveConfig = "serveConfigV2: 'applications: [{name: %s, import_path: a.b}]'"

	rayPods := func(ctx context.Context, role string) []corev1.Pod {
		return LivePods(ctx, client.MatchingLabels{"ray.io/node-type": role})
	}
	startWith := func(flag string) OmegaMatcher {
		return WithTransform(func(pod corev1.Pod) []string { return pod.Spec.Containers[0].Args }, ContainElement(ContainSubstring(flag)))
	}
	submitters := client.MatchingLabels{"batch.kubernetes.io/job-name": "train"}
	endRayJob := func(ctx context.Context, code string) {
		GinkgoHelper()
		Eventually(ctx, LivePods).WithArguments(submitters).Should(HaveLen(1))
		Kubectl(ctx, "annotate", "rayjob", "train", sandbox.ExitAnnotation+"="+code)
		Kubectl(ctx, "annotate", "pod", LivePods(ctx, submitters)[0].Name, sandbox.ExitAnnotation+"=0")
	}

	It("runs gpus: 14 as 2 × 7 with the head on a CPU node, through to COMPLETE", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu-1").Node(), fleet.MI300X("gpu-2").Node(), fleet.CPU("cpu").Node())
		job := RunJob(ctx, "train", "ray: true, gpus: 14, entrypoint: python train.py")
		Expect(job.Status.GPU).To(And(HaveField("Count", int32(7)), HaveField("Replicas", int32(2))))
		Expect(rayPods(ctx, "worker")).To(ConsistOf(And(RunOn("gpu", 7), startWith("--num-gpus=7")), RunOn("gpu", 7)))
		Expect(rayPods(ctx, "head")).To(ConsistOf(And(RunOn("cpu", 0), startWith("--num-gpus=0"))))
		Eventually(ctx, LivePods).WithArguments(submitters).Should(ConsistOf(RunOn("cpu", 0)))

		endRayJob(ctx, "0")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, rayPods).WithArguments("worker").Should(BeEmpty())
	})

	It("gives every worker group partitions that Ray counts, on a cluster with nothing else, and reports a failure",
		func(ctx context.Context) {
			AddNodes(ctx, fleet.MI300XCPXOneShort("split").Node())
			job := RunJob(ctx, "train",
				"gpuResources: {count: 2, partitioned: true}, "+
					"rayJob: {spec: {entrypoint: a, rayClusterSpec: {workerGroupSpecs: [{groupName: a, replicas: 2}, {groupName: b}]}}}")
			Expect(rayPods(ctx, "worker")).To(And(HaveLen(3), HaveEach(startWith("--num-gpus=2"))))
			Expect(rayPods(ctx, "head")).To(ConsistOf(And(RunOn("split", 0), startWith("--num-gpus=0"))))

			endRayJob(ctx, "3")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateFailed, "AppFailed", "exit code 3"))
		})

	It("gives a waiting job the pool that frees", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("big").Node())
		RunJob(ctx, "small", "gpuResources: {count: 8, models: [mi300a]}")
		RunJob(ctx, "big", "gpuResources: {count: 8, models: [mi300x]}")
		job := SubmitJob(ctx, "train", "ray: true, replicas: 2, gpuResources: {totalVram: 380Gi}, entrypoint: a")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "mi300x"))

		Kubectl(ctx, "delete", "kaiwojob", "small")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(rayPods(ctx, "worker")).To(ConsistOf(RunOn("small", 3), RunOn("small", 3)))
	})

	It("gives a suspended job's GPUs back, and runs it again when it is resumed or retried", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		job := RunJob(ctx, "train", "ray: true, gpus: 8, entrypoint: a")
		tell := func(command string) {
			GinkgoHelper()
			Expect(Box.Kaiwo(ctx, command, "train", "--namespace", Namespace).Run()).Error().NotTo(HaveOccurred())
		}
		// runsAnew waits for a worker that is not an earlier one.
		workers := []types.UID{rayPods(ctx, "worker")[0].UID}
		runsAnew := func(attempt int32) {
			GinkgoHelper()
			Eventually(ctx, rayPods).WithArguments("worker").
				Should(ConsistOf(And(RunOn("gpu", 8), HaveField("UID", Not(BeElementOf(workers))))))
			Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Attempt", attempt)))
			workers = append(workers, rayPods(ctx, "worker")[0].UID)
		}

		tell("suspend")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeIn(kaiwo.StatePending, "Suspended"), HaveField("Status.Holding", BeNil())))
		EndPods(ctx, RunJob(ctx, "other", "gpus: 8"), "0")
		Expect(rayPods(ctx, "head")).To(BeEmpty())
		tell("resume")
		runsAnew(0)

		By("retrying it while it runs, and after it has failed")
		tell("retry")
		runsAnew(1)
		endRayJob(ctx, "3")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateFailed, "AppFailed"))
		tell("retry")
		runsAnew(2)
	})

	It("starts a queued service when quota frees, and takes a new config, scale and image", Slow, func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		RunJob(ctx, "hog", "gpus: 8")
		spec := func(application, image string) string {
			return "ray: true, gpuResources: {count: 4}, image: " + image + ", " + fmt.Sprintf(serveConfig, application)
		}
		service := SubmitService(ctx, spec("one", "old"))
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		Kubectl(ctx, "delete", "kaiwojob", "hog")
		Kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=1m", "kaiwoservice/serve")
		worker := rayPods(ctx, "worker")[0]

		SubmitService(ctx, spec("two", "old"))
		Kubectl(ctx, "wait", "--for=jsonpath={.status.activeServiceStatus.applicationStatuses.two.status}=RUNNING", "rayservice/serve")
		Expect(rayPods(ctx, "worker")).To(ConsistOf(HaveField("UID", worker.UID)))

		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=2")
		Eventually(ctx, Latest(ctx, service)).
			Should(And(BeIn(kaiwo.StateRunning, "Running", "3 of 3"), HaveField("Status.Replicas", int32(2))))
		SubmitService(ctx, spec("two", "new"))
		Eventually(ctx, rayPods).WithArguments("worker").
			Should(And(HaveLen(2), HaveEach(And(RunOn("gpu", 4), HaveField("Spec.Containers", ConsistOf(HaveField("Image", "new")))))))
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, rayPods).WithArguments("worker").Should(BeEmpty())
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "Running", "1 of 1"))
	})

	const cluster = `headGroupSpec: {template: {spec: {containers: [{name: head, image: x, resources: {requests: {cpu: 1}}}]}}},
		workerGroupSpecs: [{groupName: gpus, replicas: 2, template: {spec: {containers: [{name: worker, image: x}]}}}]`
	DescribeTable("expands an annotated object, and sending it again rolls nothing", func(ctx context.Context, kind, spec string) {
		AddNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node(), fleet.CPU("cpu").Node())
		manifest := fmt.Sprintf("# YAML\n{apiVersion: ray.io/v1, kind: %s, metadata: {name: train, "+
			"labels: {%s: kaiwo}, annotations: {%s: 'totalVram: 230Gi'}}, spec: {%s}}",
			kind, keys.KueueQueue, keys.GPUResources, spec)
		ApplyYAML(ctx, manifest)
		Eventually(ctx, rayPods).WithArguments("worker").Should(ConsistOf(RunOn("small", 2), RunOn("small", 2)))
		Eventually(ctx, rayPods).WithArguments("head").Should(ConsistOf(RunOn("cpu", 0)))
		if kind == "RayJob" {
			Eventually(ctx, LivePods).WithArguments(submitters).Should(ConsistOf(RunOn("cpu", 0)))
		}
		Expect(Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..resourceUsage.amd\.com/gpu}`)).To(Equal("4"))

		before := rayPods(ctx, "worker")
		AddNodes(ctx, fleet.MI325X("better").Node())
		ApplyYAML(ctx, manifest)
		Consistently(ctx, rayPods).WithArguments("worker").
			Should(ConsistOf(HaveField("UID", before[0].UID), HaveField("UID", before[1].UID)))

		By("replacing a worker while the operator is down")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Kubectl(ctx, "delete", "pod", before[0].Name)
		Eventually(ctx, rayPods).WithArguments("worker").Should(HaveLen(2))
	},
		Entry("a RayCluster", "RayCluster", cluster),
		Entry("a RayJob", "RayJob", "entrypoint: a, shutdownAfterJobFinishes: true, rayClusterSpec: {"+cluster+"}"),
		Entry("a RayService", "RayService", fmt.Sprintf(serveConfig, "one")+", rayClusterConfig: {"+cluster+"}"),
	)

	It("says that KubeRay is missing, and needs no restart when it comes, on a cluster that lacks DRA too",
		Slow, func(ctx context.Context) {
			bare, err := sandbox.Start(ctx,
				sandbox.Options{Dir: GinkgoT().TempDir(), Fleet: "../fleet/demo.yaml", WithoutDRA: true, SingleThreaded: true})
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(bare.Stop)
			_, err = bare.Kubectl(ctx, "get", "resourceslices").Run()
			Expect(err).To(MatchError(ContainSubstring("doesn't have a resource type")))
			Expect(bare.Kaiwo(ctx, "gpus").Run()).To(And(HaveField("Stdout", ContainSubstring("mi300x")), HaveField("Stderr", BeEmpty())))
			Expect(
				bare.Kubectl(ctx, "apply", "-f", "-").Stdin(KaiwoManifest("KaiwoJob", "train", "ray: true, gpus: 1, entrypoint: a")).Run()).
				Error().NotTo(HaveOccurred())
			status := func() (string, error) {
				output, err := bare.Kubectl(ctx, "get", "kaiwojob", "train", "-o", "wide").Run()
				return output.Stdout, err
			}
			Eventually(status).Should(MatchRegexp("ERROR .*KubeRayNotFound .*install KubeRay"))
			Expect(bare.InstallKubeRay(ctx)).To(Succeed())
			Eventually(status).WithTimeout(2 * time.Minute).Should(ContainSubstring("RUNNING"))
		})
})
