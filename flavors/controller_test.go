package flavors

import (
	"context"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

func fakeAPI(g *WithT, objects ...client.Object) *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	g.Expect(errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme))).To(Succeed())
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...)
}

// A queue that lists a missing flavor admits nothing at all, so that must not happen whichever write fails.
func TestAFailedWriteNeverLeavesAQueueWithAMissingFlavor(t *testing.T) {
	g := NewWithT(t)
	for failAt, writes := 1, 1; failAt <= writes; failAt++ {
		writes = 0
		count := func() error {
			writes++
			if writes == failAt {
				return errors.New("the webhook is down")
			}
			return nil
		}
		api := fakeAPI(g, fleet.MI300X("gpu").Node()).WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
				if err := count(); err != nil {
					return err
				}
				return api.Create(ctx, object, options...)
			},
			Patch: func(
				ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption,
			) error {
				if err := count(); err != nil {
					return err
				}
				return api.Patch(ctx, object, patch)
			},
		}).Build()

		var listed []string
		for range 5 {
			// Each pass has a new controller, as after a crash.
			c := &flavorController{client: api, live: api, events: events.NewFakeRecorder(10), planner: newPlanner(settings.Default())}
			_, _ = c.Reconcile(t.Context(), ctrl.Request{}) // One pass fails on purpose, and the end state is checked below.
			cluster, err := c.observe(t.Context())
			g.Expect(err).NotTo(HaveOccurred())
			listed = nil
			for _, queue := range cluster.Queues {
				for _, group := range queue.Spec.ResourceGroups {
					for _, entry := range group.Flavors {
						listed = append(listed, string(entry.Name))
						g.Expect(cluster.Flavors).To(ContainElement(HaveField("Name", string(entry.Name))), "write %d failed", failAt)
					}
				}
			}
		}
		var node corev1.Node
		g.Expect(api.Get(t.Context(), client.ObjectKey{Name: "gpu"}, &node)).To(Succeed())
		g.Expect(listed).To(ConsistOf(node.Labels[keys.NodePool]), "write %d failed", failAt)
	}
}

func TestAFlavorThatIsRefusedHoldsUpNoOther(t *testing.T) {
	g := NewWithT(t)
	writes := 0
	api := fakeAPI(g, fleet.MI300A("refused").Node(), fleet.MI300X("good").Node()).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if strings.HasPrefix(object.GetName(), "mi300a") {
				return apierrors.NewBadRequest("no flavors of that name")
			}
			return api.Create(ctx, object, options...)
		},
		Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			writes++
			return api.Patch(ctx, object, patch)
		},
	}).Build()
	c := &flavorController{client: api, live: api, events: events.NewFakeRecorder(10), planner: newPlanner(settings.Default())}
	for range 3 {
		writes = 0
		_, err := c.Reconcile(t.Context(), ctrl.Request{})
		g.Expect(err).To(MatchError(ContainSubstring("no flavors of that name")))
	}
	g.Expect(writes).To(BeZero())

	cluster, err := c.observe(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	good, refused := cluster.Nodes[0], cluster.Nodes[1]
	g.Expect(entries(&cluster.Queues[0])).To(ConsistOf(HaveField("Name", BeEquivalentTo(good.Labels[keys.NodePool]))))
	g.Expect(refused.Labels).NotTo(HaveKey(keys.NodePool))
	g.Expect(refused.Annotations).To(HaveKeyWithValue(keys.Problem, ContainSubstring("no flavors of that name")))
}

func TestALocalQueueIsMadeOnlyForWorkThatWaitsAndIsAdmitted(t *testing.T) {
	waits := kueuetest.Workload("w", 1, 1)
	for name, c := range map[string]struct {
		workload kueuetest.Builder
		selector *metav1.LabelSelector
		made     bool
	}{
		"a pending Workload":     {workload: waits, selector: &metav1.LabelSelector{}, made: true},
		"an admitted one":        {workload: waits.Admitted("kaiwo", "any"), selector: &metav1.LabelSelector{}},
		"one for another queue":  {workload: waits.In("team", "other"), selector: &metav1.LabelSelector{}},
		"a queue that is closed": {workload: waits},
		"a queue for others":     {workload: waits, selector: &metav1.LabelSelector{MatchLabels: map[string]string{"member": "yes"}}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			queue := &kueue.ClusterQueue{
				ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"},
				Spec:       kueue.ClusterQueueSpec{NamespaceSelector: c.selector},
			}
			api := fakeAPI(g, queue, new(c.workload.Build()), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}).
				WithIndex(&kueue.Workload{}, pendingByQueue, awaitedQueueNames).Build()
			local := client.ObjectKey{Namespace: "team", Name: "kaiwo"}
			g.Expect((&localQueueController{client: api}).Reconcile(t.Context(), ctrl.Request{NamespacedName: local})).To(BeZero())
			g.Expect(api.Get(t.Context(), local, &kueue.LocalQueue{}) == nil).To(Equal(c.made))
		})
	}
}

func TestATeamsQueueGetsLocalQueuesOnlyWhileAccessIsOpen(t *testing.T) {
	team := metav1.ObjectMeta{Name: "kaiwo", Annotations: map[string]string{keys.QuotaGPUs: "mi300x: 8", keys.QuotaApplied: "mi300x: 8"}}
	for name, c := range map[string]struct {
		queue  metav1.ObjectMeta
		access settings.Access
		made   bool
	}{
		"a team's queue, open":      {team, settings.Open, true},
		"a team's queue, closed":    {team, settings.Closed, false},
		"Kaiwo's own queue, closed": {managedMeta("kaiwo"), settings.Closed, true},
	} {
		g := NewWithT(t)
		queue := &kueue.ClusterQueue{ObjectMeta: c.queue, Spec: kueue.ClusterQueueSpec{NamespaceSelector: &metav1.LabelSelector{}}}
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
		api := fakeAPI(g, queue, new(kueuetest.Workload("w", 1, 1).Build()), namespace).
			WithIndex(&kueue.Workload{}, pendingByQueue, awaitedQueueNames).Build()
		local := client.ObjectKey{Namespace: "team", Name: "kaiwo"}
		controller := &localQueueController{client: api, settings: settings.Settings{Access: c.access}}
		g.Expect(controller.Reconcile(t.Context(), ctrl.Request{NamespacedName: local})).To(BeZero())
		g.Expect(api.Get(t.Context(), local, &kueue.LocalQueue{}) == nil).To(Equal(c.made), name)
	}
}
