package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Ray", func() {
	const serveConfig = "serveConfigV2: 'applications: [{name: %s, import_path: a.b}]'"

	rayPods := func(ctx context.Context, role string) []corev1.Pod {
		return livePods(ctx, client.MatchingLabels{"ray.io/node-type": role})
	}
	startWith := func(flag string) OmegaMatcher {
		return WithTransform(func(pod corev1.Pod) []string { return pod.Spec.Containers[0].Args }, ContainElement(ContainSubstring(flag)))
	}
	submitters := client.MatchingLabels{"batch.kubernetes.io/job-name": "train"}
	endRayJob := func(ctx context.Context, code string) {
		GinkgoHelper()
		Eventually(ctx, livePods).WithArguments(submitters).Should(HaveLen(1))
		kubectl(ctx, "annotate", "rayjob", "train", sandbox.ExitAnnotation+"="+code)
		kubectl(ctx, "annotate", "pod", livePods(ctx, submitters)[0].Name, sandbox.ExitAnnotation+"=0")
	}

	It("runs gpus: 14 as 2 × 7 with the head on a CPU node, through to COMPLETE", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("gpu-1").Node(), fleet.MI300X("gpu-2").Node(), fleet.CPU("cpu").Node())
		job := runJob(ctx, "train", "ray: true, gpus: 14, entrypoint: python train.py")
		Expect(job.Status.GPU).To(And(HaveField("Count", int32(7)), HaveField("Replicas", int32(2))))
		Expect(rayPods(ctx, "worker")).To(ConsistOf(And(runOn("gpu", 7), startWith("--num-gpus=7")), runOn("gpu", 7)))
		Expect(rayPods(ctx, "head")).To(ConsistOf(And(runOn("cpu", 0), startWith("--num-gpus=0"))))
		Eventually(ctx, livePods).WithArguments(submitters).Should(ConsistOf(runOn("cpu", 0)))

		endRayJob(ctx, "0")
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, rayPods).WithArguments("worker").Should(BeEmpty())
	})

	It("gives every worker group partitions that Ray counts, on a cluster with nothing else, and reports a failure", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300XCPXOneShort("split").Node())
		job := runJob(ctx, "train", "gpuResources: {count: 2, partitioned: true}, rayJob: {spec: {entrypoint: a, rayClusterSpec: {workerGroupSpecs: [{groupName: a, replicas: 2}, {groupName: b}]}}}")
		Expect(rayPods(ctx, "worker")).To(And(HaveLen(3), HaveEach(startWith("--num-gpus=2"))))
		Expect(rayPods(ctx, "head")).To(ConsistOf(And(runOn("split", 0), startWith("--num-gpus=0"))))

		endRayJob(ctx, "3")
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateFailed, "AppFailed", "exit code 3"))
	})

	It("moves a waiting job to the pool that frees", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("big").Node())
		runJob(ctx, "small", "gpuResources: {count: 8, models: [mi300a]}")
		runJob(ctx, "big", "gpuResources: {count: 8, models: [mi300x]}")
		job := submitJob(ctx, "train", "ray: true, replicas: 2, gpuResources: {totalVram: 380Gi}, entrypoint: a")
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "QuotaInUse", "mi300x"))

		kubectl(ctx, "delete", "kaiwojob", "small")
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(rayPods(ctx, "worker")).To(ConsistOf(runOn("small", 3), runOn("small", 3)))
	})

	It("starts a queued service when quota frees, and takes a new config, scale and image", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		runJob(ctx, "hog", "gpus: 8")
		spec := func(application, image string) string {
			return "ray: true, gpuResources: {count: 4}, image: " + image + ", " + fmt.Sprintf(serveConfig, application)
		}
		service := submitService(ctx, spec("one", "old"))
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StatePending, "QuotaInUse"))
		kubectl(ctx, "delete", "kaiwojob", "hog")
		kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=1m", "kaiwoservice/serve")
		worker := rayPods(ctx, "worker")[0]

		submitService(ctx, spec("two", "old"))
		kubectl(ctx, "wait", "--for=jsonpath={.status.activeServiceStatus.applicationStatuses.two.status}=RUNNING", "rayservice/serve")
		Expect(rayPods(ctx, "worker")).To(ConsistOf(HaveField("UID", worker.UID)))

		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=2")
		Eventually(ctx, latest(ctx, service)).Should(And(beIn(kaiwo.StateRunning, "Running", "3 of 3"), HaveField("Status.Replicas", int32(2))))
		submitService(ctx, spec("two", "new"))
		Eventually(ctx, rayPods).WithArguments("worker").Should(And(HaveLen(2), HaveEach(And(runOn("gpu", 4), HaveField("Spec.Containers", ConsistOf(HaveField("Image", "new")))))))
		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, rayPods).WithArguments("worker").Should(BeEmpty())
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "Running", "1 of 1"))
	})

	const cluster = `headGroupSpec: {template: {spec: {containers: [{name: head, image: x, resources: {requests: {cpu: 1}}}]}}},
		workerGroupSpecs: [{groupName: gpus, replicas: 2, template: {spec: {containers: [{name: worker, image: x}]}}}]`
	DescribeTable("expands an annotated object, and sending it again rolls nothing", func(ctx context.Context, kind, spec string) {
		addNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node(), fleet.CPU("cpu").Node())
		manifest := fmt.Sprintf("# YAML\n{apiVersion: ray.io/v1, kind: %s, metadata: {name: train, labels: {%s: kaiwo}, annotations: {%s: 'totalVram: 230Gi'}}, spec: {%s}}",
			kind, keys.KueueQueue, keys.GPUResources, spec)
		applyYAML(ctx, manifest)
		Eventually(ctx, rayPods).WithArguments("worker").Should(ConsistOf(runOn("small", 2), runOn("small", 2)))
		Eventually(ctx, rayPods).WithArguments("head").Should(ConsistOf(runOn("cpu", 0)))
		if kind == "RayJob" {
			Eventually(ctx, livePods).WithArguments(submitters).Should(ConsistOf(runOn("cpu", 0)))
		}
		Expect(kubectl(ctx, "get", "workloads", "-o", `jsonpath={..resourceUsage.amd\.com/gpu}`)).To(Equal("4"))

		before := rayPods(ctx, "worker")
		addNodes(ctx, fleet.MI325X("better").Node())
		applyYAML(ctx, manifest)
		Consistently(ctx, rayPods).WithArguments("worker").Should(ConsistOf(HaveField("UID", before[0].UID), HaveField("UID", before[1].UID)))

		By("replacing a worker while the operator is down")
		Expect(box.StopOperator(ctx)).To(Succeed())
		kubectl(ctx, "delete", "pod", before[0].Name)
		Eventually(ctx, rayPods).WithArguments("worker").Should(HaveLen(2))
	},
		Entry("a RayCluster", "RayCluster", cluster),
		Entry("a RayJob", "RayJob", "entrypoint: a, shutdownAfterJobFinishes: true, rayClusterSpec: {"+cluster+"}"),
		Entry("a RayService", "RayService", fmt.Sprintf(serveConfig, "one")+", rayClusterConfig: {"+cluster+"}"),
	)

	It("says that KubeRay is missing, and needs no restart when it comes, on a cluster that lacks DRA too", func(ctx context.Context) {
		bare, err := sandbox.Start(ctx, sandbox.Options{Dir: GinkgoT().TempDir(), Fleet: "../fleet/demo.yaml", WithoutDRA: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(bare.Stop)
		_, err = bare.Kubectl(ctx, "get", "resourceslices").Run()
		Expect(err).To(MatchError(ContainSubstring("doesn't have a resource type")))
		Expect(bare.Kaiwo(ctx, "gpus").Run()).To(And(HaveField("Stdout", ContainSubstring("mi300x")), HaveField("Stderr", BeEmpty())))
		Expect(bare.Kubectl(ctx, "apply", "-f", "-").Stdin(kaiwoManifest("KaiwoJob", "train", "ray: true, gpus: 1, entrypoint: a")).Run()).Error().NotTo(HaveOccurred())
		status := func() (string, error) {
			output, err := bare.Kubectl(ctx, "get", "kaiwojob", "train", "-o", "wide").Run()
			return output.Stdout, err
		}
		Eventually(status).Should(MatchRegexp("ERROR .*KubeRayNotFound .*install KubeRay"))
		Expect(bare.InstallKubeRay(ctx)).To(Succeed())
		Eventually(status).WithTimeout(2 * time.Minute).Should(ContainSubstring("RUNNING"))
	})
})

