package doctor

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	fakediscovery "k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// fakeCluster describes a cluster for a test to spoil before it calls check.
type fakeCluster struct {
	// kinds are those that the API server serves, by group and version.
	kinds   map[string][]string
	objects []client.Object
	lease   *coordinationv1.Lease
	queue   *kueue.ClusterQueue
	node    *corev1.Node
	// integrations are the kinds that Kueue's webhook handles.
	integrations sets.Set[string]
	// expands says whether Kaiwo's webhook is called.
	expands bool
	// createErr is the answer to every create, if set.
	createErr error
	settings  settings.Settings
	// unlabelled leaves the nodes as they are before the operator has seen them.
	unlabelled bool
	// workloadSpec and rayServiceSpec are the fields in those kinds' CRDs, by which releases are told apart.
	workloadSpec, rayServiceSpec specSchema
}

type specSchema = map[string]apiextensionsv1.JSONSchemaProps

var workloadSpecs = map[kueueRelease]specSchema{
	kueue16: {"podSets": {MaxItems: new(int64(8))}},
	kueue17: {"podSets": {MaxItems: new(int64(8))}, "preemptionGates": {}},
	kueue18: {"podSets": {MaxItems: new(int64(10))}, "preemptionGates": {}},
	kueue19: {"podSets": {MaxItems: new(int64(18))}, "preemptionGates": {}},
}

func crd(name string, spec specSchema) *apiextensionsv1.CustomResourceDefinition {
	schema := &apiextensionsv1.JSONSchemaProps{Properties: specSchema{"spec": {Properties: spec}}}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
			{Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}},
		}},
	}
}

func (c *fakeCluster) configureKueue(config string) {
	c.add(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kueue", Name: "kueue-manager-config"},
		Data:       map[string]string{"controller_manager_config.yaml": config},
	})
}

func healthyCluster() *fakeCluster {
	return &fakeCluster{
		kinds: map[string][]string{
			kueue.GroupVersion.String(): {
				"ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Topology", "Workload", "WorkloadPriorityClass",
			},
			kaiwo.GroupVersion.String(): {"KaiwoJob", "KaiwoService"},
			infra.GroupVersion.String(): {
				"PartitioningPlan", "PartitioningPolicy", "PartitioningProfile", "NodePartitioning", "ElasticPool",
			},
			"ray.io/v1": {"RayJob", "RayService"},
		},
		lease: &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "gpus", Name: installation.OperatorName},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a"), RenewTime: new(metav1.NewMicroTime(now))},
		},
		queue: &kueue.ClusterQueue{
			ObjectMeta: metav1.ObjectMeta{Name: "kaiwo", Labels: map[string]string{keys.ManagedBy: keys.Kaiwo}},
		},
		node:           fleet.MI300X("gpu").Node(),
		integrations:   sets.New("Job", "Pod", "Deployment", "RayJob"),
		expands:        true,
		settings:       settings.Default(),
		workloadSpec:   workloadSpecs[kueue17],
		rayServiceSpec: specSchema{"managedBy": {}},
	}
}

func (c *fakeCluster) add(objects ...client.Object) {
	c.objects = append(c.objects, objects...)
}

func (c *fakeCluster) check(t *testing.T) Report {
	t.Helper()
	kinds := &fakediscovery.FakeDiscovery{Fake: &clienttesting.Fake{}}
	for version, names := range c.kinds {
		served := &metav1.APIResourceList{GroupVersion: version}
		for _, name := range names {
			served.APIResources = append(served.APIResources, metav1.APIResource{Kind: name})
		}
		kinds.Resources = append(kinds.Resources, served)
	}
	byName := func(object client.Object) []string { return []string{object.GetName()} }
	api := fake.NewClientBuilder().WithScheme(installation.NewScheme()).
		WithObjects(c.lease, c.queue, c.node).WithObjects(c.objects...).
		WithObjects(crd("workloads.kueue.x-k8s.io", c.workloadSpec), crd("rayservices.ray.io", c.rayServiceSpec)).
		WithIndex(&coordinationv1.Lease{}, "metadata.name", byName).WithIndex(&corev1.ConfigMap{}, "metadata.name", byName).
		WithInterceptorFuncs(interceptor.Funcs{Create: c.admit, List: listWithoutPods}).Build()
	state, err := cluster.FromAPI(t.Context(), api, &c.settings, cluster.Mentions{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	if !c.unlabelled {
		state.Found.Nodes = state.Nodes
	}
	return Check(t.Context(),
		Target{API: api, Discovery: kinds, Namespace: "team", State: state, Clock: clocktesting.NewFakePassiveClock(now)})
}

// listWithoutPods leaves the list of Pods empty. No check reads them, and the fake client cannot apply their field selector.
func listWithoutPods(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
	if _, isPods := list.(*corev1.PodList); isPods {
		return nil
	}
	return api.List(ctx, list, options...)
}

// admit stands in for the webhooks of Kueue and Kaiwo. The end-to-end specs run the checks against the real ones.
func (c *fakeCluster) admit(_ context.Context, _ client.WithWatch, created client.Object, options ...client.CreateOption) error {
	if len(new(client.CreateOptions).ApplyOptions(options).DryRun) == 0 {
		return errors.New("the doctor must create nothing")
	}
	object := created.(*unstructured.Unstructured)
	set := func(value any, path ...string) error {
		return unstructured.SetNestedField(object.Object, value, path...)
	}
	switch {
	case c.createErr != nil:
		return c.createErr
	case c.expands && object.GetAnnotations()[keys.GPUResources] != "":
		return set("{}", "spec", "template", "metadata", "annotations", keys.GPUChoice)
	case object.GetLabels()[keys.KueueQueue] == "" || !c.integrations.Has(object.GetKind()):
		return nil
	case object.GetKind() == "Pod":
		return set([]any{map[string]any{"name": "kueue.x-k8s.io/admission"}}, "spec", "schedulingGates")
	case object.GetKind() == "Deployment":
		return set("kaiwo", "spec", "template", "metadata", "labels", keys.KueueQueue)
	default:
		return set(true, "spec", "suspend")
	}
}
