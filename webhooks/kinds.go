package webhooks

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// kind describes one kind of workload that the webhook expands. It finds pod templates by their paths, so it needs no
// Go type of the kind.
type kind struct {
	group, version, name, resource string
	// olderVersion, if set, is another version with the same fields.
	olderVersion string

	templates []templateField
	// gang is set if Kueue admits the replicas of a template together.
	gang bool
	// batch is set if the work is lost with a pod, although its templates may not say so by their restartPolicy.
	batch bool
	// immutable is set if the templates cannot be changed.
	immutable bool
	// frozenInQueue is set if Kueue forbids changing the resources, affinity and tolerations of one that names a queue.
	frozenInQueue bool
	// ownLabelsIgnored is set if Kueue does not look at the object's own labels, but only at those of the objects that it makes.
	ownLabelsIgnored bool
	// wraps is set if the paths in templates lead to whole objects of other kinds, whose pod templates are then this kind's.
	wraps bool
	// noClaims is set if a pod's resource claims would not reach Kueue, which then could not count GPUs from DRA.
	noClaims bool
	// watched, if set, is CEL for further fields whose change needs the webhook. It has %[1]s for the object.
	watched string
}

// templateField says where a kind has a pod template, or a list of them.
type templateField struct {
	path path
	// replicas returns the number of pods that are made from the template.
	replicas func(rawTemplate) int64
	// minReplicas, if set, returns the fewest pods with which Kueue may start it, or 0 if it needs them all.
	minReplicas func(rawTemplate) int64
	ray         rayRole
	// isHelper, if set, says whether the pods only serve the others. They then ignore a request on the enclosing object, and take only
	// one on their own template.
	isHelper func(rawTemplate) bool
	// assemble, if set, makes a pod template from the fields of a kind that has none. Such a kind takes a request only on the object.
	assemble func(rawTemplate) map[string]any
	// follow, if set, brings the object's other fields in line with the expanded template.
	follow func(*template) error
}

// rayRole says whether a template is that of Ray workers or of a Ray head. It is zero for other kinds.
type rayRole int

const (
	rayWorker rayRole = iota + 1
	rayHead
)

// kinds is the table of what the webhook expands. To support another kind, add a row.
var kinds = []kind{
	{version: "v1", name: "Pod", resource: "pods", templates: []templateField{{path: self, replicas: one}}, immutable: true},
	{group: "batch", version: "v1", name: "Job", resource: "jobs", gang: true, immutable: true, templates: []templateField{
		{path: "spec.template", replicas: parallelism, minReplicas: minParallelism},
	}},
	{group: "batch", version: "v1", name: "CronJob", resource: "cronjobs", gang: true, ownLabelsIgnored: true, templates: []templateField{
		{path: "spec.jobTemplate.spec.template", replicas: parallelism, minReplicas: minParallelism},
	}},
	{group: "apps", version: "v1", name: "Deployment", resource: "deployments", templates: []templateField{
		{path: "spec.template", replicas: replicas},
	}},
	{
		group: "apps", version: "v1", name: "StatefulSet", resource: "statefulsets", gang: true, frozenInQueue: true,
		templates: []templateField{{path: "spec.template", replicas: replicas}},
	},

	{group: "ray.io", version: "v1", name: "RayCluster", resource: "rayclusters", templates: rayCluster("spec"), gang: true, batch: true},
	{
		group: "ray.io", version: "v1", name: "RayJob", resource: "rayjobs",
		templates: rayCluster("spec.rayClusterSpec"), gang: true, batch: true,
	},
	{
		group: "ray.io", version: "v1", name: "RayService", resource: "rayservices",
		templates: rayCluster("spec.rayClusterConfig"), gang: true,
	},

	{
		group: "jobset.x-k8s.io", version: "v1alpha2", name: "JobSet", resource: "jobsets", gang: true, batch: true, immutable: true,
		templates: []templateField{{path: "spec.replicatedJobs.*.template.spec.template", replicas: replicatedJobPods}},
	},
	// The replicas are those of one group, since Kueue admits the groups one by one.
	{
		group: "leaderworkerset.x-k8s.io", version: "v1", name: "LeaderWorkerSet", resource: "leaderworkersets", gang: true,
		frozenInQueue: true,
		templates: []templateField{
			{path: "spec.leaderWorkerTemplate.workerTemplate", replicas: groupWorkers},
			{path: "spec.leaderWorkerTemplate.leaderTemplate", replicas: one},
		},
	},

	trainingJob("PyTorchJob", "pytorchReplicaSpecs", []path{"Worker", "Master"}),
	trainingJob("TFJob", "tfReplicaSpecs", []path{"Worker", "Chief", "Master"}, "PS", "Evaluator"),
	trainingJob("XGBoostJob", "xgbReplicaSpecs", []path{"Worker", "Master"}),
	// Its masters are parameter servers.
	trainingJob("PaddleJob", "paddleReplicaSpecs", []path{"Worker"}, "Master"),
	trainingJob("JAXJob", "jaxReplicaSpecs", []path{"Worker"}),
	{
		group: "kubeflow.org", version: "v2beta1", name: "MPIJob", resource: "mpijobs", gang: true, batch: true,
		templates: []templateField{
			{path: "spec.mpiReplicaSpecs.Worker.template", replicas: replicas, follow: setSlots},
			{path: "spec.mpiReplicaSpecs.Launcher.template", replicas: one, isHelper: onlyLaunches, follow: setSlotsIfAlone},
		},
	},
	{
		group: "trainer.kubeflow.org", version: "v1alpha1", name: "TrainJob", resource: "trainjobs",
		gang: true, batch: true, immutable: true, noClaims: true,
		templates: []templateField{{path: "spec", replicas: trainerNodes, assemble: trainerTemplate, follow: writeTrainer}},
		watched: "[dyn(%[1]s.?spec.?trainer), dyn(%[1]s.?spec.?runtimePatches.orValue([]).filter(p, p.?manager.orValue('') != '" +
			kueuePatch + "'))]",
	},
	// A Notebook is immutable because its controller updates a StatefulSet's pod spec, but not the request and the record beside that.
	{
		group: "kubeflow.org", version: "v1", olderVersion: "v1beta1", name: "Notebook", resource: "notebooks",
		batch: true, immutable: true,
		templates: []templateField{{path: "spec.template", replicas: one, assemble: notebookTemplate}},
		watched:   "%[1]s.?metadata.?annotations[?'" + keys.GPUChoice + "']",
	},
	{
		group: "workload.codeflare.dev", version: "v1beta2", name: "AppWrapper", resource: "appwrappers",
		gang: true, batch: true, immutable: true, wraps: true, noClaims: true,
		templates: []templateField{{path: "spec.components.*.template"}},
		watched:   "%[1]s.?spec.?components.orValue([]).map(c, c.?template)",
	},
}

