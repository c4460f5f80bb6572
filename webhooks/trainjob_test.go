package webhooks

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

const ownResources = "resourcesPerNode: {requests: {cpu: 8, memory: 64Gi}}"

func trainJob(trainer, patches string) string {
	spec := "runtimeRef: {name: torch}, trainer: {" + trainer + "}"
	if patches != "" {
		spec += ", runtimePatches: [" + patches + "]"
	}
	return queuedKind("trainer.kubeflow.org/v1alpha1", "TrainJob", spec)
}

func runtimePatch(manager, job, podSpec string) string {
	return fmt.Sprintf("{manager: %s, trainingRuntimeSpec: {template: {spec: {replicatedJobs: "+
		"[{name: %s, template: {spec: {template: {spec: {%s}}}}}]}}}}, ", manager, job, podSpec)
}

// ourPod returns what our patch says of the pods of one job.
func ourPod(o *unstructured.Unstructured, job string) map[string]any {
	for _, patch := range runtimePatches(topOf(o)) {
		if managerOf(patch) == ourPatch {
			return mappingAt(patchedJob(patch, job), "template", "spec", "template")
		}
	}
	return nil
}

func TestATrainJobGetsItsGPUsBesideItsOwnResources(t *testing.T) {
	g := NewWithT(t)
	stored := admitForGood(t, object(t, trainJob("env: [{name: A, value: b}], "+ownResources, ""), "totalVram: 230Gi"))
	want := object(t, trainJob("env: [{name: NUM_GPUS_PER_REPLICA, value: '2'}, {name: A, value: b}], "+
		"resourcesPerNode: {requests: {cpu: 8, memory: 64Gi, amd.com/gpu: '2'}, limits: {amd.com/gpu: '2'}}", ""), "")
	g.Expect(trainerOf(topOf(stored))).To(BeComparableTo(trainerOf(topOf(want))))
	g.Expect(mappingAt(ourPod(stored, nodeJob), "metadata", "annotations")).To(And(HaveLen(1), HaveKey(keys.GPUChoice)))
	g.Expect(mappingAt(ourPod(stored, nodeJob), "spec")).To(And(HaveLen(2), HaveKey("affinity"), HaveKey("tolerations")))
	g.Expect(ourPod(stored, launcherJob)).To(BeNil())

	g.Expect(Expand(twoSizes, requesting(stored, "count: 1"), stored)).Error().To(MatchError(ContainSubstring("a TrainJob cannot change")))
	for _, manifest := range []string{trainJob("numNodes: 2", ""), queuedKind("trainer.kubeflow.org/v1alpha1", "TrainJob", "")} {
		g.Expect(Expand(twoSizes, object(t, manifest, "count: 1"), nil)).Error().
			To(MatchError(HavePrefix("spec.trainer.resourcesPerNode: Required value")))
	}
}

func TestATrainJobsNodesAreAGang(t *testing.T) {
	NewWithT(t).Expect(warningsFor(t, twoSizes, object(t, trainJob("numNodes: 2, "+ownResources, ""), "count: 8"))).
		To(ContainSubstring("2 replicas of 8 GPUs"))
}

func TestOurPatchCarriesOnTheUsersAndLeavesKueues(t *testing.T) {
	g := NewWithT(t)
	patches := runtimePatch("example.com/me", nodeJob, "nodeSelector: {kubernetes.io/hostname: big}, tolerations: [{key: team}], "+
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"{nodeSelectorTerms: [{matchExpressions: [{key: slow, operator: DoesNotExist}]}]}}}") +
		runtimePatch("example.com/mpi", launcherJob, "") + runtimePatch(kueuePatch, nodeJob, "nodeSelector: {flavor: of-kueue}")
	sent := object(t, trainJob(ownResources, patches), "totalVram: 230Gi")
	stored := admitForGood(t, sent)

	g.Expect(describeTemplates(t, stored)).To(Equal("2×192Gi"))
	before, after := runtimePatches(topOf(sent)), runtimePatches(topOf(stored))
	g.Expect(after).To(HaveExactElements(before[0], before[1], HaveKeyWithValue("manager", ourPatch), before[2]))
	g.Expect(fmt.Sprint(ourPod(stored, nodeJob)["spec"])).
		To(MatchRegexp("key:slow.*key:" + keys.Prefix + ".*key:team.*key:" + keys.TaintGPU))
	g.Expect(ourPod(stored, launcherJob)).To(Equal(ourPod(stored, nodeJob)))
}

func TestATrainJobIsToldOfDevicesThatTrainerMisses(t *testing.T) {
	partitions := offline.Snapshot(fleet.MI300XMixed("m"))
	for fields, want := range map[string]int64{ownResources: 2, ownResources + ", numProcPerNode: 5": 5} {
		stored := admit(t, partitions, object(t, trainJob(fields, ""), "{count: 2, partitioned: true}"), nil)
		NewWithT(t).Expect(trainerOf(topOf(stored))).To(HaveKeyWithValue("numProcPerNode", want))
	}
}
