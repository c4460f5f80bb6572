package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// The pods of these downloads are simulated. Those in test/node are real.
var _ = Describe("A download", func() {
	withModel := func(name string) string {
		return fmt.Sprintf("storage: {storageEnabled: true, huggingFace: {claimName: models, preCacheRepos: [{repoId: %s}]}}", name)
	}
	addClaim := func(ctx context.Context) {
		GinkgoHelper()
		ApplyYAML(ctx, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /models}, claimRef: {namespace: %[1]s, name: models}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: models}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
`, Namespace))
		DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "pv", Namespace, "--wait=false") })
	}
	podsOfDownload := func(name string) client.MatchingLabels {
		return client.MatchingLabels{batchv1.JobNameLabel: name + "-download"}
	}
	awaitDownload := func(ctx context.Context, workload client.Object) {
		GinkgoHelper()
		Eventually(ctx, Latest(ctx, workload)).Should(HaveCondition(kaiwo.ConditionDownloaded, metav1.ConditionFalse, "JobInProgress"))
		Eventually(ctx, func() []corev1.Pod { return LivePods(ctx, podsOfDownload(workload.GetName())) }).
			Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
	}
	endDownload := func(ctx context.Context, workload client.Object, code string) {
		GinkgoHelper()
		awaitDownload(ctx, workload)
		EndPodsWith(ctx, code, podsOfDownload(workload.GetName()))
	}
	prepare := func(ctx context.Context) {
		Expect(Box.StartOperator(ctx, "downloadImage: kaiwo:test")).To(Succeed())
		AddNodes(ctx, fleet.MI300X("gpu").GPUs(2).Node())
	}

	It("starts only for work that fits and has its claim, leaves the GPUs to others, and stops while suspended", func(ctx context.Context) {
		prepare(ctx)
		job := SubmitJob(ctx, "train", "gpus: 3, "+withModel("a"))
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateError))
		Expect(job).To(HaveField("Status.Conditions",
			ContainElement(And(HaveField("Type", "Schedulable"), HaveField("Status", metav1.ConditionFalse)))))
		SubmitJob(ctx, "train", "gpus: 2, "+withModel("a"))
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "ClaimNotFound", "PersistentVolumeClaim models"))
		Expect(Kubectl(ctx, "get", "jobs", "--output=name")).To(BeEmpty())

		addClaim(ctx)
		awaitDownload(ctx, job)
		Expect(job).To(BeIn(kaiwo.StateDownloading, "Downloading"))
		EndPods(ctx, RunJob(ctx, "other", "gpus: 2"), "0")

		SubmitJob(ctx, "train", "gpus: 2, suspend: true, "+withModel("a"))
		Eventually(ctx, func() []corev1.Pod { return PodsOf(ctx, job) }).Should(BeEmpty())
		SubmitJob(ctx, "train", "gpus: 2, "+withModel("a"))
		endDownload(ctx, job, "0")
		Eventually(ctx, Latest(ctx, job)).
			Should(And(BeRunning(), HaveCondition(kaiwo.ConditionDownloaded, metav1.ConditionTrue, "JobCompleted")))
	})

	It("comes before a service's edit reaches its pods, which go on serving if it fails", func(ctx context.Context) {
		prepare(ctx)
		addClaim(ctx)
		service := SubmitService(ctx, "gpus: 1, "+withModel("wrong"))
		endDownload(ctx, service, "1")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateFailed, "DownloadFailed", "A change of spec.version"))
		SubmitService(ctx, "gpus: 1, image: old, "+withModel("a"))
		endDownload(ctx, service, "0")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		serving := func() []corev1.Pod { return LivePods(ctx, client.MatchingLabels{keys.RunID: string(service.UID)}) }
		of := func(image string) OmegaMatcher {
			return HaveField("Spec.Containers", ConsistOf(HaveField("Image", image)))
		}

		SubmitService(ctx, "gpus: 1, image: new, "+withModel("b"))
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "Downloading", "The last edit waits for its data"))
		endDownload(ctx, service, "1")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "EditBlocked", "Its download has failed"))
		Expect(serving()).To(ConsistOf(of("old")))

		// The failed download may have replaced files, so taking the edit back fetches the earlier data again.
		SubmitService(ctx, "gpus: 1, image: old, "+withModel("a"))
		endDownload(ctx, service, "0")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		first := serving()[0].UID
		SubmitService(ctx, "gpus: 1, image: old, "+withModel("c"))
		endDownload(ctx, service, "0")
		Eventually(ctx, serving).Should(ConsistOf(HaveField("UID", Not(Equal(first)))), "New data alone brings new pods.")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())

		SubmitService(ctx, "gpus: 1, image: new, "+withModel("b"))
		awaitDownload(ctx, service)
		fetching := LivePods(ctx, podsOfDownload("serve"))[0].UID
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=2")
		Eventually(ctx, serving).Should(ConsistOf(of("old"), of("old")))
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=1")
		Eventually(ctx, serving).Should(ConsistOf(of("old")))
		Expect(LivePods(ctx, podsOfDownload("serve"))).To(ConsistOf(HaveField("UID", fetching)), "Scaling leaves the download alone.")
		endDownload(ctx, service, "0")
		Eventually(ctx, serving).Should(ConsistOf(of("new")))

		// Without old pods to keep, it starts none.
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "ScaledToZero"))
		Eventually(ctx, serving).Should(BeEmpty())
		SubmitService(ctx, "gpus: 1, replicas: 1, image: last, "+withModel("c"))
		awaitDownload(ctx, service)
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateDownloading, "Downloading"))
		Expect(serving()).To(BeEmpty())
		endDownload(ctx, service, "0")
		Eventually(ctx, serving).Should(ConsistOf(of("last")))
	})

	It("fits in a tight ResourceQuota, and says why a claim gets no volume", func(ctx context.Context) {
		prepare(ctx)
		addClaim(ctx)
		Kubectl(ctx, "create", "quota", "tight", "--hard=limits.memory=1Gi,count/jobs.batch=1")
		Kubectl(ctx, "wait", "quota/tight", "--for=jsonpath={.status.used.limits\\.memory}=0")
		ApplyYAML(ctx, "# YAML\n{apiVersion: v1, kind: Pod, metadata: {name: other}, "+
			"spec: {containers: [{name: other, image: other, resources: {limits: {memory: 128Mi}}}]}}")
		job := SubmitJob(ctx, "train", "gpus: 1, resources: {limits: {memory: 128Mi}}, "+withModel("a"))
		endDownload(ctx, job, "0")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())

		Kubectl(ctx, "delete", "quota", "tight")
		unbound := SubmitJob(ctx, "unbound",
			"storage: {storageEnabled: true, storageClassName: typo, huggingFace: {storageSize: 1Gi, preCacheRepos: [{repoId: a}]}}")
		Eventually(ctx, Latest(ctx, unbound)).
			Should(BeIn(kaiwo.StateError, "DownloadBlocked", "unbound-hf has no volume", `"typo" not found`))
	})

	It("joins the workload's queue where Kueue manages every Job, or a policy demands a queue", DependsOnKueue, func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{KueueManagesEveryJob: true})
		prepare(ctx)
		addClaim(ctx)
		runThroughQueue := func(name string) {
			GinkgoHelper()
			job := SubmitJob(ctx, name, "gpus: 1, "+withModel("a"))
			endDownload(ctx, job, "0")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			Expect(Latest(ctx, &batchv1.Job{ObjectMeta: Named(name + "-download")})()).
				To(HaveField("Labels", HaveKeyWithValue(keys.KueueQueue, DefaultQueue)))
		}
		runThroughQueue("first")

		ApplyYAML(ctx, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: queued}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]}
  validations: [{expression: "'kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})", message: name a queue}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: queued}
spec: {policyName: queued, validationActions: [Deny]}
`)
		Eventually(ctx, func() error {
			_, err := Box.Kubectl(ctx, "create", "job", "plain", "--image=x", "--dry-run=server").Run()
			return err
		}).Should(MatchError(ContainSubstring("name a queue")))
		runThroughQueue("second")
	})
})
