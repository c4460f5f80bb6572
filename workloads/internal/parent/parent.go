// Package parent gives KaiwoJobs and KaiwoServices one type, since nearly all code treats them alike.
// They are called parents because each runs through one child: a Job, a Deployment, a RayJob or a RayService.
package parent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Type tells a KaiwoJob from a KaiwoService. It is the value of the type label on children and pods.
type Type string

// The types of parent.
const (
	Job     Type = "job"
	Service Type = "service"
)

// NewObject returns an empty object of the type.
func (t Type) NewObject() client.Object {
	if t == Job {
		return &kaiwo.KaiwoJob{}
	}
	return &kaiwo.KaiwoService{}
}

// Parent is a KaiwoJob or a KaiwoService. Its fields point into the object.
type Parent struct {
	client.Object

	Kind   string
	Type   Type
	Spec   *kaiwo.WorkloadSpec
	Status *kaiwo.WorkloadStatus

	// OnRay is set if the child is a RayJob or a RayService.
	OnRay bool
	// Embedded is the part of the spec that the child is based on.
	Embedded Embedded
	// Unused names the field of an embedded Job or Deployment that was given although the parent runs on Ray.
	Unused string
	// ServeConfig is a KaiwoService's serveConfigV2.
	ServeConfig string
	// Nodes and Attempt are a KaiwoJob's, and Ports and ReadinessProbe a KaiwoService's.
	Nodes, Attempt int32
	Ports          []corev1.ContainerPort
	ReadinessProbe *corev1.Probe
}

// Embedded is a field of the spec that may hold a whole child.
type Embedded struct {
	Field string
	// Object is nil if the field is not set.
	Object *runtime.RawExtension
}

// Of wraps a KaiwoJob or a KaiwoService. It returns nil for any other kind.
func Of(object client.Object) *Parent {
	switch o := object.(type) {
	case *kaiwo.KaiwoJob:
		p := &Parent{Object: o, Kind: "KaiwoJob", Type: Job, Spec: &o.Spec.WorkloadSpec, Status: &o.Status}
		p.Nodes, p.Attempt = o.Spec.Nodes, o.Spec.Attempt
		p.pickEmbedded(Embedded{"job", o.Spec.Job}, Embedded{"rayJob", o.Spec.RayJob})
		return p
	case *kaiwo.KaiwoService:
		p := &Parent{
			Object: o, Kind: "KaiwoService", Type: Service, Spec: &o.Spec.WorkloadSpec, Status: &o.Status.WorkloadStatus,
			ServeConfig: o.Spec.ServeConfigV2, Ports: o.Spec.Ports, ReadinessProbe: o.Spec.ReadinessProbe,
		}
		p.pickEmbedded(Embedded{"deployment", o.Spec.Deployment}, Embedded{"rayService", o.Spec.RayService})
		return p
	}
	return nil
}

func (p *Parent) pickEmbedded(plain, ray Embedded) {
	p.Embedded, p.OnRay = plain, p.Spec.Ray || ray.Object != nil
	if !p.OnRay {
		return
	}
	p.Embedded = ray
	if plain.Object != nil {
		p.Unused = plain.Field
	}
}

// RunID is the value of the label by which the parent's child and pods are found.
func (p *Parent) RunID() string {
	return string(p.GetUID())
}

// OwnerReference makes the parent the controller of an object.
func (p *Parent) OwnerReference() metav1.OwnerReference {
	return *metav1.NewControllerRef(p, kaiwo.GroupVersion.WithKind(p.Kind))
}

// PodsNotStarting is the reason of the condition Ready while something keeps the pods from starting.
const PodsNotStarting = "PodsNotStarting"

// DownloadFailed is the reason of the condition Failed of a parent that its download has ended.
const DownloadFailed = "DownloadFailed"

// FailedToDownload says whether that has happened.
func (p *Parent) FailedToDownload() bool {
	failed := meta.FindStatusCondition(p.Status.Conditions, kaiwo.ConditionFailed)
	return failed != nil && failed.Reason == DownloadFailed
}

// Started says whether any pod may have run.
func (p *Parent) Started() bool {
	ready := meta.FindStatusCondition(p.Status.Conditions, kaiwo.ConditionReady)
	blocked := ready != nil && ready.Reason == PodsNotStarting
	return p.Status.StartTime != nil || p.Status.Status == kaiwo.StateStarting && !blocked || p.Status.Status.Finished()
}

// StartsAgain says whether a KaiwoJob's attempt has been raised, and the new one has yet to begin. A KaiwoService has no attempts, so one
// whose download has failed starts again with any edit.
func (p *Parent) StartsAgain() bool {
	return p.Attempt > p.Status.Attempt || p.Type == Service && p.FailedToDownload() && p.GetGeneration() > p.Status.ObservedGeneration
}

// SpreadsTotal says whether the devices per replica follow from the older field gpus, which is a total.
func (p *Parent) SpreadsTotal() bool {
	return p.Spec.GPUs > 0 && p.Spec.GPUsPerReplica == 0
}

// SpecHash changes with any edit that needs new pods. Children carry it. It covers what the user wrote and not what is rendered from
// that, so that neither an upgrade of Kaiwo nor a change to its settings restarts any pod.
func (p *Parent) SpecHash() string {
	if p.Type == Service && !p.OnRay && !p.SpreadsTotal() {
		return p.SpecHashAtAnyScale()
	}
	return p.hashWith(p.Spec.Replicas)
}

// SpecHashAtAnyScale is SpecHash without the number of replicas.
func (p *Parent) SpecHashAtAnyScale() string {
	return p.hashWith(nil)
}

func (p *Parent) hashWith(replicas *int32) string {
	spec := *p.Spec
	spec.Version, spec.Duration, spec.Suspend, spec.Replicas = "", nil, false, replicas
	// What is not set is left out, so that the hash of a spec from before that field stays the same.
	values := []any{spec, p.Embedded.Object}
	if queue := p.GetLabels()[keys.KueueQueue]; queue != "" {
		values = append(values, queue)
	}
	if p.Nodes != 0 || len(p.Ports) > 0 || p.ReadinessProbe != nil {
		values = append(values, p.Nodes, p.Ports, p.ReadinessProbe)
	}
	return Hash(values...)
}

// Revision changes with any edit at all that a child should show, including those that leave its pods alone.
func (p *Parent) Revision() string {
	return Hash(p.GetGeneration(), Inherited(p.GetLabels()), Inherited(p.GetAnnotations()))
}

// Inherited returns the labels or annotations that pass to a child. It leaves out kubectl's bookkeeping, by which kubectl would prune
// or misread the child, and what `kaiwo run` keeps changing.
func Inherited(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return strings.HasPrefix(key, "kubectl.kubernetes.io/") || strings.HasPrefix(key, "applyset.kubernetes.io/") || key == keys.Attended
	})
	return kept
}

// Hash returns a short digest of some values' JSON.
func Hash(values ...any) string {
	hash := sha256.New()
	for _, value := range values {
		_ = json.NewEncoder(hash).Encode(value) // The values are API types, which always encode.
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
