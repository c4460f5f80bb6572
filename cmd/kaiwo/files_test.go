package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	g := NewWithT(t)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
		return func(text string) string {
			wide, err := unicode.UTF16(order, mark).NewEncoder().String(crlf(text))
			g.Expect(err).NotTo(HaveOccurred())
			return wide
		}
	}
	toJSON := func(text string) string {
		converted, err := yaml.YAMLToJSON([]byte(text))
		g.Expect(err).NotTo(HaveOccurred())
		return string(converted)
	}
	explainAs := func(variant func(string) string) outcome {
		return execute("", "explain", "-o", "json", "-f", save(t, variant(load(t, trainJob))),
			"--nodes", save(t, variant(load(t, demoFleet))), "--config", save(t, variant("defaultQueue: gpus\n")))
	}
	want := explainAs(func(text string) string { return text })
	g.Expect(want.Stdout).To(ContainSubstring(`"kueue.x-k8s.io/queue-name": "gpus"`))

	for name, variant := range map[string]func(string) string{
		"CRLF":                   crlf,
		"CR":                     strings.NewReplacer("\n", "\r").Replace,
		"byte-order mark":        func(text string) string { return "\uFEFF" + text },
		"UTF-16 from PowerShell": utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":     utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 without a mark":  utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"empty documents":        func(text string) string { return "---\n# a comment\n--- # another\n" + text + "---\n\n---" },
		"directive and end":      func(text string) string { return "%YAML 1.2\n---\n" + text + "...\n" },
		"JSON":                   toJSON,
		"JSON with a mark":       func(text string) string { return "\uFEFF\n " + toJSON(text) },
		"JSON with comments":     func(text string) string { return "# saved today\n" + toJSON(text) + " # by me\n" },
	} {
		g.Expect(explainAs(variant)).To(Equal(want), name)
	}
}

func TestWaysToListNodes(t *testing.T) {
	g := NewWithT(t)
	a, b := fleet.MI300X("a").Node(), fleet.MI210("b").Node()
	toJSON := func(value any) string {
		text, err := json.MarshalIndent(value, "", "\t")
		g.Expect(err).NotTo(HaveOccurred())
		return string(text)
	}
	list := func(kind string, nodes ...corev1.Node) corev1.NodeList {
		return corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, Items: nodes}
	}
	bare := func(node corev1.Node) corev1.Node {
		node.TypeMeta = metav1.TypeMeta{}
		return node
	}
	want := execute(documents(t, a, b), "gpus", "--nodes", "-", "-o", "json")
	g.Expect(decoded[map[string][]any](t, want)["flavors"]).To(HaveLen(2))

	for name, text := range map[string]string{
		"in another order":            documents(t, b, a),
		"twice":                       documents(t, a, b, a),
		"List":                        documents(t, list("List", *a, *b)),
		"NodeList without item kinds": toJSON(list("NodeList", bare(*a), bare(*b))),
		"beside an empty List":        documents(t, list("List"), a, b),
		"JSON array":                  toJSON([]*corev1.Node{a, b}),
		"joined JSON files":           toJSON(a) + "\n\uFEFF" + toJSON(b),
		"among other kinds":           documents(t, a, "{apiVersion: example.com/v1, kind: Node, metadata: {name: c}}", b),
		"with a newer field":          documents(t, documents(t, a)+"novelty: 1", b),
		"with an overridden merge":    documents(t, documents(t, a)+"base: &base {a: 1}\nother: {<<: *base, a: 2}", b),
	} {
		g.Expect(execute(text, "gpus", "--nodes", "-", "-o", "json")).To(Equal(want), name)
	}
}

