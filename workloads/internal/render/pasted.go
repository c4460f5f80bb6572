package render

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// kueueRecords are the labels and annotations with which Kueue tracks one particular object and its admission.
var kueueRecords = []string{
	keys.KueuePodSet, kueue.WorkloadAnnotation, kueue.WorkloadSliceNameAnnotation,
	"kueue.x-k8s.io/cluster-queue-name", "kueue.x-k8s.io/local-queue-name", "kueue.x-k8s.io/managed",
	"kueue.x-k8s.io/pod-suspending-parent", "kueue.x-k8s.io/stopping",
	"kueue.x-k8s.io/raycluster-podset-replica-sizes", "kueue.x-k8s.io/raycluster-generation",
}

// dropLeftovers takes from an embedded object what a cluster has added to it, so that the output of `kubectl get -o yaml` runs.
// The rest of its metadata goes in setMetadata.
func (d *Draft) dropLeftovers() {
	d.Child.DropServerFields(d.Parent)
	object := d.Child.Object()
	object.SetAnnotations(parent.Inherited(object.GetAnnotations()))
	dropRecords(object.GetLabels(), object.GetAnnotations())
	for _, set := range d.Child.PodSets() {
		template := set.Template
		if _, expanded := template.Annotations[keys.GPUChoice]; expanded {
			// The request has been turned into the pod's own devices.
			delete(object.GetAnnotations(), keys.GPUResources)
			delete(template.Annotations, keys.GPUResources)
			d.dropChoice(set)
		}
		if template.Labels[keys.KueuePodSet] != "" {
			dropAdmission(template)
		}
		if template.Labels[keys.RunID] != "" {
			dropGPUVariables(&template.Spec)
		}
		dropRecords(template.Labels, template.Annotations)
	}
}

// dropRecords removes the labels and annotations that tie an object to its earlier parent and Workload.
func dropRecords(labels, annotations map[string]string) {
	if labels[keys.RunID] != "" {
		// Kaiwo's other labels are always written afresh.
		delete(labels, keys.RunID)
		delete(labels, keys.User)
	}
	for _, key := range kueueRecords {
		delete(labels, key)
		delete(annotations, key)
	}
}

// dropChoice undoes an earlier choice of GPUs if the parent asks for its own. Otherwise the pod keeps the devices that it has.
func (d *Draft) dropChoice(set child.PodSet) {
	record, found := expand.RecordOf(set.Template)
	asks := d.Spec.GPUResources != nil || d.Spec.GPUs > 0 || d.Spec.GPUsPerReplica > 0
	if !found || set.Role != child.Worker {
		return
	}
	if !asks {
		d.ownKind = record.Kind
		return
	}
	expand.Remove(set.Template, record)
	if ours := expand.RayGPUsFor(record.Choice); ours != "" {
		maps.DeleteFunc(set.RayParams, func(key, value string) bool { return key == expand.RayGPUs && value == ours })
		maps.DeleteFunc(set.RayResources, func(key, value string) bool { return key == rayResourceGPUs && value == ours })
	}
}

// dropAdmission removes what Kueue wrote into a template when it admitted it, which would bind the new pods to the same flavor.
func dropAdmission(template *corev1.PodTemplateSpec) {
	pod := &template.Spec
	maps.DeleteFunc(pod.NodeSelector, func(key, _ string) bool { return strings.HasPrefix(key, keys.Prefix+"node.") })
	pod.SchedulingGates = slices.DeleteFunc(pod.SchedulingGates, func(gate corev1.PodSchedulingGate) bool {
		return gate.Name == kueue.TopologySchedulingGate || gate.Name == kueue.ElasticJobSchedulingGate
	})
	delete(template.Annotations, kueue.PodSetUnconstrainedTopologyAnnotation)
}
