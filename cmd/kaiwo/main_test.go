package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

const (
	demoFleet = "../../test/fleet/demo.yaml"
	samples   = "../../config/samples/"
	trainJob  = samples + "kaiwojob.yaml"
)

type outcome struct {
	Code           int
	Stdout, Stderr string
}

func execute(stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(append([]string{"kaiwo"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func save(tb testing.TB, text string) string {
	tb.Helper()
	name := filepath.Join(tb.TempDir(), "saved.yaml")
	NewWithT(tb).Expect(os.WriteFile(name, []byte(text), 0o600)).To(Succeed())
	return name
}

func load(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// documents joins objects, and YAML given as strings, into one file's text.
func documents(t *testing.T, objects ...any) string {
	t.Helper()
	texts := make([]string, len(objects))
	for i, object := range objects {
		var isText bool
		if texts[i], isText = object.(string); !isText {
			text, err := yaml.Marshal(object)
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			texts[i] = string(text)
		}
	}
	return strings.Join(texts, "\n---\n")
}

func decoded[T any](t *testing.T, result outcome) T {
	t.Helper()
	var value T
	NewWithT(t).Expect(json.Unmarshal([]byte(result.Stdout), &value)).To(Succeed(), result.Stderr)
	return value
}

func kaiwoJob(spec string) string {
	return "apiVersion: kaiwo.silogen.ai/v1alpha1\nkind: KaiwoJob\nmetadata: {name: x}\nspec: {" + spec + "}\n"
}

func annotatedPod(request string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: x, annotations: {kaiwo.silogen.ai/gpu-resources: '" + request + "'}}\n" +
		"spec: {containers: [{name: main}]}\n"
}

func TestBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"unknown flag: --bogus; see `kaiwo gpus --help`":     {"gpus", "--bogus"},
		"unknown flag: --bogus; see `kaiwo operator --help`": {"operator", "--bogus"},
		`unknown command "gpu"`:                              {"gpu"},
		`unknown command "all"`:                              {"gpus", "all"},
		"must be table, json or yaml":                        {"gpus", "-o", "wide"},
		"say what to explain":                                {"explain"},
		"it needs a -f of its own":                           {"explain", "-f", "a.yaml", "b.yaml"},
		"job.yaml looks like a file":                         {"explain", "job.yaml"},
		"KIND/NAME needs a cluster":                          {"explain", "kaiwojob/x"},
		"only one file can be standard input":                {"explain", "-f", "-", "--nodes", "-"},
		"missing.yaml: no such file":                         {"explain", "-f", "missing.yaml"},
		"is a directory":                                     {"explain", "-f", samples},
		"reading the settings: open missing.yaml":            {"gpus", "--config", "missing.yaml"},
	} {
		t.Run(want, func(t *testing.T) {
			expectBadInput(t, execute("", append(args, "--nodes", demoFleet)...), want)
		})
	}
}

func expectBadInput(t *testing.T, result outcome, want string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(result.Stderr).To(ContainSubstring(want))
	g.Expect(result.Stdout).To(BeEmpty())
	g.Expect(result.Code).To(Equal(exitBadInput))
}

func TestPluginCallsItselfKubectlKaiwo(t *testing.T) {
	g := NewWithT(t)
	var help strings.Builder
	g.Expect(run([]string{"/bin/kubectl-kaiwo", "gpus", "--help"}, nil, &help, &help)).To(BeZero())
	g.Expect(help.String()).To(And(ContainSubstring("kubectl kaiwo gpus [flags]"), ContainSubstring("--context")))
}

func TestYAMLSaysWhatJSONDoes(t *testing.T) {
	for _, command := range [][]string{{"gpus"}, {"explain", "-f", trainJob}} {
		in := func(output string) string {
			return execute("", append(command, "--nodes", demoFleet, "-o", output)...).Stdout
		}
		NewWithT(t).Expect(in("yaml")).To(And(ContainSubstring("vramPerGpu: 128Gi"), MatchYAML(in("json"))))
	}
}
