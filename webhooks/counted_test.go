package webhooks

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

func appWrapper(components ...string) string {
	return queuedKind("workload.codeflare.dev/v1beta2", "AppWrapper", "components: ["+strings.Join(components, ", ")+"]")
}

func component(apiVersion, kind, fields, podSets string) string {
	return fmt.Sprintf("{podSets: [%s], template: {apiVersion: %s, kind: %s, %s}}", podSets, apiVersion, kind, fields)
}

// refusalOf returns the error with which a new object is refused, or "".
func refusalOf(t *testing.T, snapshot *inventory.Snapshot, manifest, request string) string {
	t.Helper()
	if _, err := Expand(snapshot, object(t, manifest, request), nil); err != nil {
		return err.Error()
	}
	return ""
}

func TestTheComponentsOfAnAppWrapperAreSolvedTogether(t *testing.T) {
	g := NewWithT(t)
	job := component("batch/v1", "Job", "spec: {parallelism: 3, template: "+plainPod+"}", "")
	stored := admitForGood(t, object(t, appWrapper(job, component("v1", "Service", "spec: {}", ""),
		component("v1", "Pod", "metadata: {"+asks+"}, "+plainSpec, "")), "totalVram: 230Gi"))
	g.Expect(describeTemplates(t, stored)).To(Equal("2×128Gi, 1×128Gi"))
	g.Expect(Expand(twoSizes, requesting(stored, "count: 1"), stored)).Error().
		To(MatchError(ContainSubstring("an AppWrapper cannot change")))
	g.Expect(Expand(onlyBig, object(t, appWrapper(job, job), "totalVram: 230Gi"), nil)).To(HaveField("Denied", true))
}

func TestAnAppWrapperIsRefusedIfKueueWouldNotCountItsGPUs(t *testing.T) {
	const workers = "template.spec.mpiReplicaSpecs.Worker.template"
	mpiJob := func(podSets string) string {
		return component("kubeflow.org/v2beta1", "MPIJob",
			"spec: {mpiReplicaSpecs: {Worker: {replicas: 2, template: "+askingPod+"}}}", podSets)
	}
	ray := func(hosts int) string {
		return component("ray.io/v1", "RayCluster",
			fmt.Sprintf("spec: {workerGroupSpecs: [{numOfHosts: %d, template: %s}]}", hosts, askingPod), "")
	}
	for wrapped, want := range map[string]string{
		mpiJob("{path: " + workers + ", replicas: 2}"): "",
		mpiJob("{path: " + workers + "}"):              "spec.components[0].podSets: Required value",
		mpiJob(""):                                     `it needs {path: "` + workers + `", replicas: 2}`,
		component("jobset.x-k8s.io/v1alpha2", "JobSet", "spec: {replicatedJobs: [{name: a, template: {spec: {template: "+askingPod+"}}}]}",
			"{path: 'template.spec.replicatedJobs[0].template.spec.template'}"): "",
		strings.Repeat(ray(1)+", ", maxPodSets) + ray(1): "9 pod templates ask for GPUs",
		ray(1): "",
		ray(2): "ignores a Ray group's numOfHosts",
		component("apps/v1", "ReplicaSet", "spec: {template: "+askingPod+"}", ""):                    "does not expand a ReplicaSet",
		component("trainer.kubeflow.org/v1alpha1", "TrainJob", "metadata: {"+asks+"}, spec: {}", ""): "does not expand a TrainJob",
	} {
		NewWithT(t).Expect(refusalOf(t, twoSizes, appWrapper(wrapped), "")).To(sayOrBeEmpty(want), wrapped)
	}
}

func TestKindsThatHideClaimsFromKueueGetNoGPUsThroughDRA(t *testing.T) {
	claimable := inventory.NewSnapshot(settings.Default(), offline.Claimable([]fleet.Slice{fleet.PublishedB60s("n", 4)}, fleet.CPU("n")))
	for _, manifest := range []string{trainJob(ownResources, ""), appWrapper(component("v1", "Pod", plainSpec, ""))} {
		manifest = strings.Replace(manifest, "queue-name: kaiwo", "queue-name: kaiwo-dra", 1)
		NewWithT(t).Expect(refusalOf(t, claimable, manifest, "{count: 1, vendor: intel}")).To(ContainSubstring("come through DRA"))
	}
}

func TestWhatAQueuedObjectMakesGetsNoGPUsOfItsOwn(t *testing.T) {
	const (
		admitted = keys.KueuePodSet + ": main"
		named    = keys.KueueQueue + ": kaiwo"
	)
	ownedBy := func(apiVersion, kind string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: a, controller: true}]", apiVersion, kind)
	}
	spark, trainer := ownedBy("sparkoperator.k8s.io/v1beta2", "SparkApplication"), ownedBy("trainer.kubeflow.org/v1alpha1", "TrainJob")
	pod := func(labels, owner string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {labels: {%s}, %s}, %s}", labels, owner, plainSpec)
	}
	job := func(labels, podLabels, owner string, suspended bool) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {labels: {%s}, %s}, "+
			"spec: {suspend: %t, template: {metadata: {labels: {%s}}, %s}}}", labels, owner, suspended, podLabels, plainSpec)
	}
	for name, c := range map[string]struct{ manifest, request, want string }{
		"a pod of an admitted kind":      {pod(admitted, spark), "count: 1", "Kueue counts the GPUs of SparkApplication a, and not"},
		"also if it names the queue":     {pod(admitted+", "+named, spark), "count: 1", "SparkApplication a"},
		"or has no owner":                {pod(admitted, ""), "count: 1", "the object that made it"},
		"but not if it asks for none":    {pod(admitted, spark), "count: 0", ""},
		"a pod that is queued by itself": {pod(named, spark), "count: 1", ""},
		"a pod outside every queue":      {pod("", spark), "count: 1", ""},
		"a child of a waiting kind":      {job("", "", trainer, true), "count: 1", "TrainJob a"},
		"a child of one in no queue":     {job("", "", trainer, false), "count: 1", ""},
		"a CronJob's waiting Job":        {job(named, "", ownedBy("batch/v1", "CronJob"), true), "count: 1", ""},
		"a copy of an admitted Job":      {job(named, admitted, "", false), "count: 1", ""},
	} {
		NewWithT(t).Expect(refusalOf(t, twoSizes, c.manifest, c.request)).To(sayOrBeEmpty(c.want), name)
	}
}

func TestAChildOfAnAdmittedObjectKeepsItsGPUsAndGetsNoOthers(t *testing.T) {
	g := NewWithT(t)
	child := admit(t, twoSizes, object(t, queuedApp("Deployment", "", "containers: [{name: app}]"), "count: 1"), nil)
	mappingAt(child.Object, "spec", "template", "metadata")["labels"] = map[string]any{keys.KueuePodSet: "main"}
	mappingAt(child.Object, "metadata")["ownerReferences"] = []any{
		map[string]any{"apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper", "name": "a", "controller": true},
	}
	g.Expect(limitsOf(t, admit(t, twoSizes, child, nil))).To(Equal("app:amd.com/gpu=1"))
	g.Expect(admit(t, twoSizes, child, child)).To(BeComparableTo(child))
	g.Expect(Expand(twoSizes, requesting(child, "count: 8"), child)).Error().To(MatchError(ContainSubstring("of AppWrapper a")))
}