func TestBadManifests(t *testing.T) {
	good := kaiwoJob("") + "---\n"
	for want, text := range map[string]string{
		"standard input is empty": "# nothing\n---\n",
		`document 2 (from line 6): KaiwoJob x: unknown field "spec.gpuResource"`:              good + kaiwoJob("gpuResource: {}"),
		`unknown field "spec.gpuResources.totalVRAM"; the fields there are count, totalVram`:  kaiwoJob("gpuResources: {totalVRAM: 1Gi}"),
		`unknown field "spec.env[0].val"; the fields there are name, value, valueFrom`:        kaiwoJob("env: [{name: A, val: b}]"),
		`unknown field "gpus"; the fields there are kind, apiVersion, metadata, spec, status`: kaiwoJob("") + "gpus: 1",
		`unknown field "spec.templat"`: kaiwoJob("job: {spec: {templat: {}}}"),
		"spec.gpuResources.count: found string where a whole number without quotes belongs": kaiwoJob(`gpuResources: {count: "2"}`),
		"spec.gpuResources.models: found string where a list belongs":                       kaiwoJob("gpuResources: {models: mi300x}"),
		"did you mean 80Gi?":               annotatedPod("totalVram: 80"),
		"spec.replicas: Invalid value: -1": strings.Replace(kaiwoJob("replicas: -1"), "Job", "Service", 1),
		"needs a metadata.name":            strings.Replace(kaiwoJob(""), "name: x", "", 1),
		"needs apiVersion: kaiwo.silogen.ai/v1alpha1 and kind: KaiwoJob":        strings.Replace(kaiwoJob(""), "v1alpha1", "v1", 1),
		"an object needs both apiVersion and kind":                              "spec: {}",
		"document 2 (from line 6): not valid YAML: line 7":                      good + "spec:\n\tgpus: 1\n",
		`key "kind" already set in map; remove one, or put --- between objects`: "kind: A\nkind: B\n",
		"not valid JSON at line 3":                                              "{}\n{\n]",
		"remove the ``` lines":                                                  "```yaml\n" + good + "```",
		"start comments with #":                                                 "// saved\n{\n\"kind\": 1}",
		"replace its no-break spaces":                                           strings.Replace(good, " ", "\u00A0", 1),
		"Deployment x: spec.replicas: found string": `{apiVersion: apps/v1, ` +
			`kind: Deployment, metadata: {name: x}, spec: {replicas: "2", template: {}}}`,
		"not valid JSON at line 1":                "{kind: A}\n{kind: B}",
		"the JSON is cut short":                   `{"kind": `,
		"line 2 is neither UTF-8 nor UTF-16 text": "kind: A\n# caf\xe9\n",
	} {
		t.Run(want, func(t *testing.T) {
			expectBadInput(t, execute(text, "explain", "--nodes", demoFleet, "-f", "-"), want)
		})
	}
}

func TestBadNodeFiles(t *testing.T) {
	for want, text := range map[string]string{
		"if it is from kubectl get, add -o yaml":        "NAME STATUS\nnode-1 Ready\n",
		"holds no Nodes":                                kaiwoJob(""),
		"item 1: the Node needs a metadata.name":        "{apiVersion: v1, kind: NodeList, items: [{}]}",
		"kind node must be written Node":                "{apiVersion: v1, kind: node}",
		`kind "Node." must be one word`:                 "{apiVersion: v1, kind: Node.}",
		"items must be a list":                          "{apiVersion: v1, kind: List, items: 3}",
		"found number where a string in quotes belongs": "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {count: 8}}}",
		"is read only as kueue.x-k8s.io/v1beta2":        "{apiVersion: kueue.x-k8s.io/v1beta1, kind: ClusterQueue}",
	} {
		t.Run(want, func(t *testing.T) { expectBadInput(t, execute(text, "gpus", "--nodes", "-"), want) })
	}
}

func TestBadSettings(t *testing.T) {
	for want, text := range map[string]string{
		"vramPolicy":                         "vramPolicy: Cheapest",
		"a second document starts at line 3": "defaultQueue: a\n---\nvramPolicy: LeastWaste\n",
	} {
		expectBadInput(t, execute("", "gpus", "--nodes", demoFleet, "--config", save(t, text)), want)
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	sparse := save(t, "")
	NewWithT(t).Expect(os.Truncate(sparse, manifest.MaxBytes+1)).To(Succeed())
	expectBadInput(t, execute("", "gpus", "--nodes", sparse), "over the limit of 256 MiB")
}
