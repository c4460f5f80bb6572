package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("The Helm chart", func() {
	It("holds the objects that kustomize does", func(ctx context.Context) {
		charted, err := RenderChart(ctx)
		Expect(err).NotTo(HaveOccurred())
		kustomized := ByKindAndName(Kubectl(ctx, "kustomize", "../../config/default"))
		delete(kustomized, "Namespace/kaiwo-system")
		Expect(charted).To(HaveLen(len(kustomized)))
		for name, want := range kustomized {
			if want.GetKind() == "ConfigMap" {
				continue
			}
			Expect(charted).To(HaveKey(name))
			for _, object := range []*unstructured.Unstructured{want, charted[name]} {
				// They differ in how they keep CRDs, and in how new settings restart the operator.
				object.SetAnnotations(nil)
				unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "annotations")
				unstructured.RemoveNestedField(object.Object, "spec", "template", "spec", "volumes")
			}
			Expect(charted[name].Object).To(BeComparableTo(want.Object), name)
		}
	})

	It("leaves the certificate to cert-manager if asked", func(ctx context.Context) {
		objects, err := RenderChart(ctx, "--set=certManager.enabled=true")
		Expect(err).NotTo(HaveOccurred())
		Expect(objects).To(And(HaveKey("Certificate/kaiwo-webhook"), Not(HaveKey("Secret/kaiwo-webhook-server-cert"))))
		Expect(yaml.Marshal(objects["Deployment/kaiwo-operator"])).To(ContainSubstring("--manage-certs=false"))
		for _, name := range []string{
			"MutatingWebhookConfiguration/kaiwo-mutating-webhook-configuration",
			"ValidatingWebhookConfiguration/kaiwo-validating-webhook-configuration",
		} {
			Expect(objects[name].GetAnnotations()).To(HaveKeyWithValue("cert-manager.io/inject-ca-from", "kaiwo-system/kaiwo-webhook"))
		}
	})

	It("installs, upgrades and uninstalls around a running job, and kaiwo cleanup clears the rest", Slow, func(ctx context.Context) {
		const home = "gpu-platform"
		UseOwnSandbox(ctx, sandbox.Options{HelmNamespace: home})
		Expect(Box.StartOperator(ctx, "taintGpuNodes: true")).To(Succeed())
		node := fleet.MI300X("big").Label(keys.TopologyRack, "admins").Taint("team", "a", corev1.TaintEffectPreferNoSchedule).Node()
		AddNodes(ctx, node, fleet.CPU("plain").Node())
		job := RunJob(ctx, "train", "gpus: 2")
		samePod := ConsistOf(And(RunOn("big", 2), HaveField("UID", PodsOf(ctx, job)[0].UID)))
		Expect(Kubectl(ctx, "get", "mutatingwebhookconfiguration/kaiwo-mutating-webhook-configuration",
			"-o", "jsonpath={..namespaceSelector..values}")).
			To(And(ContainSubstring(home), Not(ContainSubstring("kaiwo-system"))))

		By("upgrading with the operator stopped, as it would repair any damage")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		trust := func() string {
			return Kubectl(ctx, "get", "--namespace", home, "secret/kaiwo-webhook-server-cert",
				"mutatingwebhookconfiguration/kaiwo-mutating-webhook-configuration",
				"validatingwebhookconfiguration/kaiwo-validating-webhook-configuration",
				"-o", "jsonpath={..data}{..caBundle}")
		}
		before := trust()
		Expect(before).To(ContainSubstring("tls.key"))
		Helm(ctx, "upgrade", "kaiwo", ChartWithShortName("upgraded"), "--set=settings.defaultQueue=other,replicas=3")
		Expect(trust()).To(Equal(before))
		Expect(Kubectl(ctx, "get", "crd/kaiwojobs.kaiwo.silogen.ai", "-o", "jsonpath={.spec.names.shortNames}")).
			To(ContainSubstring("upgraded"))
		Expect(Kubectl(ctx, "get", "--namespace", home, "deployment/kaiwo-operator", "-o", "jsonpath={.spec.replicas}")).To(Equal("3"))
		explained, _ := Box.Kaiwo(ctx, "explain", "-f", "../../config/samples/kaiwojob.yaml", "-o", "json").Run()
		Expect(explained.Stdout).To(ContainSubstring(`"other"`), "the command line finds the release's settings")
		ExpectCleanupRefused(ctx, "still installed in "+home)

		By("uninstalling")
		Helm(ctx, "uninstall", "kaiwo")
		Expect(Kubectl(ctx, "get", "deployments,clusterroles,mutatingwebhookconfigurations", "-A", "-l", "app.kubernetes.io/name=kaiwo")).
			To(BeEmpty())
		ExpectCleanupRefused(ctx, "Workload default/", "Pod default/train")
		Consistently(ctx, func() []corev1.Pod { return PodsOf(ctx, job) }).Should(samePod)
		Expect(Latest(ctx, job)()).To(HaveField("DeletionTimestamp", BeNil()))

		By("installing again")
		Helm(ctx, "install", "kaiwo", Chart)
		Helm(ctx, "uninstall", "kaiwo")
		Expect(PodsOf(ctx, job)).To(samePod)

		EndPods(ctx, job, "0")
		ExpectCleanupToClear(ctx, node)
	})

	It("leaves no GPU to a standby once kaiwo cleanup has run, although other work still runs", Slow, func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{HelmNamespace: OperatorNamespace})
		AddNodes(ctx, fleet.MI300X("worse").Node(), fleet.MI325X("better").Node())
		ending := RunJob(ctx, "ends", "gpuResources: {count: 8, models: [mi300x]}")
		RunJob(ctx, "stays", "gpuResources: {count: 8, models: [mi325x]}")
		SubmitJob(ctx, "waits", "gpuResources: {totalVram: 1000Gi}")
		standbys := func() string { return Kubectl(ctx, "get", "workloads", "--selector", keys.Standby, "-o", "name") }
		Eventually(standbys).ShouldNot(BeEmpty())
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Helm(ctx, "uninstall", "kaiwo")
		EndPods(ctx, ending, "0")
		Kubectl(ctx, "wait", "--for=condition=Admitted", "workloads", "--selector", keys.Standby)

		Eventually(func() sandbox.Output {
			output, _ := Box.Kaiwo(ctx, "cleanup").Run()
			return output
		}).Should(And(HaveField("ExitCode", 1), HaveField("Stdout", HavePrefix("delete Workload default/waits-standby-")),
			HaveField("Stderr", And(ContainSubstring("job-stays"), Not(ContainSubstring("standby"))))))
		Eventually(standbys).Should(BeEmpty())
		Kubectl(ctx, "wait", "--for=jsonpath={.status.reservingWorkloads}=1", "clusterqueue/"+DefaultQueue)
	})
})
