package main

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// object returns a document with the given top-level fields, in YAML's flow style.
func object(apiVersion, kind, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: x, namespace: default}, %s}\n", apiVersion, kind, fields)
}

// repeated joins the texts that a function gives for the numbers below count.
func repeated(count int, text func(int) string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(text(i))
	}
	return all.String()
}

func TestCostlyQuantitiesAreRefused(t *testing.T) {
	const kueue = "kueue.x-k8s.io/v1beta2"
	for _, quantity := range []string{"1e-999999999", "1e999999999", "12345678901234567890e99999999"} {
		list := fmt.Sprintf("{memory: %q}", quantity)
		pod := "spec: {containers: [{name: a, resources: {requests: " + list + "}}]}"
		quota := "spec: {resourceGroups: [{flavors: [{resources: [{nominalQuota: '" + quantity + "'}]}]}]}"
		for _, saved := range []string{
			object("v1", "Node", "status: {capacity: "+list+"}"),
			object("v1", "Pod", pod),
			object("v1", "LimitRange", "spec: {limits: [{max: "+list+"}]}"),
			object("v1", "ResourceQuota", "spec: {hard: "+list+"}"),
			object("node.k8s.io/v1", "RuntimeClass", "overhead: {podFixed: "+list+"}"),
			object("resource.k8s.io/v1", "ResourceSlice", "spec: {devices: [{capacity: {memory: {value: '"+quantity+"'}}}]}"),
			object(kueue, "ClusterQueue", quota),
			object(kueue, "Cohort", quota),
			object(kueue, "Workload", "spec: {podSets: [{template: {"+pod+"}}]}"),
		} {
			expectBadInput(t, execute(saved, "gpus", "--nodes", demoFleet, "--nodes", "-"), "must be a quantity with an exponent")
		}
		for _, saved := range []string{
			kaiwoJob("resources: {requests: " + list + "}"),
			kaiwoJob("job: {spec: {template: {" + pod + "}}}"),
			"{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: x, annotations: {kaiwo.silogen.ai/gpu-resources: 'count: 1'}}, " +
				"spec: {workerGroupSpecs: [{template: {" + pod + "}}]}}",
			strings.Replace(annotatedPod("count: 1"), "spec: {containers: [{name: main}]}", pod, 1),
		} {
			expectBadInput(t, execute(saved, "explain", "--nodes", demoFleet, "-f", "-"), "must be a quantity with an exponent")
		}
	}
}

func TestDurationsAndSizesInFiles(t *testing.T) {
	explain := func(spec string) outcome { return execute(kaiwoJob(spec), "explain", "--nodes", demoFleet, "-f", "-") }
	NewWithT(t).Expect(explain("duration: 2d")).To(And(HaveField("Code", 0), HaveField("Stderr", "")))
	for spec, want := range map[string]string{
		"duration: -1h":                          "spec.duration",
		"duration: soon":                         "such as 90m, 48h or 2d",
		"duration: 90":                           "spec.duration",
		"gpuResources: {totalVram: 85899345920}": `spec.gpuResources.totalVram: Invalid value: "85899345920"`,
		"gpus: 99999999999999999999":             "spec.gpus: found number",
		"storage: {storageEnabled: true, data: {storageSize: '1e-999999999'}}": "storageSize",
	} {
		result := explain(spec)
		expectBadInput(t, result, want)
		NewWithT(t).Expect(result.Stderr).NotTo(MatchRegexp(`Go struct|unmarshal`))
	}
}

