package webhooks

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// A TrainJob has no pod template. Its pods come from a runtime, which is another object, changed by its spec.trainer and then by each of
// its spec.runtimePatches in turn. Admission cannot read the runtime, so we expand what the TrainJob itself says of its pods.

// The managers of two of the runtime patches.
const (
	ourPatch   = keys.Prefix + "gpus"
	kueuePatch = "kueue.x-k8s.io/manager"
)

// Trainer's names for the jobs of a runtime that get the trainer's resources. Only an MPI runtime has a launcher. The trainer's container
// is called node too.
const (
	nodeJob     = "node"
	launcherJob = "launcher"
)

// trainerOf returns the spec.trainer of the TrainJob that a template is made from, or nil.
func trainerOf(s rawTemplate) map[string]any {
	return mappingAt(s.chain[0].mapping, "spec", "trainer")
}

func trainerNodes(s rawTemplate) int64 {
	return number(trainerOf(s), "numNodes", 1)
}

// trainerTemplate makes a pod template of what the user has said of the trainer's pods, with our record if there is one. The rest of our
// patch is left out, and made anew from that record, so that it follows the user's patches.
func trainerTemplate(s rawTemplate) map[string]any {
	trainer, annotations, selector := trainerOf(s), map[string]any{}, map[string]any{}
	container := map[string]any{"name": nodeJob, "image": trainer["image"], "env": trainer["env"], "resources": trainer["resourcesPerNode"]}
	spec := map[string]any{"containers": []any{container}, "nodeSelector": selector}
	for _, patch := range runtimePatches(s) {
		pod := mappingAt(patchedJob(patch, nodeJob), "template", "spec", "template")
		patched := mappingAt(pod, "metadata", "annotations")
		if record, found := patched[keys.GPUChoice]; found && managerOf(patch) == ourPatch {
			annotations[keys.GPUChoice] = record
		}
		if !isUsers(patch) {
			continue
		}
		maps.Copy(annotations, patched)
		maps.Copy(selector, mappingAt(pod, "spec", "nodeSelector"))
		affinity := mappingAt(pod, "spec", "affinity", "nodeAffinity")
		if affinity["requiredDuringSchedulingIgnoredDuringExecution"] != nil {
			spec["affinity"] = map[string]any{"nodeAffinity": affinity}
		}
		if tolerations := mappingAt(pod, "spec")["tolerations"]; tolerations != nil {
			spec["tolerations"] = tolerations
		}
	}
	return runtime.DeepCopyJSON(map[string]any{"metadata": map[string]any{"annotations": annotations}, "spec": spec})
}

// writeTrainer copies an expanded template into its TrainJob.
func writeTrainer(t *template) error {
	if !t.requested {
		return nil
	}
	if own := t.sent.Spec.Containers[0].Resources; len(own.Requests)+len(own.Limits) == 0 {
		return field.Required(field.NewPath("spec", "trainer", "resourcesPerNode"),
			"the GPUs go here, and Trainer then drops the runtime's CPU and memory; "+
				"state those too, as in {requests: {cpu: 8, memory: 64Gi}}")
	}
	trainer, spec := trainerOf(t.rawTemplate), mappingAt(t.ancestor(0), "spec")
	containers, _ := spec["containers"].([]any)
	container, _ := containers[0].(map[string]any)
	for to, from := range map[string]string{"resourcesPerNode": "resources", "env": "env"} {
		if trainer[to] = container[from]; trainer[to] == nil {
			delete(trainer, to)
		}
	}
	writeOurPatch(t)
	return replaceValue(trainer, processesOf(t.sent), processesOf(t.pod), "numProcPerNode")
}

// processesOf returns the number of processes that Trainer must be told of for a template's choice, or 0 if there is no need. It finds
// only devices with gpu in their name, and would start a process for each CPU on the likes of amd.com/cpx_nps4.
func processesOf(template *corev1.PodTemplateSpec) int64 {
	if record, _ := expand.RecordOf(template); strings.Contains(string(record.Resource), "gpu") {
		return 0
	}
	return gpusOf(template)
}

// writeOurPatch puts the record, the affinity and the tolerations into our patch, and that after the user's. Trainer refuses a patch for a
// job that the runtime lacks, so ours covers the launcher only if the user's do.
func writeOurPatch(t *template) {
	spec, annotations := map[string]any{}, map[string]any{}
	for _, name := range []string{"affinity", "tolerations"} {
		if value := mappingAt(t.ancestor(0), "spec")[name]; value != nil {
			spec[name] = value
		}
	}
	for key, value := range t.pod.Annotations {
		if _, given := t.sent.Annotations[key]; !given || key == keys.GPUChoice {
			annotations[key] = value
		}
	}
	pod := map[string]any{"metadata": map[string]any{"annotations": annotations}, "spec": spec}
	job := func(name string) any {
		return map[string]any{"name": name, "template": map[string]any{"spec": map[string]any{"template": runtime.DeepCopyJSON(pod)}}}
	}
	ours, jobs := map[string]any{"manager": ourPatch}, []any{job(nodeJob)}
	var others []any
	place := 0
	for _, patch := range runtimePatches(t.rawTemplate) {
		if managerOf(patch) == ourPatch {
			ours = patch // Trainer may have added the time of its last change.
			continue
		}
		if others = append(others, patch); isUsers(patch) {
			place = len(others)
			if patchedJob(patch, launcherJob) != nil {
				jobs = []any{job(nodeJob), job(launcherJob)}
			}
		}
	}
	ours["trainingRuntimeSpec"] = map[string]any{"template": map[string]any{"spec": map[string]any{"replicatedJobs": jobs}}}
	mappingAt(t.chain[0].mapping, "spec")["runtimePatches"] = slices.Insert(others, place, any(ours))
}

func runtimePatches(s rawTemplate) []map[string]any {
	return mappingsAt(s.chain[0].mapping, "spec", "runtimePatches")
}

func managerOf(patch map[string]any) string {
	manager, _, _ := unstructured.NestedString(patch, "manager")
	return manager
}

// isUsers says whether a runtime patch is neither ours nor Kueue's.
func isUsers(patch map[string]any) bool {
	return managerOf(patch) != ourPatch && managerOf(patch) != kueuePatch
}

// patchedJob returns a runtime patch's entry for one job, or nil.
func patchedJob(patch map[string]any, name string) map[string]any {
	for _, job := range mappingsAt(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") {
		if job["name"] == name {
			return job
		}
	}
	return nil
}
