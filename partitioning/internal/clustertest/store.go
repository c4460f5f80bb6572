package clustertest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

var scheme = runtime.NewScheme()

// kinds are those that the fake API server has, by resource name.
var kinds = map[string]kind{}

type kind struct {
	schema.GroupVersionKind

	resource   schema.GroupVersionResource
	namespaced bool
}

func init() {
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme), infra.AddToScheme(scheme)); err != nil {
		panic(err)
	}
	for namespaced, objects := range map[bool][]client.Object{
		true: {
			&corev1.Pod{}, &corev1.ConfigMap{}, &corev1.Event{}, &corev1.ServiceAccount{}, &appsv1.DaemonSet{},
			&policyv1.PodDisruptionBudget{}, &kueue.Workload{}, &kueue.LocalQueue{}, &batchv1.Job{},
		},
		false: {
			&corev1.Node{}, &corev1.Namespace{}, &resourcev1.ResourceSlice{}, &kueue.ResourceFlavor{}, &kueue.ClusterQueue{},
			&kueue.Topology{}, &infra.PartitioningPlan{}, &infra.PartitioningProfile{}, &infra.PartitioningPolicy{},
			&infra.NodePartitioning{},
		},
	} {
		for _, object := range objects {
			gvk, _ := apiutil.GVKForObject(object, scheme)
			resource, _ := meta.UnsafeGuessKindToResource(gvk)
			kinds[resource.Resource] = kind{gvk, resource, namespaced}
		}
	}
}

func kindOf(object runtime.Object) kind {
	gvk, _ := apiutil.GVKForObject(object, scheme)
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return kinds[resource.Resource]
}

func (k kind) newObject() client.Object {
	made, _ := scheme.New(k.GroupVersionKind) // Every kind comes from the scheme.
	object, _ := made.(client.Object)
	return object
}

// version is one state of an object. It is never changed.
type version struct {
	kind   kind
	event  watch.EventType
	object client.Object
	// encoded is the object as a watch sends it.
	encoded []byte
}

// store keeps the objects behind the fake client. It adds what an API server does and that client does not:
// UIDs, generations, defaults, resource versions that count across all objects, and a history for watches to replay.
// The caller holds the cluster's lock.
type store struct {
	// The fake client calls none of the methods that are left to this nil interface.
	clienttesting.ObjectTracker

	clock  clock.PassiveClock
	latest map[schema.GroupVersionResource]map[client.ObjectKey]version
	// history has every version. The resource version of each is its index plus one.
	history []version
	// changed is closed and replaced at each write.
	changed chan struct{}
}

func (s *store) Get(gvr schema.GroupVersionResource, namespace, name string, _ ...metav1.GetOptions) (runtime.Object, error) {
	stored, found := s.latest[gvr][client.ObjectKey{Namespace: namespace, Name: name}]
	if !found {
		return nil, apierrors.NewNotFound(gvr.GroupResource(), name)
	}
	return stored.object.DeepCopyObject(), nil
}

func (s *store) Create(gvr schema.GroupVersionResource, created runtime.Object, _ string, _ ...metav1.CreateOptions) error {
	object, _ := created.(client.Object)
	if _, exists := s.latest[gvr][client.ObjectKeyFromObject(object)]; exists {
		return apierrors.NewAlreadyExists(gvr.GroupResource(), object.GetName())
	}
	s.put(object)
	return nil
}

func (s *store) Update(_ schema.GroupVersionResource, updated runtime.Object, _ string, _ ...metav1.UpdateOptions) error {
	object, _ := updated.(client.Object)
	s.put(object)
	return nil
}

func (s *store) Patch(gvr schema.GroupVersionResource, patched runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	return s.Update(gvr, patched, namespace)
}

func (s *store) Delete(gvr schema.GroupVersionResource, namespace, name string, _ ...metav1.DeleteOptions) error {
	last, err := s.Get(gvr, namespace, name)
	if object, found := last.(client.Object); found {
		s.record(watch.Deleted, object)
		delete(s.latest[gvr], client.ObjectKeyFromObject(object))
	}
	return err
}

