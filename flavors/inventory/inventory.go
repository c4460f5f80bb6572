package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Inventory watches the cluster and keeps a current Snapshot of it. It runs on every replica, leader or not.
type Inventory struct {
	informers cache.Informers
	mapper    meta.RESTMapper
	settings  settings.Settings
	policy    vram.Policy
	clock     clock.Clock

	latest atomic.Pointer[Snapshot]
	// next is closed and replaced when a snapshot has been published.
	next atomic.Pointer[chan struct{}]
	// stale is signalled when a record changes, and changed when a snapshot has been published. Ready is closed after the first.
	stale, changed, ready chan struct{}

	// policiesAfter is set by WatchPoliciesAfter.
	policiesAfter <-chan struct{}

	recordsLock sync.Mutex
	records     records.Set

	// deciding makes calls of Decide take turns. Nothing else waits for it.
	deciding     sync.Mutex
	reservations reservations
}

// New returns an inventory that is empty until it is started.
func New(informers cache.Informers, mapper meta.RESTMapper, s settings.Settings) *Inventory {
	inv := &Inventory{
		informers: informers, mapper: mapper, settings: s, policy: policyOf(s), clock: clock.RealClock{},
		stale: make(chan struct{}, 1), changed: make(chan struct{}, 1), ready: make(chan struct{}),
		reservations: reservations{byRun: map[string]reservation{}},
	}
	inv.next.Store(new(make(chan struct{})))
	return inv
}

// WatchPoliciesAfter puts off reading PartitioningPolicies until a channel is closed, so that the inventory does not depend on their
// CRD. Call it before Start.
func (inv *Inventory) WatchPoliciesAfter(available <-chan struct{}) {
	inv.policiesAfter = available
}

var errNotReady = errors.New("kaiwo is still reading the cluster's nodes and queues; try again shortly")

// Snapshot returns the latest snapshot. Before the first one it waits, or fails when ctx ends.
func (inv *Inventory) Snapshot(ctx context.Context) (*Snapshot, error) {
	select {
	case <-inv.ready:
		return inv.latest.Load(), nil
	case <-ctx.Done():
		return nil, errNotReady
	}
}

// Ready is a readiness check, which passes once there is a snapshot.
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

// Next returns a channel that is closed once there is a newer snapshot. Unlike Changed, it serves any number of receivers.
func (inv *Inventory) Next() <-chan struct{} {
	return *inv.next.Load()
}

// NeedLeaderElection is false, because every replica answers admissions.
func (*Inventory) NeedLeaderElection() bool {
	return false
}

// Start watches the cluster and rebuilds the snapshot until ctx ends.
func (inv *Inventory) Start(ctx context.Context) error {
	hasDRA, err := flavors.ServesDRA(inv.mapper)
	if err != nil {
		return err
	}
	var synced []toolscache.InformerSynced
	var policies kind
	var policiesAfter <-chan struct{}
	for _, kind := range kinds {
		if _, isDRA := kind.empty.(*resourcev1.ResourceClaim); isDRA && !hasDRA {
			continue
		}
		if _, isPolicy := kind.empty.(*infra.PartitioningPolicy); isPolicy && isOpen(inv.policiesAfter) {
			policies, policiesAfter = kind, inv.policiesAfter
			continue
		}
		hasSynced, err := inv.watch(ctx, kind)
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind.empty, err)
		}
		synced = append(synced, hasSynced)
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return nil
	}
	inv.rebuild()
	close(inv.ready)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-inv.stale:
		case <-policiesAfter:
			policiesAfter = nil
			if _, err := inv.watch(ctx, policies); err != nil {
				return fmt.Errorf("watching PartitioningPolicies: %w", err)
			}
		}
		// Resting nine times as long as a rebuild took caps rebuilds at a tenth of a core, on any size of cluster.
		select {
		case <-ctx.Done():
		case <-inv.clock.After(9 * inv.rebuild()):
		}
	}
}

// watch keeps the records of one kind in step with its informer.
func (inv *Inventory) watch(ctx context.Context, kind kind) (toolscache.InformerSynced, error) {
	// The subject of an event gives the key, and current is the object as it now is, or nil.
	store := func(subject, current any) {
		name, err := toolscache.DeletionHandlingObjectToName(subject)
		if err != nil {
			return
		}
		object, _ := current.(client.Object)
		inv.recordsLock.Lock()
		defer inv.recordsLock.Unlock()
		if kind.store(&inv.records, name.String(), object) {
			signal(inv.stale)
		}
	}
	informer, err := inv.informers.GetInformer(ctx, kind.empty, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { store(object, object) },
		UpdateFunc: func(_, object any) { store(object, object) },
		DeleteFunc: func(object any) { store(object, nil) },
	})
	if err != nil {
		return nil, err
	}
	return registration.HasSynced, nil
}

// rebuild publishes a new snapshot, and returns how long it took to build.
func (inv *Inventory) rebuild() time.Duration {
	started := inv.clock.Now()
	inv.recordsLock.Lock()
	set := inv.records
	for _, kind := range kinds {
		kind.unshare(&set)
	}
	inv.recordsLock.Unlock()

	inv.publish(newSnapshot(inv.settings, inv.policy, &set))
	signal(inv.changed)
	close(*inv.next.Swap(new(make(chan struct{}))))
	return inv.clock.Since(started)
}

// isOpen says whether there is a channel that has yet to be closed.
func isOpen(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return false
	default:
		return channel != nil
	}
}

// signal leaves a token in a channel with room for one, unless one is there already.
func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
