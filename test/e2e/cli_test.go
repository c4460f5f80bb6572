package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("The command line", func() {
	const samples = "../../config/samples/"

	// cli leaves the exit code for the spec to check.
	cli := func(ctx context.Context, args ...string) sandbox.Output {
		output, _ := Box.Kaiwo(ctx, append(args, "--namespace", Namespace)...).Run()
		return output
	}
	answers := func(code int, patterns ...string) OmegaMatcher {
		matchers := []OmegaMatcher{HaveField("ExitCode", code)}
		for _, pattern := range patterns {
			matchers = append(matchers, HaveField("Stdout", MatchRegexp(pattern)))
		}
		return And(matchers...)
	}
	await := func(ctx context.Context, object, condition string) {
		GinkgoHelper()
		Kubectl(ctx, "wait", object, "--for", condition, "--timeout=1m")
	}
	// researcher may do anything in the namespace, and outside it only list the given kinds.
	researcher := func(ctx context.Context, kinds string) (flag string) {
		GinkgoHelper()
		Kubectl(ctx, "create", "rolebinding", Namespace, "--clusterrole=cluster-admin", "--user", Namespace)
		Kubectl(ctx, "create", "clusterrole", Namespace, "--verb=list", "--resource", kinds)
		Kubectl(ctx, "create", "clusterrolebinding", Namespace, "--clusterrole", Namespace, "--user", Namespace)
		DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "clusterrole,clusterrolebinding", Namespace) })
		Eventually(ctx, func() (sandbox.Output, error) {
			return Box.Kubectl(ctx, "get", kinds, "--as", Namespace).Run()
		}).Should(HaveField("ExitCode", 0))
		return "--as=" + Namespace
	}

	BeforeEach(func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("large-1").Node(),
			fleet.MI300X("large-2").Node(), fleet.MI300XCPX("split").Node())
	})

	It("explains every sample once it runs, and gives the same pools from a saved cluster", func(ctx context.Context) {
		Kubectl(ctx, "apply", "-f", samples)
		for _, name := range []string{"kaiwojob/train", "kaiwojob/finetune", "kaiwojob/experiment", "kaiwoservice/chat", "pod/notebook"} {
			await(ctx, name, "condition=Ready")
		}
		await(ctx, "deployment/embedder", "condition=Available")
		await(ctx, "kaiwojob/too-large", "condition=Schedulable=False")

		Expect(cli(ctx, "explain", "kaiwojob/train")).To(And(HaveField("Stderr", ""), answers(0,
			`(?s)^KaiwoJob train was admitted.*Status: +RUNNING.*Choice: +2 × amd.com/gpu of 128Gi.*Ready: +True.*Schedulable: +True.*POOL`,
			`\* mi300a\S+ +128Gi +2 +26Gi +4 +chosen`)))
		Expect(cli(ctx, "explain", "kaiwoservices/chat", "po/notebook", "deploy/embedder")).To(answers(0,
			"KaiwoService chat was admitted", "Pod notebook was admitted", "Deployment embedder was admitted", `24Gi +2 +8Gi +32 +chosen`))
		Expect(cli(ctx, "explain", "kaiwojobs", "train", "too-large")).
			To(answers(1, `too-large does not fit \(TooFewDevices\)`, `Status: +ERROR`))

		live := cli(ctx, "gpus")
		Expect(live).To(answers(0, `128Gi +1 +6 +8 +8\n`, `192Gi +2 +6 +16 +16\n`, `24Gi +1 +62 +64 +64\n`))
		Expect(Box.Kaiwo(ctx, "gpus", "--nodes", "-").
			Stdin(Kubectl(ctx, "get", "nodes,pods,resourceflavors,clusterqueues,workloads", "-o", "yaml")).Run()).To(Equal(live))

		By("pointing from a child to its workload")
		Expect(cli(ctx, "explain", "job/train")).
			To(And(answers(2), HaveField("Stderr", ContainSubstring("try its workload, kaiwojob/train"))))
		Expect(cli(ctx, "explain", "kaiwojob/absent")).To(And(answers(2), HaveField("Stderr", ContainSubstring("in namespace "+Namespace))))
	})

	It("works as a kubectl plugin", func(ctx context.Context) {
		GinkgoT().Setenv("PATH", filepath.Join(filepath.Dir(Box.Kubeconfig), "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
		Expect(Box.Kubectl(ctx, "kaiwo", "explain", "-f", samples+"kaiwojob.yaml").Run()).To(answers(0, "KaiwoJob train fits"))
	})

	It("never calls admitted work unschedulable", func(ctx context.Context) {
		Kubectl(ctx, "apply", "-f", samples+"kaiwojob.yaml", "-f", samples+"pod.yaml")
		await(ctx, "kaiwojob/train", "condition=Ready")
		await(ctx, "pod/notebook", "condition=Ready")
		noNodes := filepath.Join(GinkgoT().TempDir(), "settings.yaml")
		Expect(os.WriteFile(noNodes, []byte("excludeNodes: [amd.com/gpu.vram]"), 0o600)).To(Succeed())

		Expect(cli(ctx, "explain", "-f", samples+"kaiwojob.yaml", "--config", noNodes)).To(answers(1))
		var report []struct {
			Schedulable bool
			Choice      struct{ Count int }
		}
		output := cli(ctx, "explain", "kaiwojob/train", "pod/notebook", "--config", noNodes, "-o", "json")
		Expect(output).To(answers(0))
		Expect(json.Unmarshal([]byte(output.Stdout), &report)).To(Succeed())
		Expect(report).To(And(HaveLen(2), HaveEach(And(HaveField("Schedulable", true), HaveField("Choice.Count", 2)))))
	})

	It("says when a waiting object is bound to a pool that has gone", func(ctx context.Context) {
		pod := `{apiVersion: v1, kind: Pod, metadata: {name: bound, annotations: {kaiwo.silogen.ai/gpu-resources: "totalVram: 230Gi"}},
  spec: {schedulingGates: [{name: example.com/hold}], containers: [{name: main, image: busybox}]}}`
		Expect(Box.Kubectl(ctx, "apply", "--namespace", Namespace, "-f", "-").Stdin(pod).Run()).Error().NotTo(HaveOccurred())
		Kubectl(ctx, "cordon", "small")
		Expect(cli(ctx, "explain", "pod/bound")).To(answers(0, "It keeps its recorded choice"))
		Kubectl(ctx, "delete", "node", "small")
		Expect(cli(ctx, "explain", "pod/bound")).To(answers(1, `\(ChoiceGone\)`, `Choice: +2 × amd.com/gpu of 128Gi`, `\* mi300x`))
	})

	It("answers a researcher who may only list nodes while the operator is down, and says what it assumed", func(ctx context.Context) {
		Kubectl(ctx, "apply", "-f", samples+"own-queue.yaml")
		await(ctx, "kaiwojob/experiment", "condition=Ready")
		as := researcher(ctx, "nodes")
		Expect(Box.StopOperator(ctx)).To(Succeed())

		output := cli(ctx, "explain", "-f", samples+"own-queue.yaml", as)
		Expect(output).To(answers(0, "KaiwoJob experiment fits"))
		for _, hidden := range []string{"the operator's settings", "Pods", "Namespaces", "ClusterQueues", "Workloads", "LocalQueues"} {
			Expect(output.Stderr).To(MatchRegexp("note: you may not .*" + hidden))
		}
		Expect(output.Stdout).To(MatchRegexp(`192Gi +2 +154Gi +7 `), "the researcher's own pod should count")
		Expect(cli(ctx, "explain", "kaiwojob/experiment", as)).To(answers(0, "was admitted"))
	})

	It("tells someone who may not list nodes how to work offline", func(ctx context.Context) {
		Expect(cli(ctx, "gpus", "--as=nobody")).To(And(answers(2), HaveField("Stderr", ContainSubstring("to pass as --nodes"))))
	})

	It("uses the settings that the operator's Deployment mounts, and the defaults without one", func(ctx context.Context) {
		operator := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: OperatorNamespace, Name: "kaiwo-operator"}}
		Expect(Latest(ctx, operator)()).Error().NotTo(HaveOccurred())
		mounted := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: operator.Namespace, Name: operator.Spec.Template.Spec.Volumes[0].ConfigMap.Name},
		}
		Expect(Latest(ctx, mounted)()).Error().NotTo(HaveOccurred())
		shipped := mounted.DeepCopy().Data
		DeferCleanup(func(ctx context.Context) { Edit(ctx, mounted, func() { mounted.Data = shipped }) })
		Edit(ctx, mounted, func() { mounted.Data = map[string]string{"settings.yaml": "defaultGpuVendor: nvidia"} })
		Expect(cli(ctx, "explain", "-f", samples+"kaiwojob.yaml")).To(answers(1, "VendorNotFound"))

		Expect(K8s.Delete(ctx, operator)).To(Succeed())
		DeferCleanup(func(ctx context.Context) {
			operator.ResourceVersion, operator.UID = "", ""
			Expect(K8s.Create(ctx, operator)).To(Succeed())
		})
		Expect(cli(ctx, "explain", "-f", samples+"kaiwojob.yaml")).
			To(And(answers(0), HaveField("Stderr", ContainSubstring("Kaiwo is not installed"))))
	})

	It("reads past the first page of a list", func(ctx context.Context) {
		const pageSize = 500
		for i := range pageSize + 1 {
			Expect(K8s.Create(ctx, &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("class-%03d", i)}})).
				To(Succeed())
		}
		DeferCleanup(func(ctx context.Context) { Expect(K8s.DeleteAllOf(ctx, &kueue.WorkloadPriorityClass{})).To(Succeed()) })
		job := "{apiVersion: kaiwo.silogen.ai/v1alpha1, kind: KaiwoJob, metadata: {name: urgent}, spec: {priorityClass: class-500}}"
		Expect(Box.Kaiwo(ctx, "explain", "-f", "-").Stdin(job).Run()).To(And(answers(0, "urgent fits"), HaveField("Stderr", "")))
	})
})
