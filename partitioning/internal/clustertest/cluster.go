// Package clustertest runs the partitioning controllers in memory and in virtual time, so that a test of hours takes milliseconds.
//
// The controllers run in a real manager, with their watches and the operator's cache transform. Behind it is controller-runtime's
// fake client in place of an API server, and the sandbox's simulators in place of AMD's and NVIDIA's agents. Time is that of
// testing/synctest, which moves only when every goroutine waits. There is no scheduler and no Kueue: a test places pods itself,
// and what depends on those two is tested in test/e2e.
package clustertest

import (
	"context"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// Namespace is where the pods and Workloads of a test go.
const Namespace = "team"

func init() {
	ctrl.SetLogger(logr.Discard())
	// These tests make much garbage and keep little, so at the default setting the collector would take a fifth of their time.
	debug.SetGCPercent(1000)
}

// Cluster is the cluster of one test. Its methods fail the test if they cannot do their job.
type Cluster struct {
	*gomega.WithT

	// AMD and NVIDIA are nil until that vendor's agents are installed.
	AMD    *amd.Simulator
	NVIDIA *nvidia.Simulator

	t        *testing.T
	settings settings.Settings
	clock    skewedClock

	// lock guards the rest, and makes each write atomic.
	lock      sync.Mutex
	store     *store
	fake      client.Client
	intercept Interceptor
	// writeLatency is how long the controllers wait for the answer to a write.
	writeLatency time.Duration
	// crash ends the running controllers. They start again once restart is nil or closed.
	crash           context.CancelFunc
	restart         chan struct{}
	events          map[types.UID][]string
	lastSnapshot    *inventory.Snapshot
	snapshotVersion int
	snapshotsRead   int
}

// skewedClock runs ten years ahead of package time, so that a test fails if a controller reads the time from anywhere else.
type skewedClock struct{ clock.RealClock }

func (skewedClock) Now() time.Time                    { return time.Now().AddDate(10, 0, 0) }
func (s skewedClock) Since(t time.Time) time.Duration { return s.Now().Sub(t) }

// Run runs a test on a new cluster without nodes, in parallel with other tests.
func Run(t *testing.T, test func(*Cluster)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{WithT: gomega.NewWithT(t), t: t, settings: settings.Default(), events: map[types.UID][]string{}}
		c.store = &store{
			clock: c.clock, changed: make(chan struct{}), latest: map[schema.GroupVersionResource]map[client.ObjectKey]version{},
		}
		c.fake = fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(c.store).
			WithStatusSubresource(&infra.PartitioningPlan{}, &infra.PartitioningPolicy{}, &infra.NodePartitioning{}).Build()
		c.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})

		var running sync.WaitGroup
		running.Go(func() { c.playKubernetes(t.Context()) })
		running.Go(func() { c.runOperator(t.Context()) })
		t.Cleanup(running.Wait)
		c.Wait(time.Second)
		test(c)
	})
}

// RunEach is Run for each case of a table, as a subtest named after its key.
func RunEach[Case any](t *testing.T, cases map[string]Case, test func(*Cluster, Case)) {
	t.Helper()
	t.Parallel()
	for name, each := range cases {
		t.Run(name, func(t *testing.T) { Run(t, func(c *Cluster) { test(c, each) }) })
	}
}

// Wait lets virtual time pass, and returns when nothing is left to do at that moment.
func (c *Cluster) Wait(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// Settle waits ten seconds, which is enough for several whole rollouts unless something holds them up.
func (c *Cluster) Settle() {
	c.Wait(10 * time.Second)
}

// ChangeSettings restarts the controllers with other settings.
func (c *Cluster) ChangeSettings(change func(*settings.Settings)) {
	c.Stop(func() {
		synctest.Wait()
		change(&c.settings)
	})
}

// Create adds objects, with the status that they have.
func (c *Cluster) Create(objects ...client.Object) {
	c.t.Helper()
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, object := range objects {
		c.Expect(c.store.Create(kindOf(object).resource, object, "")).To(gomega.Succeed())
	}
}

// Delete deletes objects. One with finalizers stays until they are removed.
func (c *Cluster) Delete(objects ...client.Object) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, object := range objects {
		c.remove(c.t.Context(), object)
	}
}

// Get reads an object again, in place, and returns it.
func (c *Cluster) Get(object client.Object) client.Object {
	c.t.Helper()
	c.lock.Lock()
	defer c.lock.Unlock()
	c.refresh(object)
	return object
}

// Edit reads an object again, calls change, and saves the object with its status. Nothing can come in between.
func (c *Cluster) Edit(object client.Object, change func()) {
	c.t.Helper()
	c.lock.Lock()
	defer c.lock.Unlock()
	c.refresh(object)
	change()
	c.store.put(object)
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		c.Expect(c.store.Delete(kindOf(object).resource, object.GetNamespace(), object.GetName())).To(gomega.Succeed())
	}
}

func (c *Cluster) refresh(object client.Object) {
	c.t.Helper()
	stored, err := c.store.Get(kindOf(object).resource, object.GetNamespace(), object.GetName())
	c.Expect(err).NotTo(gomega.HaveOccurred())
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(stored).Elem())
}

// NodePartitionings returns all of them, sorted by name.
func (c *Cluster) NodePartitionings() []infra.NodePartitioning {
	c.lock.Lock()
	defer c.lock.Unlock()
	return listOf[infra.NodePartitioning](c.store)
}

// NodePartitioning returns the only NodePartitioning of a node.
func (c *Cluster) NodePartitioning(node *corev1.Node) *infra.NodePartitioning {
	c.t.Helper()
	nps := slices.DeleteFunc(c.NodePartitionings(), func(np infra.NodePartitioning) bool { return np.Spec.NodeName != node.Name })
	c.Expect(nps).To(gomega.HaveLen(1), "the NodePartitionings of %s", node.Name)
	return &nps[0]
}

// Pods names the pods in Namespace, terminating ones included.
func (c *Cluster) Pods() []string {
	c.lock.Lock()
	defer c.lock.Unlock()
	var names []string
	for _, v := range c.store.versions(kinds["pods"]) {
		if v.object.GetNamespace() == Namespace {
			names = append(names, v.object.GetName())
		}
	}
	return names
}

// MostOutOfService returns the most nodes that have ever been cordoned, or tainted for DCM, at the same time.
func (c *Cluster) MostOutOfService() int {
	return c.MostNodes(func(node *corev1.Node) bool {
		return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == amd.Taint })
	})
}

// MostNodes returns the most nodes that have ever met a condition at the same time.
func (c *Cluster) MostNodes(condition func(*corev1.Node) bool) int {
	c.lock.Lock()
	defer c.lock.Unlock()
	meeting, most := sets.New[string](), 0
	for _, v := range c.store.history {
		if node, isNode := v.object.(*corev1.Node); isNode {
			meeting.Delete(node.Name)
			if v.event != watch.Deleted && condition(node) {
				meeting.Insert(node.Name)
			}
			most = max(most, meeting.Len())
		}
	}
	return most
}

// Now returns the time as the controllers see it.
func (c *Cluster) Now() time.Time {
	return c.clock.Now()
}
