package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const chart = "../../config/helm/kaiwo"

// useHelmSandbox points box and k8s at a new cluster until the spec ends.
func useHelmSandbox(ctx context.Context, releaseNamespace string) {
	GinkgoHelper()
	own, err := sandbox.Start(ctx, sandbox.Options{Dir: GinkgoT().TempDir(), HelmNamespace: releaseNamespace})
	Expect(err).NotTo(HaveOccurred())
	sharedBox, sharedClient, sharedNamespace := box, k8s, namespace
	DeferCleanup(func() {
		box, k8s, namespace = sharedBox, sharedClient, sharedNamespace
		Expect(own.Stop()).To(Succeed())
	})
	box, namespace = own, "default"
	k8s, err = client.New(own.Config, client.Options{Scheme: sharedClient.Scheme()})
	Expect(err).NotTo(HaveOccurred())
}

func helm(ctx context.Context, args ...string) {
	GinkgoHelper()
	Expect(box.Helm(ctx, args...).Run()).Error().NotTo(HaveOccurred())
}

// rendered returns the chart's objects in kustomize's namespace. It contacts no cluster.
func rendered(ctx context.Context, values ...string) (map[string]*unstructured.Unstructured, error) {
	GinkgoHelper()
	bin, err := exec.CommandContext(ctx, "../tools/install.sh", "helm").Output()
	Expect(err).NotTo(HaveOccurred())
	args := append([]string{"template", "kaiwo", chart, "--namespace=kaiwo-system", "--kubeconfig", box.Kubeconfig}, values...)
	output, err := exec.CommandContext(ctx, filepath.Join(strings.TrimSpace(string(bin)), "helm"), args...).Output()
	return byKindAndName(string(output)), err
}

func byKindAndName(manifests string) map[string]*unstructured.Unstructured {
	GinkgoHelper()
	objects := map[string]*unstructured.Unstructured{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		object := &unstructured.Unstructured{}
		if Expect(yaml.Unmarshal([]byte(document), &object.Object)).To(Succeed()); object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
	return objects
}

var _ = Describe("The Helm chart", func() {
	It("holds the objects that kustomize does", func(ctx context.Context) {
		charted, err := rendered(ctx)
		Expect(err).NotTo(HaveOccurred())
		kustomized := byKindAndName(kubectl(ctx, "kustomize", "../../config/default"))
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

	It("takes every setting, and refuses values that it does not know", func(ctx context.Context) {
		text, err := os.ReadFile(chart + "/values.schema.json")
		Expect(err).NotTo(HaveOccurred())
		var schema map[string]any
		Expect(yaml.Unmarshal(text, &schema)).To(Succeed())
		known, _, _ := unstructured.NestedMap(schema, "properties", "settings", "properties")
		fields := reflect.VisibleFields(reflect.TypeFor[settings.Settings]())
		Expect(known).To(HaveLen(len(fields)))
		for _, field := range fields {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			Expect(known).To(HaveKey(name))
		}
		for _, value := range []string{"replica=3", "replicas=0", "settings.vramPolicy=Best"} {
			_, err := rendered(ctx, "--set", value)
			Expect(err).To(HaveField("Stderr", ContainSubstring("schema")), value)
		}
	})

	It("leaves the certificate to cert-manager if asked", func(ctx context.Context) {
		objects, err := rendered(ctx, "--set=certManager.enabled=true")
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

	It("installs, upgrades and uninstalls around a running job, and kaiwo cleanup clears the rest", func(ctx context.Context) {
		const home = "gpu-platform"
		useHelmSandbox(ctx, home)
		Expect(box.StartOperator(ctx, "taintGpuNodes: true")).To(Succeed())
		node := fleet.MI300X("big").Label(keys.TopologyRack, "admins").Taint("team", "a", corev1.TaintEffectPreferNoSchedule).Node()
		addNodes(ctx, node, fleet.CPU("plain").Node())
		job := runJob(ctx, "train", "gpus: 2")
		samePod := ConsistOf(And(runOn("big", 2), HaveField("UID", podsOf(ctx, job)[0].UID)))
		Expect(kubectl(ctx, "get", "mutatingwebhookconfiguration/kaiwo-mutating-webhook-configuration", "-o", "jsonpath={..namespaceSelector..values}")).
			To(And(ContainSubstring(home), Not(ContainSubstring("kaiwo-system"))))

		By("upgrading with the operator stopped, as it would repair any damage")
		Expect(box.StopOperator(ctx)).To(Succeed())
		trust := func() string {
			return kubectl(ctx, "get", "--namespace", home, "secret/kaiwo-webhook-server-cert",
				"mutatingwebhookconfiguration/kaiwo-mutating-webhook-configuration", "validatingwebhookconfiguration/kaiwo-validating-webhook-configuration",
				"-o", "jsonpath={..data}{..caBundle}")
		}
		before := trust()
		Expect(before).To(ContainSubstring("tls.key"))
		helm(ctx, "upgrade", "kaiwo", chartWithShortName("upgraded"), "--set=settings.defaultQueue=other,replicas=3")
		Expect(trust()).To(Equal(before))
		Expect(kubectl(ctx, "get", "crd/kaiwojobs.kaiwo.silogen.ai", "-o", "jsonpath={.spec.names.shortNames}")).To(ContainSubstring("upgraded"))
		Expect(kubectl(ctx, "get", "--namespace", home, "deployment/kaiwo-operator", "-o", "jsonpath={.spec.replicas}")).To(Equal("3"))
		explained, _ := box.Kaiwo(ctx, "explain", "-f", "../../config/samples/kaiwojob.yaml", "-o", "json").Run()
		Expect(explained.Stdout).To(ContainSubstring(`"other"`), "the command line finds the release's settings")
		expectCleanupRefused(ctx, "still installed in "+home)

		By("uninstalling")
		helm(ctx, "uninstall", "kaiwo")
		Expect(kubectl(ctx, "get", "deployments,clusterroles,mutatingwebhookconfigurations", "-A", "-l", "app.kubernetes.io/name=kaiwo")).To(BeEmpty())
		expectCleanupRefused(ctx, "Workload default/", "Pod default/train")
		Consistently(ctx, func() []corev1.Pod { return podsOf(ctx, job) }).Should(samePod)
		Expect(latest(ctx, job)()).To(HaveField("DeletionTimestamp", BeNil()))

		By("installing again")
		helm(ctx, "install", "kaiwo", chart)
		helm(ctx, "uninstall", "kaiwo")
		Expect(podsOf(ctx, job)).To(samePod)

		endPods(ctx, job, "0")
		expectCleanupToClear(ctx, node)
	})
})

// chartWithShortName returns a later version of the chart, whose KaiwoJob CRD differs.
func chartWithShortName(name string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.CopyFS(dir, os.DirFS(chart))).To(Succeed())
	file := filepath.Join(dir, "generated", "crd", "kaiwo.silogen.ai_kaiwojobs.yaml")
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	var crd map[string]any
	Expect(yaml.Unmarshal(text, &crd)).To(Succeed())
	Expect(unstructured.SetNestedStringSlice(crd, []string{name}, "spec", "names", "shortNames")).To(Succeed())
	text, err = yaml.Marshal(crd)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(file, text, 0o600)).To(Succeed())
	return dir
}