var _ = DescribeTable("A kind whose Go types Kaiwo lacks is expanded, and keeps its other fields", func(ctx context.Context, group, version, kind, spec, want string) {
	addNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node())
	plural := strings.ToLower(kind) + "s"
	applyYAML(ctx, fmt.Sprintf(`# YAML
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, group, kind, version))
	Expect(box.AwaitCRDs(ctx)).To(Succeed())

	pod := "{spec: {future: kept, containers: [{name: main, image: x}]}}"
	manifest := fmt.Sprintf("# YAML\n{apiVersion: %s/%s, kind: %s, metadata: {name: train, annotations: {%s: 'totalVram: 230Gi'}}, spec: {%s}}",
		group, version, kind, keys.GPUResources, strings.ReplaceAll(spec, "POD", pod))
	// The second time, kubectl replaces lists whole.
	for range 2 {
		Eventually(ctx, tryApply).WithArguments(manifest).Should(Succeed())
		Expect(kubectl(ctx, "get", plural, "train", "-o", `jsonpath={..limits.amd\.com/gpu} {..future}`)).To(Equal(want))
	}
},
	Entry(nil, "jobset.x-k8s.io", "v1alpha2", "JobSet", "replicatedJobs: [{name: a, replicas: 2, template: {spec: {template: POD}}}]", "2 kept"),
	Entry(nil, "leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderWorkerTemplate: {size: 2, leaderTemplate: POD, workerTemplate: POD}", "2 2 kept kept"),
	Entry(nil, "kubeflow.org", "v1", "PyTorchJob", "pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 2, template: POD}}", "2 2 kept kept"),
)
