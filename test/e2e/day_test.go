package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("A workload's course", DependsOnKueue, func() {
	cli := func(ctx context.Context, args ...string) string {
		GinkgoHelper()
		output, err := Box.Kaiwo(ctx, append(args, "--namespace", Namespace)...).Run()
		Expect(err).NotTo(HaveOccurred())
		return output.Stdout
	}
	endTrial := func(ctx context.Context, index int, code string) {
		GinkgoHelper()
		trial := client.MatchingLabels{batchv1.JobCompletionIndexAnnotation: fmt.Sprint(index)}
		Eventually(ctx, func() []corev1.Pod { return LivePods(ctx, trial) }).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
		EndPodsWith(ctx, code, trial)
	}
	BeforeEach(func(ctx context.Context) { AddNodes(ctx, fleet.MI300X("gpu").GPUs(2).Node()) })

	It("lets a sweep start with what there is, and outlive a failed trial and a suspension", func(ctx context.Context) {
		ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "sweep, annotations: {kueue.x-k8s.io/job-min-parallelism: '1'}",
			"gpuResources: {count: 1}, job: {spec: {completionMode: Indexed, completions: 4, parallelism: 4}}"))
		sweep := &kaiwo.KaiwoJob{ObjectMeta: Named("sweep")}
		endTrial(ctx, 0, "1")
		endTrial(ctx, 1, "0")
		Eventually(ctx, Latest(ctx, sweep)).
			Should(And(BeRunning(), HaveField("Status.Progress", "1/4, 1 failed"), HaveField("Status.TotalGPUs", int64(2))))

		cli(ctx, "suspend", "sweep")
		Eventually(ctx, Latest(ctx, sweep)).Should(And(BeIn(kaiwo.StatePending, "Suspended"), HaveField("Status.Holding", BeNil())))
		other := RunJob(ctx, "other", "gpus: 2")
		cli(ctx, "resume", "sweep")
		Eventually(ctx, Latest(ctx, sweep)).
			Should(HaveField("Status.Conditions", Not(ContainElement(HaveField("Reason", "Suspended")))))
		EndPods(ctx, other, "0")
		endTrial(ctx, 2, "0")
		endTrial(ctx, 3, "0")
		Eventually(ctx, Latest(ctx, sweep)).Should(And(HaveField("Status.Succeeded", int32(3)), HaveField("Status.Failed", int32(1)),
			HaveCondition(kaiwo.ConditionFailed, metav1.ConditionTrue, "FailedIndexes", "1 of 4 trials failed, with the indexes 0.")))
	})

	It("runs a started job again with an edit once its attempt is raised, on the same claim", func(ctx context.Context) {
		const spec = "gpus: 1, storage: {storageEnabled: true, data: {storageSize: 1Gi}}, image: "
		job := SubmitJob(ctx, "train", spec+"first")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: Named("train-data")}
		Eventually(ctx, Latest(ctx, claim)).Should(HaveField("UID", Not(BeEmpty())))
		ApplyYAML(ctx, "# YAML\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: "+Namespace+"}, "+
			"spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /data}}}")
		DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "pv", Namespace, "--wait=false") })
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		uid := claim.UID
		Expect(TryApply(ctx, KaiwoManifest("KaiwoJob", "train", spec+"second"))).To(MatchError(ContainSubstring("also set attempt: 1")))

		SubmitJob(ctx, "train", spec+"second, attempt: 1")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Attempt", int32(1))))
		Expect(PodsOf(ctx, job)).To(ConsistOf(HaveField("Spec.Containers", ConsistOf(HaveField("Image", "second")))))
		EndPods(ctx, job, "0")
		Eventually(ctx, Latest(ctx, job)).Should(HaveCondition(kaiwo.ConditionComplete, metav1.ConditionTrue, "Complete"))

		cli(ctx, "retry", "kwjob/train")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.CompletionTime", BeNil()),
			HaveField("Status.Conditions", Not(ContainElement(HaveField("Type", kaiwo.ConditionComplete))))))
		Expect(Latest(ctx, claim)()).To(HaveField("UID", uid))
	})

	It("starts all pods of a job with nodes again after an eviction that Kaiwo did not see", func(ctx context.Context) {
		job := RunJob(ctx, "pair", "nodes: 2, gpuResources: {count: 1}")
		before := PodsOf(ctx, job)
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(K8s.SubResource("eviction").Create(ctx, &before[0], &policyv1.Eviction{})).To(Succeed())
		Kubectl(ctx, "wait", "job/pair", "--for=condition=Failed", "--timeout=60s")
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, func() []corev1.Pod { return PodsOf(ctx, job) }).
			Should(And(HaveLen(2), HaveEach(HaveField("Name", Not(BeElementOf(before[0].Name, before[1].Name))))))
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("keeps a service's Service through suspension, edits and deletion, and takes nobody else's", func(ctx context.Context) {
		Kubectl(ctx, "create", "service", "clusterip", "serve", "--tcp=80")
		service, made := SubmitService(ctx, "gpus: 1, ports: [{containerPort: 8000}]"), &corev1.Service{ObjectMeta: Named("serve")}
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateError, "NameTaken", "A Service called serve"))
		Kubectl(ctx, "delete", "service", "serve")
		Eventually(ctx, Latest(ctx, service)).Should(And(BeRunning(), HaveField("Status.Progress", "1/1")))

		cli(ctx, "suspend", "serve")
		Eventually(ctx, func() []corev1.Pod { return LivePods(ctx, nil) }).Should(BeEmpty())
		Expect(Latest(ctx, made)()).To(HaveField("Spec.Ports", ConsistOf(HaveField("Port", int32(8000)))))
		cli(ctx, "resume", "serve")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		Kubectl(ctx, "delete", "service", "serve")
		Eventually(ctx, Latest(ctx, made)).Should(HaveField("Spec.Ports", HaveLen(1)))
		SubmitService(ctx, "gpus: 1, ports: [{containerPort: 9000}]")
		Eventually(ctx, Latest(ctx, made)).Should(HaveField("Spec.Ports", ConsistOf(HaveField("Port", int32(9000)))))
		SubmitService(ctx, "gpus: 1")
		Eventually(ctx, func() string { return Kubectl(ctx, "get", "services", "-o", "name") }).Should(BeEmpty())
	})

	It("is listed with its place in line, and its name is completed", func(ctx context.Context) {
		RunJob(ctx, "holder", "gpus: 2")
		for _, name := range []string{"first", "second"} {
			Eventually(ctx, Latest(ctx, SubmitJob(ctx, name, "gpus: 1"))).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		}
		// A job has its place once Kueue has made its Workload. Those have their times in whole seconds, so either may be first.
		for _, scope := range []string{"--all-namespaces=false", "--all-namespaces"} {
			Eventually(ctx, cli).WithArguments("list", scope).Should(And(MatchRegexp(`holder +KaiwoJob +RUNNING +2 +0/1 +- `),
				MatchRegexp(`PENDING +1 +0/1 +1 `), MatchRegexp(`PENDING +1 +0/1 +2 `)))
		}
		Expect(Box.Kaiwo(ctx, "__complete", "logs", "-n", Namespace, "ho").Run()).To(HaveField("Stdout", "holder\n:4\n"))
		Expect(Box.Kaiwo(ctx, "__complete", "explain", "-n", Namespace, "kaiwojob/f").Run()).To(HaveField("Stdout", "kaiwojob/first\n:4\n"))
		Expect(Box.Kaiwo(ctx, "__complete", "list", "-n", "kube-s").Run()).To(HaveField("Stdout", "kube-system\n:4\n"))
	})

	It("is watched in one table, from before it exists until it is deleted", func(ctx context.Context) {
		watching, stop := context.WithCancel(ctx)
		printed, ended := gbytes.NewBuffer(), make(chan sandbox.Output, 1)
		go func() {
			output, _ := Box.Kaiwo(watching, "list", "--watch", "-n", Namespace).Tee(printed).Run()
			ended <- output
		}()
		defer stop()
		RunJob(ctx, "watched", "gpus: 1")
		Eventually(printed).WithContext(ctx).Should(gbytes.Say(`watched +KaiwoJob +RUNNING`))
		Kubectl(ctx, "delete", "kaiwojob", "watched")
		Eventually(printed).WithContext(ctx).Should(gbytes.Say(`watched +KaiwoJob +DELETED`))
		stop()
		Expect((<-ended).Stdout).To(MatchRegexp(`^NAME +KIND +STATE.*\n(watched  KaiwoJob  .*\n){2,}$`))
	})
})
