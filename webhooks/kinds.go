package webhooks

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is a row of the table of what the webhook expands. It needs no Go type of the kind.
type kind struct {
	group, version, name, resource string

	templates []place
	// gang is set if Kueue admits the replicas of a template together.
	gang bool
	// fixed is set if the templates cannot be changed.
	fixed bool
	// unqueued is set if Kueue does not see the object's own labels, only those of what it makes.
	unqueued bool
}

// place is where a kind has pod templates.
type place struct {
	path     path
	replicas func(site) int64
	ray      rayRole
}

type rayRole int

const (
	rayWorker rayRole = iota + 1
	// A rayHead takes no request but one on its own template.
	rayHead
)

var kinds = []kind{
	{version: "v1", name: "Pod", resource: "pods", templates: []place{{path: self, replicas: one}}, fixed: true},
	{group: "batch", version: "v1", name: "Job", resource: "jobs", templates: []place{{path: "spec.template", replicas: parallelism}}, gang: true, fixed: true},
	{group: "batch", version: "v1", name: "CronJob", resource: "cronjobs", templates: []place{{path: "spec.jobTemplate.spec.template", replicas: parallelism}}, gang: true, unqueued: true},
	{group: "apps", version: "v1", name: "Deployment", resource: "deployments", templates: []place{{path: "spec.template", replicas: replicas}}},
	{group: "apps", version: "v1", name: "StatefulSet", resource: "statefulsets", templates: []place{{path: "spec.template", replicas: replicas}}, gang: true},

	{group: "ray.io", version: "v1", name: "RayCluster", resource: "rayclusters", templates: rayCluster("spec"), gang: true},
	{group: "ray.io", version: "v1", name: "RayJob", resource: "rayjobs", templates: rayCluster("spec.rayClusterSpec"), gang: true},
	{group: "ray.io", version: "v1", name: "RayService", resource: "rayservices", templates: rayCluster("spec.rayClusterConfig"), gang: true},

	{group: "jobset.x-k8s.io", version: "v1alpha2", name: "JobSet", resource: "jobsets", gang: true, fixed: true, templates: []place{
		{path: "spec.replicatedJobs.*.template.spec.template", replicas: func(s site) int64 { return number(s.ancestor(3), "replicas", 1) * parallelism(s) }},
	}},
	// The figures are for one group, since Kueue admits the groups one by one.
	{group: "leaderworkerset.x-k8s.io", version: "v1", name: "LeaderWorkerSet", resource: "leaderworkersets", gang: true, templates: []place{
		{path: "spec.leaderWorkerTemplate.workerTemplate", replicas: groupWorkers},
		{path: "spec.leaderWorkerTemplate.leaderTemplate", replicas: one},
	}},
	{group: "kubeflow.org", version: "v1", name: "PyTorchJob", resource: "pytorchjobs", gang: true, templates: []place{
		{path: "spec.pytorchReplicaSpecs.Worker.template", replicas: replicas},
		{path: "spec.pytorchReplicaSpecs.Master.template", replicas: replicas},
	}},
}

func rayCluster(spec path) []place {
	return []place{
		{path: spec + ".workerGroupSpecs.*.template", ray: rayWorker, replicas: func(s site) int64 { return replicas(s) * number(s.ancestor(1), "numOfHosts", 1) }},
		{path: spec + ".headGroupSpec.template", ray: rayHead, replicas: one},
	}
}

func kindOf(gvk schema.GroupVersionKind) (kind, bool) {
	if i := slices.IndexFunc(kinds, func(k kind) bool {
		return gvk == schema.GroupVersionKind{Group: k.group, Version: k.version, Kind: k.name}
	}); i >= 0 {
		return kinds[i], true
	}
	return kind{}, false
}

func one(site) int64 {
	return 1
}

func replicas(s site) int64 {
	return number(s.ancestor(1), "replicas", 1)
}

func parallelism(s site) int64 {
	return min(number(s.ancestor(1), "parallelism", 1), number(s.ancestor(1), "completions", math.MaxInt32))
}

// groupWorkers counts the leader too, unless that has a template of its own.
func groupWorkers(s site) int64 {
	size := number(s.ancestor(1), "size", 1)
	if s.ancestor(1)["leaderTemplate"] != nil {
		return max(size-1, 0)
	}
	return size
}

// number is at most MaxInt32, so that two multiply without overflow.
func number(object map[string]any, field string, fallback int64) int64 {
	if value, found, _ := unstructured.NestedInt64(object, field); found {
		return min(max(value, 0), math.MaxInt32)
	}
	return fallback
}
