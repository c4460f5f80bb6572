package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// explainLive explains an object in the cluster. It solves as if the object were submitted anew, so what it holds does not count
// against it.
func (s Subject) explainLive(state *cluster.State, snapshot *inventory.Snapshot) (*explanation, error) {
	templates, expandable := webhooks.Templates(s.object)
	if s.workload == nil && !expandable {
		return nil, nil
	}
	fields, err := s.readLiveFields()
	if err != nil {
		return nil, err
	}
	others, own, holds := s.withoutOwn(state.Objects, fields)
	current := fields.liveStatus()
	current.Admitted = current.Admitted || holds
	current.Line, current.WaitsFor = firstPlace(snapshot, own), waitsOf(snapshot, own, state.Workloads)

	var record expand.Record
	for _, raw := range slices.Backward(templates) {
		var template corev1.PodTemplateSpec
		if err := manifest.Convert(raw, &template); err != nil {
			return nil, err
		}
		if recorded, found := expand.RecordOf(&template); found {
			record, current.Choice = recorded, &recorded.Choice
		}
	}
	if current.Admitted {
		s.object = unplaced(s.object)
	}

	withoutOwn := inventory.NewSnapshot(state.Settings, others)
	e, err := s.solve(withoutOwn, state.Settings)
	if e == nil {
		return nil, err
	}
	e.Live, e.Denied = current, false
	switch surge := webhooks.SurgeWarning(withoutOwn, s.object); {
	case current.Admitted && surge != "" && fields.awaitsNewPod():
		e.Schedulable, e.Choice = true, current.Choice
		e.Reason, e.Message = rolloutBlocked, "It was given "+describe(e.Choice)+", but "+surge+"."
		e.Warnings = slices.DeleteFunc(e.Warnings, func(warning string) bool { return warning == surge })
	case current.Admitted:
		e.Schedulable, e.Choice = true, current.Choice
		e.Reason, e.Message = admitted, "It was given "+describe(e.Choice)+"."
		if s.workload == nil {
			e.Message += awaitedNode(snapshot, own, state.Pods)
		}
	case s.workload == nil && current.Choice != nil && e.Choice != nil && !vram.SameDevices(*e.Choice, record.Choice):
		e.keep(record)
	}
	if current.Admitted {
		e.Image = s.imageFor(e.Choice)
	} else if e.Schedulable && len(current.WaitsFor) > 0 {
		e.Message += " " + bestPlace(current.WaitsFor)
	}
	return e, nil
}

// awaitedNode says, after a space, which pod of some Workloads waits for an autoscaler to bring a node. It is empty if none does.
func awaitedNode(snapshot *inventory.Snapshot, workloads []kueue.Workload, pods []corev1.Pod) string {
	for i := range workloads {
		pools := snapshot.ElasticPoolsOf(&workloads[i])
		for _, pod := range pods {
			pool, isElastic := pools[pod.Labels[keys.KueuePodSet]]
			if isElastic && pod.Spec.NodeName == "" && pod.Namespace == workloads[i].Namespace &&
				pod.Annotations[kueue.WorkloadAnnotation] == workloads[i].Name {
				return fmt.Sprintf(" Pod %s waits for a node of ElasticPool %s, which is due by %s; "+
					"its events have the autoscaler's answer.",
					pod.Name, pool.Name, pod.CreationTimestamp.Add(pool.StartTimeout).UTC().Format(time.RFC3339))
			}
		}
	}
	return ""
}

// keep puts an annotated object's recorded choice in place of the better one that it would get now, since such an object never
// moves.
func (e *explanation) keep(record expand.Record) {
	advice := "Created again, it would get " + describe(e.Choice) + "."
	if slices.ContainsFunc(e.Candidates, func(c vram.Candidate) bool {
		return c.Fits && c.Resource == record.Resource && (record.Request.TotalBytes == 0 || c.VRAMPerGPU == record.VRAMPerGPU)
	}) {
		e.Choice, e.Reason, e.Message = &record.Choice, fits, "It keeps its recorded choice. "+advice
		return
	}
	e.Schedulable, e.Choice = false, nil
	e.Reason, e.Message = choiceGone, "No pool fits its recorded choice any more. "+advice
}

// withoutOwn returns the cluster's objects without the subject's own Pods and Workloads. It also returns those Workloads, and says
// whether any of them has quota or any of the Pods a node.
func (s Subject) withoutOwn(all inventory.Objects, fields liveFields) (others inventory.Objects, workloads []kueue.Workload, holds bool) {
	selector := labels.Nothing()
	if s.workload != nil {
		selector = labels.SelectorFromSet(labels.Set{keys.RunID: string(s.object.GetUID())})
	} else if s.object.GetKind() == "Notebook" {
		selector = labels.SelectorFromSet(labels.Set{"notebook-name": s.object.GetName()})
	} else if given, err := metav1.LabelSelectorAsSelector(fields.Spec.Selector); err == nil {
		selector = given
	}
	own := sets.New(s.object.GetUID())
	if child := fields.Status.Child; child != nil {
		own.Insert(child.UID)
	}
	others = all
	others.Pods = slices.DeleteFunc(slices.Clone(all.Pods), func(pod corev1.Pod) bool {
		if pod.Namespace != s.Namespace() || !own.Has(pod.UID) && !selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
		own.Insert(pod.UID)
		holds = holds || pod.Spec.NodeName != ""
		return true
	})
	others.Workloads = slices.DeleteFunc(slices.Clone(all.Workloads), func(workload kueue.Workload) bool {
		owned := workload.Namespace == s.Namespace() &&
			slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool { return own.Has(owner.UID) })
		if owned {
			workloads, holds = append(workloads, workload), holds || workload.Status.Admission != nil
		}
		return owned
	})
	return others, workloads, holds
}

// firstPlace returns the place of the first of some Workloads that is in a line, or nil if none is.
func firstPlace(snapshot *inventory.Snapshot, workloads []kueue.Workload) *placeInLine {
	// A standby may be in another queue, and has no place of its own.
	workloads = slices.DeleteFunc(slices.Clone(workloads), isStandby)
	if len(workloads) == 0 {
		return nil
	}
	queue, _ := snapshot.ClusterQueueOf(workloads[0].Namespace, string(workloads[0].Spec.QueueName))
	line := snapshot.Line(queue)
	for i, pending := range line {
		isSame := func(w kueue.Workload) bool { return w.Namespace == pending.Namespace && w.Name == pending.Name }
		if slices.ContainsFunc(workloads, isSame) {
			return &placeInLine{ClusterQueue: queue, Place: i + 1, Length: len(line)}
		}
	}
	return nil
}

// unplaced returns a copy of an object without the node and the flavor that Kueue and the scheduler gave it, which would rule out
// every other pool.
func unplaced(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	templates, _ := webhooks.Templates(object)
	for _, template := range templates {
		unstructured.RemoveNestedField(template, "spec", "nodeName")
		nodeSelector, _, _ := unstructured.NestedStringMap(template, "spec", "nodeSelector")
		for key := range nodeSelector {
			if nodeSelector[keys.NodePool] != "" && (strings.HasPrefix(key, keys.Prefix) || key == corev1.LabelHostname) {
				unstructured.RemoveNestedField(template, "spec", "nodeSelector", key)
			}
		}
	}
	return object
}
