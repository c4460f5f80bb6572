package harness

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// Kubectl runs a command that must succeed, in the spec's namespace unless it names another, and returns its output.
func Kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	output, err := Box.Kubectl(ctx, append([]string{"--namespace", Namespace}, args...)...).Run()
	Expect(err).NotTo(HaveOccurred())
	return output.Stdout
}

// ApplyCommand prepares a kubectl apply of a manifest in the spec's namespace.
func ApplyCommand(ctx context.Context, manifest string, flags ...string) sandbox.Command {
	return Box.Kubectl(ctx, append([]string{"apply", "--namespace", Namespace, "--filename", "-"}, flags...)...).Stdin(manifest)
}

// TryApply applies a manifest, and returns the API server's refusal, if any.
func TryApply(ctx context.Context, manifest string) error {
	_, err := ApplyCommand(ctx, manifest).Run()
	return err
}

// ApplyYAML applies a manifest that must be accepted, and returns kubectl's warnings.
func ApplyYAML(ctx context.Context, manifest string, flags ...string) string {
	GinkgoHelper()
	output, err := ApplyCommand(ctx, manifest, flags...).Run()
	Expect(err).NotTo(HaveOccurred())
	return output.Stderr
}

// KaiwoManifest returns a KaiwoJob or KaiwoService whose spec has the given fields, in YAML's flow style. Its first line, a comment,
// keeps kubectl from reading it as JSON.
func KaiwoManifest(kind, name, spec string) string {
	return fmt.Sprintf("# YAML\n{apiVersion: kaiwo.silogen.ai/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

// KueueManifest returns an object of one of Kueue's kinds with the given top-level fields, in YAML's flow style.
func KueueManifest(kind, name, fields string) string {
	return fmt.Sprintf("# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: %s, metadata: {name: %s}, %s}\n", kind, name, fields)
}

// InfraManifest returns an object of one of the partitioning kinds. The spec's fields are in YAML's flow style, on lines that may be
// indented with tabs.
func InfraManifest(kind, name, spec string) string {
	return fmt.Sprintf("# YAML\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}\n",
		infra.GroupVersion, kind, name, strings.ReplaceAll(spec, "\t", " "))
}