func TestCostlyFilesAreRefused(t *testing.T) {
	aliases := func(size, count int) string {
		return "a: &a " + strings.Repeat("x", size) + ", b: [" + strings.Repeat("*a,", count) + "]"
	}
	nested := func(opening, closing string) string {
		return strings.Repeat(opening, 3000) + strings.Repeat(closing, 3000)
	}
	for _, tc := range []struct{ file, want string }{
		{object("v1", "Pod", aliases(100_000, 20_000)), "too costly to read: line"},
		{"{" + aliases(100_000, 20_000) + "}", "too costly to read: line"},
		{strings.Repeat(object("v1", "Secret", aliases(1000, 400)), 100), "aliases make the file more than 32 times as large"},
		{nested(`{"kind": "List", "items": [`, "]}"), "Lists are nested more than 8 deep"},
		{nested("[", "]"), "Lists are nested more than 8 deep"},
		{object("v1", "Pod", "a: "+nested("[", "]")), "nested more than 200 deep"},
		{object(strings.Repeat("v", 400), "PodList", "items: [{}]"), "at most 317 characters"},
		{kaiwoJob("version: " + strings.Repeat("x", 3<<20)), "over the limit of 3 MiB"},
		{strings.Repeat(kaiwoJob("gpu: 1")+"---\n", 1000), "and 980 more lines"},
		{strings.Replace(kaiwoJob("gpu: 1"), "name: x", "name: "+strings.Repeat("x", 1<<20), 1), `unknown field "spec.gpu"`},
	} {
		result := execute(tc.file, "explain", "--nodes", demoFleet, "-f", "-")
		expectBadInput(t, result, tc.want)
		NewWithT(t).Expect(len(result.Stderr)).To(BeNumerically("<", 100_000), tc.want)
	}
}

func TestTooManyObjectsAreRefused(t *testing.T) {
	flavors := func(count int) string {
		return repeated(count, func(i int) string {
			return fmt.Sprintf(`{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "f%d"}}`, i)
		})
	}
	expectBadInput(t, execute(flavors(2001), "gpus", "--nodes", "-"), "more than 2000 of the kind ResourceFlavor")
	jobs := save(t, strings.Repeat("---\n"+kaiwoJob("gpus: 1"), 200))
	expectBadInput(t, execute(flavors(1996), "explain", "--nodes", demoFleet, "--nodes", "-", "-f", jobs), "explains at most 125")
}

func TestUsersTextStaysText(t *testing.T) {
	g := NewWithT(t)
	const name, quoted = "p\x1b[2J\u009b\u202e\r", `"p\e[2J\u009b\u202e\r"`
	named := func(text string) string { return strings.Replace(text, "name: x", "name: "+quoted, 1) }
	explain := []string{"explain", "--nodes", demoFleet, "-f", "-"}
	for _, result := range []outcome{
		execute(named(annotatedPod("count: 1")), explain...),
		execute(named(annotatedPod("count: many")), explain...),
		execute(named(object("v1", "Secret", "")), explain...),
		execute(named(object("v1", "Node", "status: {capacity: {amd.com/gpu: 1}}")), "gpus", "--nodes", "-"),
		execute("", "gpus", "--nodes", name),
	} {
		g.Expect(result.Stdout + result.Stderr).To(And(ContainSubstring(`p\x1b[2J\u009b\u202e`), Not(MatchRegexp(`[^\PC\n]`))))
	}
	for _, format := range []string{"json", "yaml"} {
		output := execute(named(annotatedPod("count: 1")), append(explain, "-o", format)...).Stdout
		var report []struct{ Name string }
		g.Expect(yaml.Unmarshal([]byte(output), &report)).To(Succeed())
		g.Expect(report).To(ConsistOf(HaveField("Name", name)))
		g.Expect(output).NotTo(MatchRegexp(`[^\PC\n]`))
	}
}

