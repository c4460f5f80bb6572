package main

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

type answer struct {
	Kind, Namespace, Name, Reason string
	Schedulable, Denied           bool
	Choice                        *kaiwo.Choice
	Object                        *batchv1.Job
}

func TestExplainTable(t *testing.T) {
	result := execute(annotatedPod(`{"count": 9, "models": "MI300X"}`), "explain", "--nodes", demoFleet, "-f", trainJob, "-f", "-")
	NewWithT(t).Expect(result).
		To(Equal(outcome{Code: exitFailed, Stdout: `KaiwoJob train fits. It gets 2 × amd.com/gpu of 128Gi, wasting 26Gi.

  POOL                         VRAM  COUNT  WASTE  ROOM  VERDICT
* mi300a-8x128gi-128c-1536gi  128Gi      2   26Gi     8  chosen
  mi300x-8x192gi-128c-1536gi  192Gi      2  154Gi     8  wastes 128Gi more
  mi300x-64x24gi-128c-1536gi   24Gi      -      -     -  has partitions, not whole GPUs


Pod x does not fit (TooFewDevices). A replica of 9 GPUs must fit one node; those of
mi300x-8x192gi-128c-1536gi have 8. At most count: 8 fits.
Warning: this Pod has no kueue.x-k8s.io/queue-name label, so it bypasses quota

  POOL                         VRAM  COUNT  WASTE  ROOM  VERDICT
  mi300a-8x128gi-128c-1536gi  128Gi      -      -     -  model mi300a is not among those asked for
  mi300x-64x24gi-128c-1536gi   24Gi      -      -     -  has partitions, not whole GPUs
  mi300x-8x192gi-128c-1536gi  192Gi      9      -     -  A replica of 9 GPUs must fit one node;
                                                         those of mi300x-8x192gi-128c-1536gi have 8.
                                                         At most count: 8 fits.
`}))
}

func TestLongNamesStayWithin100Columns(t *testing.T) {
	g := NewWithT(t)
	name := strings.Repeat("long-", 12) + "est"
	queue := documents(t, strings.ReplaceAll(load(t, samples+"own-queue.yaml"), "mi300x-8x192gi-128c-1536gi", name),
		"{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: "+
			name+"}, spec: {nodeLabels: {amd.com/gpu.vram: 192G}}}")
	result := execute(queue, "explain", "--nodes", demoFleet, "--nodes", save(t, queue), "-f", "-")
	g.Expect(result.Stdout).To(ContainSubstring("\n    ClusterQueue research has no quota"))
	for line := range strings.SplitSeq(result.Stdout, "\n") {
		g.Expect(utf8.RuneCountInString(line)).To(BeNumerically("<=", 100), line)
	}
}

func TestExplainJSON(t *testing.T) {
	g := NewWithT(t)
	result := execute("", "explain", "--nodes", demoFleet, "-f", trainJob, "-n", "research", "-o", "json")
	g.Expect(decoded[[]map[string]any](t, result)).To(ConsistOf(And(
		HaveKeyWithValue("kind", "KaiwoJob"), HaveKeyWithValue("name", "train"), HaveKeyWithValue("schedulable", true),
		HaveKeyWithValue("reason", "Fits"), HaveKeyWithValue("message", ContainSubstring("26Gi")),
		HaveKeyWithValue("warnings", []any{}), HaveKeyWithValue("candidates", HaveLen(3)),
		HaveKeyWithValue("choice", And(
			HaveKeyWithValue("vendor", "amd"), HaveKeyWithValue("resource", "amd.com/gpu"), HaveKeyWithValue("count", 2.0),
			HaveKeyWithValue("replicas", 1.0), HaveKeyWithValue("vramPerGpu", "128Gi"), HaveKeyWithValue("waste", "26Gi"))))))

	child := decoded[[]answer](t, result)[0].Object
	g.Expect([]string{child.Kind, child.Namespace, child.Name}).To(HaveExactElements("Job", "research", "train"))
	g.Expect(child.Spec.Template.Spec.Containers[0].Resources.Limits.Name(fleet.GPU, "").Value()).To(BeEquivalentTo(2))

	refused := execute(kaiwoJob("clusterQueue: nowhere"), "explain", "--nodes", demoFleet, "-f", "-", "-o", "json")
	g.Expect(decoded[[]map[string]any](t, refused)).To(ConsistOf(And(
		HaveKeyWithValue("candidates", []any{}), HaveKeyWithValue("choice", BeNil()), HaveKeyWithValue("object", BeNil()))))
}

