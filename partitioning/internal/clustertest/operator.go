package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/controllers"
)

// ErrCrash is what an Interceptor returns to end the controllers at once. They then start afresh, with nothing in memory.
var ErrCrash = errors.New("the controllers have crashed")

// Interceptor stands between the controllers and each of their writes. It may call write or not, and returns what they are told.
// It must not use the Cluster.
type Interceptor func(r Request, write func() error) error

// Intercept sets the interceptor, or removes it if given nil.
func (c *Cluster) Intercept(intercept Interceptor) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.intercept = intercept
}

// Restart makes the controllers crash now.
func (c *Cluster) Restart() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.crash()
}

// DelayWrites restarts the controllers with an API server that takes so long to answer each of their writes.
func (c *Cluster) DelayWrites(latency time.Duration) {
	c.Stop(func() {
		c.lock.Lock()
		defer c.lock.Unlock()
		c.writeLatency = latency
	})
}

// Stop makes the controllers crash now, and keeps them down until during has returned.
func (c *Cluster) Stop(during func()) {
	restart := make(chan struct{})
	c.lock.Lock()
	c.restart = restart
	c.crash()
	c.lock.Unlock()
	defer close(restart)
	during()
}

// runOperator runs the controllers, and starts them again after each crash, until the context ends.
func (c *Cluster) runOperator(ctx context.Context) {
	for ctx.Err() == nil {
		life, crash := context.WithCancel(ctx)
		c.lock.Lock()
		c.crash = crash
		c.lock.Unlock()
		// A manager that is stopped while it starts reports that as an error.
		if err := c.runManager(life, crash); life.Err() == nil {
			c.t.Errorf("the manager has ended: %v", err)
			crash()
			return
		}
		c.lock.Lock()
		restart := c.restart
		c.lock.Unlock()
		if restart != nil {
			<-restart
		}
	}
}

// runManager runs a real manager, whose cache has the operator's transform, so that the controllers see only what they would there.
func (c *Cluster) runManager(life context.Context, crash context.CancelFunc) error {
	c.lock.Lock()
	latency := c.writeLatency
	c.lock.Unlock()
	connection := transport{cluster: c, writeLatency: latency, intercept: func(r Request, write func() error) error {
		switch {
		case life.Err() != nil:
			return ErrCrash
		case c.intercept == nil:
			return write()
		}
		err := c.intercept(r, write)
		if errors.Is(err, ErrCrash) {
			crash()
		}
		return err
	}}
	mgr, err := ctrl.NewManager(connection.config(), ctrl.Options{
		Scheme:     scheme,
		Cache:      cache.Options{DefaultTransform: inventory.Strip, ByObject: partitioning.CachedEvents()},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	if err := controllers.Setup(life, mgr, controllers.Options{
		Settings: c.settings, Snapshot: c.snapshot, NextSnapshot: c.nextWrite, OwnNamespace: "kaiwo-system",
		Recorder: (*recorder)(c), Clock: c.clock,
	}); err != nil {
		return err
	}
	return mgr.Start(life)
}

// snapshot builds the inventory from the objects as the cache would have them. It reuses the last one until something changes.
func (c *Cluster) snapshot(context.Context) (*inventory.Snapshot, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.snapshotsRead++
	if c.snapshotVersion != len(c.store.history) {
		objects := inventory.Objects{
			Cluster: c.flavorObjects(), Pods: listOf[corev1.Pod](c.store), Workloads: listOf[kueue.Workload](c.store),
			Namespaces: listOf[corev1.Namespace](c.store), LocalQueues: listOf[kueue.LocalQueue](c.store),
		}
		if err := errors.Join(strip(objects.Nodes), strip(objects.Pods), strip(objects.Workloads)); err != nil {
			return nil, err
		}
		c.lastSnapshot, c.snapshotVersion = inventory.NewSnapshot(c.settings, objects), len(c.store.history)
	}
	return c.lastSnapshot, nil
}

func (c *Cluster) nextWrite() <-chan struct{} {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.store.changed
}

// SnapshotsRead counts how often the controllers have asked for the inventory, which the policies' does once in each pass.
func (c *Cluster) SnapshotsRead() int {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.snapshotsRead
}

func strip[T any](objects []T) error {
	for i := range objects {
		if _, err := inventory.Strip(&objects[i]); err != nil {
			return err
		}
	}
	return nil
}

// recorder keeps the controllers' events for Cluster.Events.
type recorder Cluster

func (r *recorder) Eventf(regarding, _ runtime.Object, _, reason, _, note string, args ...any) {
	object, _ := regarding.(client.Object)
	r.lock.Lock()
	defer r.lock.Unlock()
	r.events[object.GetUID()] = append(r.events[object.GetUID()], reason+": "+fmt.Sprintf(note, args...))
}

// Events returns the events about an object, each as "reason: message".
func (c *Cluster) Events(object client.Object) []string {
	c.lock.Lock()
	defer c.lock.Unlock()
	return slices.Clone(c.events[object.GetUID()])
}
