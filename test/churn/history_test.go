package churn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// watchedKinds are those that the invariants can read.
var watchedKinds = []client.Object{
	&corev1.Node{}, &corev1.Pod{}, &batchv1.Job{}, &appsv1.Deployment{}, &kaiwo.KaiwoJob{}, &kaiwo.KaiwoService{},
	&kueue.ClusterQueue{}, &kueue.Workload{}, &infra.NodePartitioning{}, &infra.PartitioningPlan{},
}

// watchLag is how far one kind's watch may be behind another's. It is less than quietTime, so a settled cluster is replayed to its end.
const watchLag = 4 * time.Second

// state holds the objects at one moment, by type and name. They must not be changed.
type state map[reflect.Type]map[string]client.Object

func all[T client.Object](s state) []T {
	var objects []T
	for _, object := range s[reflect.TypeFor[T]()] {
		objects = append(objects, object.(T))
	}
	return objects
}

func find[T client.Object](s state, name string) (T, bool) {
	object, found := s[reflect.TypeFor[T]()][name].(T)
	return object, found
}

// apply makes a change, and returns the object as it was before, or nil.
func (s state) apply(change change) client.Object {
	kind, name := reflect.TypeOf(change.Object), change.Object.GetName()
	if s[kind] == nil {
		s[kind] = map[string]client.Object{}
	}
	before := s[kind][name]
	s[kind][name] = change.Object
	if change.Deleted {
		delete(s[kind], name)
	}
	return before
}

// summary counts the KaiwoJobs and NodePartitionings by state, to show what a run has covered.
func (s state) summary() string {
	jobs, partitionings := map[kaiwo.State]int{}, map[infra.NodePhase]int{}
	for _, job := range all[*kaiwo.KaiwoJob](s) {
		jobs[job.Status.Status]++
	}
	for _, partitioning := range all[*infra.NodePartitioning](s) {
		partitionings[partitioning.Status.Phase]++
	}
	return fmt.Sprintf("%d nodes, KaiwoJobs %v, NodePartitionings %v", len(all[*corev1.Node](s)), jobs, partitionings)
}

// change is one write that the API server accepted.
type change struct {
	Seen    time.Time
	Deleted bool
	Object  client.Object
}

// revision orders changes. All kinds share one etcd, so their resource versions are comparable.
func (c change) revision() uint64 {
	revision, _ := strconv.ParseUint(c.Object.GetResourceVersion(), 10, 64)
	return revision
}

// history records every change to the watched kinds, so that an invariant can be checked at every moment and not only when it is polled.
type history struct {
	mutex             sync.Mutex
	pending, replayed []change
	// latest has had every change, and past those that were replayed.
	latest, past state
}

// record watches the cluster until the context ends.
func record(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) (*history, error) {
	h := &history{latest: state{}, past: state{}}
	informers, err := cache.New(config, cache.Options{Scheme: scheme, DefaultTransform: cache.TransformStripManagedFields()})
	if err != nil {
		return nil, err
	}
	for _, kind := range watchedKinds {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { h.add(object, false) },
			UpdateFunc: func(_, object any) { h.add(object, false) },
			DeleteFunc: func(object any) { h.add(object, true) },
		}); err != nil {
			return nil, err
		}
	}
	go func() { _ = informers.Start(ctx) }() // It fails only if it was started before.
	informers.WaitForCacheSync(ctx)
	return h, ctx.Err()
}

func (h *history) add(object any, deleted bool) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	next := change{Seen: time.Now(), Deleted: deleted, Object: object.(client.Object)}
	h.pending = append(h.pending, next)
	h.latest.apply(next)
}

// now returns the objects as they were last seen.
func (h *history) now() state {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := state{}
	for kind, objects := range h.latest {
		now[kind] = maps.Clone(objects)
	}
	return now
}

// moment is the cluster just after one change.
type moment struct {
	change

	// before is the changed object as it was, or nil if it is new.
	before client.Object
	state  state
	// earlier has the changes that led here, oldest first.
	earlier []change
}

// replay calls check for each change that it has not had yet, in the order in which they happened. It stops at the first error.
func (h *history) replay(check func(moment) error) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	slices.SortStableFunc(h.pending, func(a, b change) int { return cmp.Compare(a.revision(), b.revision()) })
	// Checking takes time, in which no watch can deliver, so the end is fixed beforehand.
	end := time.Now().Add(-watchLag)
	for len(h.pending) > 0 && h.pending[0].Seen.Before(end) {
		next := h.pending[0]
		at := moment{change: next, before: h.past.apply(next), state: h.past, earlier: h.replayed}
		h.pending, h.replayed = h.pending[1:], append(h.replayed, next)
		if err := check(at); err != nil {
			return fmt.Errorf("at %s, resource version %d: %w", next.Seen.Format("15:04:05.000"), next.revision(), err)
		}
	}
	return nil
}

// dump returns every change as a line of JSON.
func (h *history) dump() []byte {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var lines bytes.Buffer
	for _, change := range slices.Concat(h.replayed, h.pending) {
		_ = json.NewEncoder(&lines).Encode(change) // These objects were decoded from JSON.
	}
	return lines.Bytes()
}
