package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestCompletionOfFlagsThatNeedNoCluster(t *testing.T) {
	kubeconfig := save(t, "{apiVersion: v1, kind: Config, contexts: [{name: lab, context: {}}, {name: prod, context: {}}]}")
	for offered, line := range map[string][]string{
		"amd\nintel\nnvidia\n": {"run", "--vendor", ""},
		"nvidia\n":             {"size", "--vendor", "n"},
		"json\n":               {"partition", "status", "-o", "j"},
		"lab\nprod\n":          {"list", "--kubeconfig", kubeconfig, "--context", ""},
		"prod\n":               {"run", "--kubeconfig", kubeconfig, "--context", "p"},
	} {
		// The last line tells the shell not to offer files.
		NewWithT(t).Expect(execute("", append([]string{"__complete"}, line...)...).Stdout).To(Equal(offered + ":4\n"))
	}
}