func TestExplainOutcomes(t *testing.T) {
	const needs230Gi = "gpuResources: {totalVram: 230Gi}"
	smallerFull := documents(t, gpuPod("a", "mi300a-1", "Running", 8), gpuPod("b", "mi300a-2", "Running", 7))
	const quotaHeld = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: w, namespace: a}, status: {admission: {
  clusterQueue: kaiwo, podSetAssignments: [{flavors: {amd.com/gpu: mi300a-8x128gi-128c-1536gi}, resourceUsage: {amd.com/gpu: 16}}]}}}`
	const lowPriority = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: low}}"
	for name, test := range map[string]struct {
		manifest, cluster, settings string
		code                        int
		reason, size                string
		denied                      bool
	}{
		"pods fill the best pool":    {manifest: kaiwoJob(needs230Gi), cluster: smallerFull, reason: "Fits", size: "192Gi"},
		"a Workload holds its quota": {manifest: kaiwoJob(needs230Gi), cluster: quotaHeld, reason: "Fits", size: "192Gi"},
		"the settings say to wait": {
			manifest: kaiwoJob(needs230Gi), cluster: smallerFull, settings: "vramPolicy: LeastWaste", reason: "GPUsInUse", size: "128Gi",
		},
		"no GPUs are wanted":          {manifest: kaiwoJob("gpus: 0"), reason: "Fits"},
		"a priority class is assumed": {manifest: kaiwoJob("priorityClass: high"), reason: "Fits"},
		"a priority class is missing": {
			manifest: kaiwoJob("priorityClass: high"), cluster: lowPriority, code: 1, reason: "PriorityClassNotFound",
		},
		"the queue is not in the files": {manifest: kaiwoJob("clusterQueue: research"), code: 1, reason: "QueueNotFound"},
		"the webhook would deny it":     {manifest: annotatedPod("totalVram: 2Ti"), code: 1, reason: "TooFewDevices", denied: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			nodes := save(t, documents(t, load(t, demoFleet), test.cluster))
			result := execute(test.manifest, "explain", "-f", "-", "--nodes", nodes, "--config", save(t, test.settings), "-o", "json")
			got := decoded[[]answer](t, result)[0]
			g.Expect(result.Code).To(Equal(test.code))
			g.Expect(got).
				To(And(HaveField("Reason", test.reason), HaveField("Schedulable", test.code == 0), HaveField("Denied", test.denied)))
			if test.size == "" {
				g.Expect(got.Choice).To(BeNil())
			} else {
				g.Expect(got.Choice).To(HaveField("VRAMPerGPU", test.size))
			}
		})
	}
}

func TestOtherKindsAreSkipped(t *testing.T) {
	others := documents(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", gpuPod("plain", "cpu-1", "Pending", 1))
	g := NewWithT(t)
	result := execute(others, "explain", "--nodes", demoFleet, "-f", "-", "-o", "json")
	g.Expect(result).To(And(HaveField("Code", 0), HaveField("Stdout", "[]\n")))
	g.Expect(result.Stderr).To(HavePrefix("note: skipped ConfigMap a, Pod plain\nnote: nothing to explain"))
}

func TestARequestOnAKindThatIsNotExpandedGetsAWarning(t *testing.T) {
	job := documents(t, "{apiVersion: example.com/v1, kind: Trainer, metadata: {name: a, "+
		"annotations: {kaiwo.silogen.ai/gpu-resources: 'count: 1'}}}")
	NewWithT(t).Expect(execute(job, "explain", "--nodes", demoFleet, "-f", "-", "-o", "json").Stdout).
		To(ContainSubstring("Kaiwo does not expand the kind Trainer of example.com/v1."))
}

func TestARequestInAPlaceThatIsNotReadGetsAWarning(t *testing.T) {
	job := documents(t, "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: a}, "+
		"spec: {submitterPodTemplate: {metadata: {annotations: {kaiwo.silogen.ai/gpu-resources: 'count: 1'}}}}}")
	NewWithT(t).Expect(execute(job, "explain", "--nodes", demoFleet, "-f", "-", "-o", "json").Stdout).
		To(ContainSubstring("put it on the RayJob itself"))
}

func TestEverySampleGetsWhatItsCommentSays(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob(samples + "*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	got := map[string][]any{}
	for _, file := range append(files, samples+"more/downloads.yaml", samples+"more/kaiwojob-ray.yaml",
		samples+"more/kaiwojob-any-vendor.yaml") {
		if filepath.Base(file) == "partitioning-plan.yaml" {
			continue // It asks for no GPUs. The demo runs it.
		}
		only := decoded[[]answer](t, execute("", "explain", "--nodes", demoFleet, "--nodes", file, "-f", file, "-o", "json"))[0]
		got[filepath.Base(file)] = []any{only.Reason}
		if only.Choice != nil {
			got[filepath.Base(file)] = []any{int(only.Choice.Count), only.Choice.VRAMPerGPU}
		}
	}
	g.Expect(got).To(Equal(map[string][]any{
		"kaiwojob.yaml": {2, "128Gi"}, "kaiwojob-sidecar.yaml": {4, "192Gi"}, "kaiwoservice.yaml": {1, "192Gi"},
		"pod.yaml": {2, "24Gi"}, "deployment.yaml": {1, "192Gi"}, "own-queue.yaml": {2, "192Gi"}, "impossible.yaml": {"TooFewDevices"},
		"kaiwojob-partitioned.yaml": {"DeviceTooSmall"}, "downloads.yaml": {1, "192Gi"},
		"kaiwojob-ray.yaml": {8, "192Gi"}, "kaiwojob-any-vendor.yaml": {1, "192Gi"},
	}))
}
