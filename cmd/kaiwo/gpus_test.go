package main

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func gpuPod(name, node, phase string, gpus int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: a}, status: {phase: %s},
  spec: {nodeName: %s, containers: [{name: main, resources: {limits: {amd.com/gpu: %d}}}]}}`, name, phase, node, gpus)
}

func TestGPUsTable(t *testing.T) {
	nodes := documents(t,
		fleet.CPU("cpu").Node(), fleet.MI300X("busy").Node(), fleet.MI300X("cordoned").Cordoned().Node(),
		fleet.MI210Sick("sick").Node(), fleet.MI300XMixed("mixed").Node(),
		fleet.CPU("spare-1").Label("spare", "yes").Node(), fleet.CPU("spare-2").Label("spare", "yes").Node(),
		gpuPod("runs", "busy", "Running", 3), gpuPod("ran", "busy", "Succeeded", 2))
	result := execute(nodes, "gpus", "--nodes", "-", "--config", save(t, "excludeNodes: [spare]"))
	NewWithT(t).Expect(result).
		To(Equal(outcome{Stdout: `FLAVOR                              MODEL   KIND          VRAM  NODES  FREE  USABLE  TOTAL
cpu-64c-256gi                       -       no GPUs          -      1     -       -      -
mi300x-24x24gi-5x192gi-128c-1536gi  mi300x  partitioned   24Gi      1    24      24     24
mi300x-24x24gi-5x192gi-128c-1536gi  mi300x  whole        192Gi      1     5       5      5
mi210-4x64gi-128c-1536gi            mi210   whole         64Gi      1     3       3      4
mi300x-8x192gi-128c-1536gi          mi300x  whole        192Gi      2     5       8     16

Problem on sick:
  it has only 3 of 4 amd.com/gpu, so its flavor has less quota; look for missing or unhealthy GPUs
  in the log of its device plugin or DRA driver

Problem on spare-1, spare-2:
  the setting excludeNodes leaves the node out
`}))
}

func TestGPUsJSON(t *testing.T) {
	const sickProblem = "it has only 3 of 4 amd.com/gpu, so its flavor has less quota; " +
		"look for missing or unhealthy GPUs in the log of its device plugin or DRA driver"
	nodes := documents(t, fleet.MI210Sick("sick").Node(), fleet.CPU("cpu").Node())
	NewWithT(t).Expect(execute(nodes, "gpus", "--nodes", "-", "-o", "json").Stdout).To(MatchJSON(`{
	"nodes": [
		{"name": "cpu", "flavor": "cpu-64c-256gi", "problem": "", "devices": []},
		{"name": "sick", "flavor": "mi210-4x64gi-128c-1536gi", "problem": "` + sickProblem + `", "devices": [
			{"vendor": "amd", "model": "mi210", "resource": "amd.com/gpu", "kind": "whole", "vramPerGpu": "64Gi", "allocatable": 3}]}],
	"flavors": [
		{"name": "cpu-64c-256gi", "nodes": 1, "pools": [],
			"quota": {"amd.com/gpu": "0", "cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti"}},
		{"name": "mi210-4x64gi-128c-1536gi", "nodes": 1,
			"quota": {"amd.com/gpu": "3", "cpu": "128", "memory": "1536Gi", "ephemeral-storage": "1Ti"},
			"pools": [{"vendor": "amd", "model": "mi210", "resource": "amd.com/gpu", "kind": "whole", "vramPerGpu": "64Gi",
				"free": 3, "usable": 3, "total": 4}]}]}`))
}

func TestGPUsSaysWhyNodesCannotBeRead(t *testing.T) {
	g := NewWithT(t)
	var nodes []any
	for i := range 12 {
		nodes = append(nodes, fleet.MI300X(fmt.Sprintf("n%02d", i)).Unlabelled().Node())
	}
	file := save(t, documents(t, nodes...))
	result := execute("", "gpus", "--nodes", file)
	g.Expect(result.Code).To(BeZero())
	g.Expect(result.Stdout).To(And(HavePrefix("The cluster has no nodes that Kaiwo can read."), ContainSubstring("n09 and 2 more:\n")))
	g.Expect(strings.Count(result.Stdout, "Problem on")).To(Equal(1))

	report := decoded[map[string][]map[string]any](t, execute("", "gpus", "--nodes", file, "-o", "json"))
	g.Expect(report["flavors"]).To(Equal([]map[string]any{}))
	g.Expect(report["nodes"]).To(And(HaveLen(12), HaveEach(And(
		HaveKeyWithValue("problem", ContainSubstring("labeller")), HaveKeyWithValue("flavor", ""), HaveKeyWithValue("devices", []any{})))))
}

func TestGPUsNotesACPUNodeWithSignsOfGPUs(t *testing.T) {
	result := execute(documents(t, fleet.CPU("odd").Label("nvidia.com/gpu.present", "true").Node()), "gpus", "--nodes", "-")
	NewWithT(t).Expect(result.Stdout).To(And(ContainSubstring("no GPUs"), ContainSubstring("Note on odd:\n  it counts as a CPU node")))
}

func TestLaterOfTwoNodesWithOneNameCounts(t *testing.T) {
	g := NewWithT(t)
	result := execute(documents(t, fleet.MI300X("a").Node(), fleet.MI210("a").Node()), "gpus", "--nodes", "-")
	g.Expect(result.Stdout).To(And(ContainSubstring("mi210"), Not(ContainSubstring("mi300x"))))
	g.Expect(result.Stderr).To(HavePrefix("note: Node a is given twice; using the later one, in standard input, document 2"))
}

func TestHandWrittenNodeIsTakenAsReady(t *testing.T) {
	g := NewWithT(t)
	node := fleet.MI300X("a").Node()
	node.Status.Conditions, node.Status.Allocatable = nil, nil
	result := execute(documents(t, node), "gpus", "--nodes", "-")
	g.Expect(result.Stdout).To(MatchRegexp(`192Gi +1 +8 +8 +8\n`))
	g.Expect(result.Stderr).To(ContainSubstring("assuming that the nodes without status.conditions are Ready"))
}

func TestSavedDRANodesNeedTheirSlices(t *testing.T) {
	node := fleet.CPU("claimed").Node()
	node.Annotations = map[string]string{keys.Claimable: "2"}
	NewWithT(t).Expect(execute(documents(t, node), "gpus", "--nodes", "-").Stderr).To(ContainSubstring("kubectl get nodes,resourceslices"))
}