// trainingJob returns a kind of Kubeflow's Training Operator. Its spec has a field that maps each role to its replicas and template.
func trainingJob(name string, field path, workers []path, helpers ...path) kind {
	k := kind{group: "kubeflow.org", version: "v1", name: name, resource: strings.ToLower(name) + "s", gang: true, batch: true}
	for _, role := range slices.Concat(workers, helpers) {
		template := templateField{path: "spec." + field + "." + role + ".template", replicas: replicas}
		if slices.Contains(helpers, role) {
			template.isHelper = always
		}
		k.templates = append(k.templates, template)
	}
	return k
}

// rayCluster returns the template fields of the Ray cluster spec at the path.
func rayCluster(spec path) []templateField {
	return []templateField{
		{path: spec + ".workerGroupSpecs.*.template", ray: rayWorker, replicas: rayWorkers, follow: (*template).setRayGPUs},
		{path: spec + ".headGroupSpec.template", ray: rayHead, replicas: one, isHelper: always, follow: (*template).setRayGPUs},
	}
}

func kindOf(gvk schema.GroupVersionKind) (kind, bool) {
	if i := slices.IndexFunc(kinds, func(k kind) bool {
		return gvk.Kind == k.name && gvk.Group == k.group && slices.Contains(k.versions(), gvk.Version)
	}); i >= 0 {
		return kinds[i], true
	}
	return kind{}, false
}

func (k kind) versions() []string {
	if k.olderVersion == "" {
		return []string{k.version}
	}
	return []string{k.version, k.olderVersion}
}

// notebookTemplate pairs a Notebook's bare pod spec with its own metadata, as its controller does. Both are the object's, not copies.
func notebookTemplate(s rawTemplate) map[string]any {
	return map[string]any{"metadata": s.chain[0].mapping["metadata"], "spec": s.ancestor(0)["spec"]}
}

func always(rawTemplate) bool {
	return true
}

func one(rawTemplate) int64 {
	return 1
}

func replicas(s rawTemplate) int64 {
	return number(s.ancestor(1), "replicas", 1)
}

// parallelism counts the pods that a Job runs at once.
func parallelism(s rawTemplate) int64 {
	return min(number(s.ancestor(1), "parallelism", 1), number(s.ancestor(1), "completions", math.MaxInt32))
}

// minParallelism reads how far Kueue may lower a Job's parallelism in order to admit it.
func minParallelism(s rawTemplate) int64 {
	text, _, _ := unstructured.NestedString(s.ancestor(2), "metadata", "annotations", keys.KueueMinParallelism)
	least, _ := strconv.ParseInt(text, 10, 32) // Kueue refuses what is not a number.
	return min(max(least, 0), parallelism(s))
}

// replicatedJobPods counts the pods of all the Jobs that one entry of a JobSet makes.
func replicatedJobPods(s rawTemplate) int64 {
	return number(s.ancestor(3), "replicas", 1) * parallelism(s)
}

// rayWorkers counts the pods of a Ray worker group, in which a replica may have several hosts.
func rayWorkers(s rawTemplate) int64 {
	return rayReplicas(s) * number(s.ancestor(1), "numOfHosts", 1)
}

// groupWorkers counts the pods that one group of a LeaderWorkerSet makes from the worker template. That includes the
// leader, unless it has a template of its own.
func groupWorkers(s rawTemplate) int64 {
	size := number(s.ancestor(1), "size", 1)
	if s.ancestor(1)["leaderTemplate"] != nil {
		return max(size-1, 0)
	}
	return size
}

// number reads an integer field, or returns fallback if it is missing. It clamps the value to 0..MaxInt32, so that two
// multiply without overflow.
func number(object map[string]any, field string, fallback int64) int64 {
	if value, found, _ := unstructured.NestedInt64(object, field); found {
		return min(max(value, 0), math.MaxInt32)
	}
	return fallback
}
