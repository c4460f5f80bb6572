// Package workloads runs KaiwoJobs and KaiwoServices: it checks them, makes their child, and reports how it stands.
package workloads

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// workloadType is the value of the type label.
type workloadType string

const (
	jobType     workloadType = "job"
	serviceType workloadType = "service"
)

// workload is a KaiwoJob or a KaiwoService behind one face. Its fields point into the object.
type workload struct {
	client.Object

	kind   string
	typ    workloadType
	spec   *kaiwo.WorkloadSpec
	status *kaiwo.WorkloadStatus

	base
	onRay bool
	// stray names an embedded object that is of no use on Ray.
	stray       string
	serveConfig string
}

// base is a kind of child, with the field of the spec that may embed one.
type base struct {
	embeddedField string
	embedded      *runtime.RawExtension
	newChild      func() child
}

func (w *workload) runAs(plain, ray base) *workload {
	if w.base, w.onRay = plain, w.spec.Ray || ray.embedded != nil; w.onRay {
		if w.base = ray; plain.embedded != nil {
			w.stray = plain.embeddedField
		}
	}
	return w
}

func (t workloadType) empty() client.Object {
	if t == jobType {
		return &kaiwo.KaiwoJob{}
	}
	return &kaiwo.KaiwoService{}
}

// workloadOf returns nil for any other kind.
func workloadOf(object client.Object) *workload {
	switch o := object.(type) {
	case *kaiwo.KaiwoJob:
		w := &workload{Object: o, kind: "KaiwoJob", typ: jobType, spec: &o.Spec.WorkloadSpec, status: &o.Status}
		return w.runAs(base{"job", o.Spec.Job, newJob}, base{"rayJob", o.Spec.RayJob, newRayJob})
	case *kaiwo.KaiwoService:
		w := &workload{Object: o, kind: "KaiwoService", typ: serviceType, spec: &o.Spec.WorkloadSpec, status: &o.Status.WorkloadStatus, serveConfig: o.Spec.ServeConfigV2}
		return w.runAs(base{"deployment", o.Spec.Deployment, newDeployment}, base{"rayService", o.Spec.RayService, newRayService})
	}
	return nil
}

func (w *workload) run() string {
	return string(w.GetUID())
}

func (w *workload) ownerReference() metav1.OwnerReference {
	return *metav1.NewControllerRef(w, kaiwo.GroupVersion.WithKind(w.kind))
}

// specHash covers what the user wrote and not what we render from it, so that
// neither an upgrade of Kaiwo nor a change to its settings restarts any pod.
func (w *workload) specHash() string {
	spec := *w.spec
	spec.Version, spec.Duration = "", nil
	if w.typ == serviceType && !w.onRay && !spreadsTotal(w.spec) {
		spec.Replicas = nil
	}
	if queue := w.GetLabels()[keys.KueueQueue]; queue != "" {
		return hashOf(spec, w.embedded, queue)
	}
	return hashOf(spec, w.embedded)
}

func (w *workload) revision() string {
	return hashOf(w.GetGeneration(), inheritable(w.GetLabels()), inheritable(w.GetAnnotations()))
}

func hashOf(values ...any) string {
	hash := sha256.New()
	for _, value := range values {
		_ = json.NewEncoder(hash).Encode(value) // Each was decoded from JSON.
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// started says whether any pod may have run.
func (w *workload) started() bool {
	return w.status.StartTime != nil || w.status.Status == kaiwo.StateStarting || w.status.Status.Finished()
}