// put creates or replaces an object, whatever its resource version. A write that changes nothing makes no new version.
func (s *store) put(object client.Object) {
	k := kindOf(object)
	object.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	setDefaults(object)
	old, exists := s.latest[k.resource][client.ObjectKeyFromObject(object)]
	if !exists {
		object.SetUID(types.UID(fmt.Sprint("uid-", len(s.history))))
		object.SetCreationTimestamp(metav1.NewTime(s.clock.Now()).Rfc3339Copy())
		object.SetGeneration(1)
		s.record(watch.Added, object)
		return
	}
	object.SetResourceVersion(old.object.GetResourceVersion())
	object.SetGeneration(old.object.GetGeneration())
	if bytes.Equal(encode(object), old.encoded) {
		return
	}
	if spec := specOf(object); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), specOf(old.object).Interface()) {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	s.record(watch.Modified, object)
}

func specOf(object client.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Spec")
}

func (s *store) record(eventType watch.EventType, object client.Object) {
	object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	v := version{kind: kindOf(object), event: eventType, object: deepCopy(object), encoded: encode(object)}
	if s.latest[v.kind.resource] == nil {
		s.latest[v.kind.resource] = map[client.ObjectKey]version{}
	}
	s.latest[v.kind.resource][client.ObjectKeyFromObject(object)] = v
	s.history = append(s.history, v)
	close(s.changed)
	s.changed = make(chan struct{})
}

// versions returns the latest version of each object of a kind, sorted by name.
func (s *store) versions(k kind) []version {
	return slices.SortedFunc(maps.Values(s.latest[k.resource]), func(a, b version) int {
		return strings.Compare(driver.NameOf(a.object), driver.NameOf(b.object))
	})
}

// pointerTo is the pointer type of an API struct.
type pointerTo[T any] interface {
	*T
	client.Object
}

// listOf returns a copy of each object of one kind, sorted by name.
func listOf[T any, P pointerTo[T]](s *store) []T {
	var objects []T
	for _, v := range s.versions(kindOf(P(new(T)))) {
		object, _ := v.object.DeepCopyObject().(P)
		objects = append(objects, *object)
	}
	return objects
}

func deepCopy[T client.Object](object T) T {
	copied, _ := object.DeepCopyObject().(T)
	return copied
}

// setDefaults fills in what the CRDs default.
func setDefaults(object client.Object) {
	timeouts := func(t *infra.Timeouts) {
		t.Apply, t.Operator, t.Verify = cmp.Or(t.Apply, "35m"), cmp.Or(t.Operator, "10m"), cmp.Or(t.Verify, "5m")
	}
	patience := func(p *infra.Patience) {
		p.Drain.WaitForCompletion, p.Drain.Timeout = cmp.Or(p.Drain.WaitForCompletion, "0s"), cmp.Or(p.Drain.Timeout, "15m")
		timeouts(&p.Timeouts)
	}
	switch o := object.(type) {
	case *infra.PartitioningPlan:
		limits := &o.Spec.Rollout
		limits.MaxParallel, limits.MaxUnavailable = max(limits.MaxParallel, 1), max(limits.MaxUnavailable, 1)
		patience(&o.Spec.Patience)
	case *infra.NodePartitioning:
		patience(&o.Spec.Patience)
	case *infra.PartitioningPolicy:
		spec := &o.Spec
		spec.DemandFor, spec.IdleFor = cmp.Or(spec.DemandFor, "30s"), cmp.Or(spec.IdleFor, "2m")
		spec.EmptyFor = cmp.Or(spec.EmptyFor, "4h")
		spec.Cooldown, spec.MaxParallel = cmp.Or(spec.Cooldown, "10m"), max(spec.MaxParallel, 1)
		timeouts(&spec.Timeouts)
	}
}
