package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// counter names a queue, a flavor and a namespace whose only use is to count Kueue's scheduling cycles.
const counter = "cycle-counter"

// topology is the one that Kaiwo generates.
var topology = offline.Objects(fleet.MI300X("any")).Topologies[0]

// cluster is an API server with Kueue and without the operator, in which any error fails the test.
type cluster struct {
	*WithT

	ctx context.Context
	api client.Client
	// cycles counts the Workloads that have been sent through the counter.
	cycles int
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	log.SetLogger(logr.Discard())
	c := &cluster{WithT: NewWithT(t), ctx: t.Context()}
	c.SetDefaultEventuallyTimeout(5 * time.Minute)
	c.SetDefaultEventuallyPollingInterval(time.Second)
	box, err := sandbox.Start(c.ctx, sandbox.Options{Dir: t.TempDir(), WithoutControllers: true})
	c.must(err)
	t.Cleanup(func() { c.must(box.Stop()) })
	c.must(box.StopOperator(c.ctx))

	scheme := runtime.NewScheme()
	c.must(errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme)))
	c.api, err = client.New(box.Config, client.Options{Scheme: scheme})
	c.must(err)

	c.must(client.IgnoreAlreadyExists(c.api.Create(c.ctx, topology.DeepCopy())))
	for _, name := range append([]string{counter}, namespaces...) {
		c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	c.create(sharedRules()...)
	c.create(newFlavor(counter, counter, false), newLocalQueue(counter, counter), &kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: counter},
		Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{},
			ResourceGroups:    []kueue.ResourceGroup{onlyFlavor(counter, corev1.ResourceCPU, "1M")},
		},
	})
	return c
}

func (c *cluster) must(err error) {
	c.THelper()
	c.Expect(err).NotTo(HaveOccurred())
}

// each calls a function for every element, several at a time.
func each[T any](c *cluster, all []T, call func(T) error) {
	c.THelper()
	errs := make([]error, len(all))
	workqueue.ParallelizeUntil(c.ctx, 8, len(all), func(i int) { errs[i] = call(all[i]) })
	c.must(errors.Join(errs...))
}

func (c *cluster) create(objects ...client.Object) {
	c.THelper()
	each(c, objects, func(object client.Object) error {
		object.SetUID("")
		return c.api.Create(c.ctx, object)
	})
}

func (c *cluster) workloads(options ...client.ListOption) []kueue.Workload {
	var list kueue.WorkloadList
	c.must(c.api.List(c.ctx, &list, options...))
	return list.Items
}

// objects reads what the operator would watch, stripped as its cache would be, and as it will be once some more flavors exist.
func (c *cluster) objects(added ...kueue.ResourceFlavor) inventory.Objects {
	var (
		nodes       corev1.NodeList
		pods        corev1.PodList
		namespaces  corev1.NamespaceList
		flavors     kueue.ResourceFlavorList
		topologies  kueue.TopologyList
		cohorts     kueue.CohortList
		queues      kueue.ClusterQueueList
		localQueues kueue.LocalQueueList
		workloads   kueue.WorkloadList
		limits      corev1.LimitRangeList
		runtimes    nodev1.RuntimeClassList
	)
	lists := []client.ObjectList{
		&nodes, &pods, &namespaces, &flavors, &topologies, &cohorts, &queues, &localQueues, &workloads, &limits, &runtimes,
	}
	each(c, lists, func(list client.ObjectList) error {
		return errors.Join(c.api.List(c.ctx, list), offline.StripAll(list))
	})
	objects := inventory.Objects{
		Pods: pods.Items, Namespaces: namespaces.Items, Cohorts: cohorts.Items, LocalQueues: localQueues.Items, Workloads: workloads.Items,
		LimitRanges: limits.Items, RuntimeClasses: runtimes.Items,
	}
	objects.Nodes, objects.Topologies, objects.Queues = nodes.Items, topologies.Items, queues.Items
	objects.Flavors = slices.Concat(flavors.Items, added)
	// Kueue writes the status of hundreds of queues long after it has acted on them. So here a queue is active if all its flavors exist.
	exists := sets.New[kueue.ResourceFlavorReference]()
	for _, flavor := range objects.Flavors {
		exists.Insert(kueue.ResourceFlavorReference(flavor.Name))
	}
	for i := range objects.Queues {
		queue := &objects.Queues[i]
		queue.Status.Conditions = nil
		if slices.ContainsFunc(queue.Spec.ResourceGroups, func(g kueue.ResourceGroup) bool { return !exists.Has(g.Flavors[0].Name) }) {
			queue.Status.Conditions = []metav1.Condition{
				{Type: kueue.ClusterQueueActive, Status: metav1.ConditionFalse, Message: "Its gate is missing."},
			}
		}
	}
	return objects
}

// awaitCycles returns once Kueue has run so many more scheduling cycles. It admits one Workload of a queue in each, and every other
// queue with work left has its head tried in that cycle too. So this proves that what has not been admitted will not be.
func (c *cluster) awaitCycles(count int) {
	var markers []client.Object
	for range count {
		c.cycles++
		marker := kueuetest.Workload(fmt.Sprint("cycle-", c.cycles), 1, 0).Request(corev1.ResourceCPU, "1").In(counter, counter).Build()
		markers = append(markers, &marker)
	}
	c.create(markers...)
	c.Eventually(c.workloads).WithArguments(client.InNamespace(counter)).Should(HaveEach(HaveField("Status.Admission", Not(BeNil()))))
}

// gateName is the name of a flavor that a round's queues list. Kueue keeps a queue inactive while one of its flavors is missing, so
// creating this one opens the queues of all cases at the same instant, with all their Workloads in line.
func gateName(round int, hasTopology bool) string {
	return fmt.Sprintf("gate-%d-%t", round, hasTopology)
}

func newFlavor(name, pool string, hasTopology bool) *kueue.ResourceFlavor {
	flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: name}}
	flavor.Spec.NodeLabels = map[string]string{poolLabel: pool}
	if hasTopology {
		flavor.Spec.TopologyName = new(kueue.TopologyReference(topology.Name))
	}
	return flavor
}

func newLocalQueue(namespace, name string) *kueue.LocalQueue {
	return &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(name)},
	}
}

func onlyFlavor(flavor string, name corev1.ResourceName, quota string) kueue.ResourceGroup {
	return kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{name}, Flavors: []kueue.FlavorQuotas{{
		Name:      kueue.ResourceFlavorReference(flavor),
		Resources: []kueue.ResourceQuota{{Name: name, NominalQuota: resource.MustParse(quota)}},
	}}}
}