// BenchmarkProportion runs `kaiwo explain` on files of each shape at two sizes. It reports how much more time and memory each byte of
// the larger ones costs, which is about 1 if the cost is in proportion to the size, and 8 if it grows with the square.
func BenchmarkProportion(b *testing.B) {
	node := func(builder fleet.Builder) string {
		text, _ := json.Marshal(builder.Node()) // A Node always encodes. JSON is quick to read, and so hides little of what follows.
		return "---\n" + string(text) + "\n"
	}
	nodes := func(n int) string {
		return repeated(n, func(i int) string { return node(fleet.MI300X(fmt.Sprint("n", i))) })
	}
	jobs := func(n int) string { return strings.Repeat("---\n"+kaiwoJob("gpus: 1"), n) }
	numbered := func(n int, text string) string {
		return repeated(n, func(i int) string { return strings.Replace(text, "name: x", fmt.Sprint("name: x", i), 1) })
	}
	const kueue, pod = "kueue.x-k8s.io/v1beta2", "containers: [{name: a, resources: {requests: {cpu: 1, amd.com/gpu: 1}}}]"
	queue := object(kueue, "LocalQueue", "spec: {clusterQueue: kaiwo}")
	for name, files := range map[string]func(n int) (cluster, work string){
		"nodes":          func(n int) (string, string) { return nodes(n), jobs(1) },
		"jobs":           func(n int) (string, string) { return nodes(1), jobs(n) },
		"nodes and jobs": func(n int) (string, string) { return nodes(n), jobs(n / 2) },
		"nodes and jobs with selectors": func(n int) (string, string) {
			// This one does grow with the square, until explain refuses it.
			return nodes(n), repeated(n/2, func(i int) string {
				const selecting = "gpus: 1, job: {spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: n%d}}}}}"
				return "---\n" + kaiwoJob(fmt.Sprintf(selecting, i))
			})
		},
		"cohorts in a chain": func(n int) (string, string) {
			return nodes(1) + repeated(n, func(i int) string {
				const link = "---\n{apiVersion: %s, kind: Cohort, metadata: {name: c%d}, spec: {parentName: c%d}}\n" +
					"---\n{apiVersion: %[1]s, kind: ClusterQueue, metadata: {name: q%[2]d}, spec: {cohortName: c%[2]d}}\n"
				return fmt.Sprintf(link, kueue, i, i+1)
			}), jobs(1)
		},
		"unlike nodes": func(n int) (string, string) {
			return repeated(n, func(i int) string {
				return node(fleet.MI300X(fmt.Sprint("n", i)).GPUs(1 + i%64).CPUs(fmt.Sprint(1 + i/64)))
			}), jobs(1)
		},
		"nodes and pods": func(n int) (string, string) {
			return nodes(n) + numbered(n, object("v1", "Pod", "spec: {nodeName: n0, "+pod+"}")), jobs(1)
		},
		"nodes and Workloads": func(n int) (string, string) {
			workload := object(kueue, "Workload", "spec: {queueName: x, podSets: [{count: 1, template: {spec: {"+pod+"}}}]}")
			return nodes(n) + queue + numbered(n, workload), jobs(1)
		},
		"queues": func(n int) (string, string) {
			return nodes(1) + numbered(n, object(kueue, "ClusterQueue", "spec: {cohortName: kaiwo}")), jobs(1)
		},
		"documents": func(n int) (string, string) { return nodes(1), strings.Repeat(object("v1", "Secret", ""), 2*n) },
		"aliases": func(n int) (string, string) {
			return nodes(1), object("v1", "Secret", "a: &a [x, y], b: ["+strings.Repeat("*a,", 10*n)+"]")
		},
		"nested Lists": func(n int) (string, string) {
			return nodes(1), strings.Repeat(`{"kind": "List", "items": [`, n) + strings.Repeat("]}", n)
		},
	} {
		b.Run(name, func(b *testing.B) {
			costPerByte := func(n int) (seconds, bytes float64) {
				cluster, work := files(n)
				saved, size := save(b, work), float64(len(cluster)+len(work))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				began := time.Now()
				result := execute(cluster, "explain", "--nodes", "-", "-f", saved)
				seconds = time.Since(began).Seconds()
				runtime.ReadMemStats(&after)
				if refused := result.Code == exitBadInput; refused != (name == "nested Lists") {
					b.Fatalf("exit code %d: %s", result.Code, result.Stderr)
				}
				return seconds / size, float64(after.TotalAlloc-before.TotalAlloc) / size
			}
			for b.Loop() {
				smallTime, smallMemory := costPerByte(500)
				largeTime, largeMemory := costPerByte(4000)
				b.ReportMetric(largeTime/smallTime, "time-ratio")
				b.ReportMetric(largeMemory/smallMemory, "memory-ratio")
			}
		})
	}
}
