package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Chart is the path of the Helm chart from test/e2e.
const Chart = "../../config/helm/kaiwo"

// Helm runs a helm command that must succeed.
func Helm(ctx context.Context, args ...string) {
	GinkgoHelper()
	Expect(Box.Helm(ctx, args...).Run()).Error().NotTo(HaveOccurred())
}

// RenderChart returns the chart's objects in kustomize's namespace. It contacts no cluster.
func RenderChart(ctx context.Context, values ...string) (map[string]*unstructured.Unstructured, error) {
	GinkgoHelper()
	bin, err := exec.CommandContext(ctx, "../tools/install.sh", "helm").Output()
	Expect(err).NotTo(HaveOccurred())
	args := append([]string{"template", "kaiwo", Chart, "--namespace=kaiwo-system", "--kubeconfig", Box.Kubeconfig}, values...)
	output, err := exec.CommandContext(ctx, filepath.Join(strings.TrimSpace(string(bin)), "helm"), args...).Output()
	return ByKindAndName(string(output)), err
}

// ByKindAndName parses YAML documents, and keys each object as Kind/name.
func ByKindAndName(manifests string) map[string]*unstructured.Unstructured {
	GinkgoHelper()
	objects := map[string]*unstructured.Unstructured{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(document), &object.Object)).To(Succeed())
		if object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
	return objects
}

// ChartWithShortName returns a later version of the chart, whose KaiwoJob CRD differs.
func ChartWithShortName(name string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.CopyFS(dir, os.DirFS(Chart))).To(Succeed())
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
