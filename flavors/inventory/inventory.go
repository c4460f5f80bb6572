package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// +kubebuilder:rbac:groups="",resources=nodes;pods;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=resourceflavors;topologies;clusterqueues;cohorts;localqueues;workloadpriorityclasses;workloads,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies,verbs=get;list;watch

// Inventory keeps the snapshot current. It runs on every replica, leader or not.
type Inventory struct {
	informers cache.Informers
	mapper    meta.RESTMapper
	settings  settings.Settings
	policy    vram.Policy

	latest  atomic.Pointer[Snapshot]
	stale   chan struct{}
	ready   chan struct{}
	changed chan struct{}

	factsLock sync.Mutex
	facts     facts

	assumptions assumptions
}

// New returns an inventory that is empty until it is started.
func New(informers cache.Informers, mapper meta.RESTMapper, s settings.Settings) *Inventory {
	return &Inventory{
		informers: informers, mapper: mapper, settings: s, policy: policyOf(s),
		stale: make(chan struct{}, 1), ready: make(chan struct{}), changed: make(chan struct{}, 1),
		assumptions: assumptions{byRun: map[string]assumption{}, total: backlog{}},
	}
}

// Snapshot returns the latest snapshot. Before the first one it waits, or fails when ctx ends.
func (inv *Inventory) Snapshot(ctx context.Context) (*Snapshot, error) {
	select {
	case <-inv.ready:
		return inv.latest.Load(), nil
	case <-ctx.Done():
		return nil, errNotReady
	}
}

var errNotReady = errors.New("kaiwo is still reading the cluster's nodes and queues; try again shortly")

// Ready is a readiness check.
func (inv *Inventory) Ready(*http.Request) error {
	if inv.latest.Load() == nil {
		return errNotReady
	}
	return nil
}

// Changed signals, to one receiver, that there is a newer snapshot.
func (inv *Inventory) Changed() <-chan struct{} {
	return inv.changed
}

// NeedLeaderElection is false, because every replica answers admissions.
func (*Inventory) NeedLeaderElection() bool {
	return false
}

// Start watches the cluster and rebuilds the snapshot until ctx ends.
func (inv *Inventory) Start(ctx context.Context) error {
	f := &inv.facts
	var synced []toolscache.InformerSynced
	hasDRA, err := flavors.ServesDRA(inv.mapper)
	if hasDRA {
		err = watch(ctx, inv, &resourcev1.ResourceClaim{}, &f.claims, factsOfClaim, &synced)
	}
	err = errors.Join(err,
		watch(ctx, inv, &corev1.Node{}, &f.nodes, factsOfNode, &synced),
		watch(ctx, inv, &corev1.Pod{}, &f.pods, factsOfPod, &synced),
		watch(ctx, inv, &corev1.Namespace{}, &f.namespaces, factsOfNamespace, &synced),
		watch(ctx, inv, &kueue.ResourceFlavor{}, &f.flavors, factsOfFlavor, &synced),
		watch(ctx, inv, &kueue.Topology{}, &f.topologies, factsOfTopology, &synced),
		watch(ctx, inv, &kueue.ClusterQueue{}, &f.queues, factsOfQueue, &synced),
		watch(ctx, inv, &kueue.Cohort{}, &f.cohorts, factsOfCohort, &synced),
		watch(ctx, inv, &kueue.LocalQueue{}, &f.localQueues, factsOfLocalQueue, &synced),
		watch(ctx, inv, &kueue.WorkloadPriorityClass{}, &f.priorities, factsOfPriority, &synced),
		watch(ctx, inv, &kueue.Workload{}, &f.workloads, factsOfWorkload, &synced),
		watch(ctx, inv, &infra.PartitioningPolicy{}, &f.policies, factsOfPolicy, &synced),
	)
	if err != nil || !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return err
	}
	inv.rebuild()
	close(inv.ready)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-inv.stale:
		}
		// Resting in proportion caps rebuilds at a tenth of a core on any size of cluster.
		select {
		case <-ctx.Done():
		case <-time.After(9 * inv.rebuild()):
		}
	}
}

func (inv *Inventory) rebuild() time.Duration {
	started := time.Now()
	inv.factsLock.Lock()
	f := inv.facts.clone()
	inv.factsLock.Unlock()
	snapshot := build(inv.settings, inv.policy, f)
	took := time.Since(started)

	inv.publish(snapshot)
	signal(inv.changed)
	return took
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// watch keeps the facts of one kind in step with its informer.
func watch[T client.Object, F any](ctx context.Context, inv *Inventory, kind T, into *map[string]*F, digest func(T) *F, synced *[]toolscache.InformerSynced) error {
	*into = map[string]*F{}
	set := func(object any, facts *F) {
		name, err := toolscache.DeletionHandlingObjectToName(object)
		if err != nil {
			return
		}
		key := name.String()
		inv.factsLock.Lock()
		defer inv.factsLock.Unlock()
		unchanged := reflect.DeepEqual((*into)[key], facts)
		// Stored even if unchanged, so that the superseded object can be collected.
		if (*into)[key] = facts; facts == nil {
			delete(*into, key)
		}
		if !unchanged {
			signal(inv.stale)
		}
	}
	update := func(object any) {
		if typed, ok := object.(T); ok {
			set(object, digest(typed))
		}
	}
	informer, err := inv.informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    update,
		UpdateFunc: func(_, object any) { update(object) },
		DeleteFunc: func(object any) { set(object, nil) },
	})
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	*synced = append(*synced, registration.HasSynced)
	return nil
}
