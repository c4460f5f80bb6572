package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// KueueInstalled says which of the kinds that Kaiwo watches the cluster does not serve, if any.
func KueueInstalled(config *rest.Config) error {
	return serves(config, kueue.GroupVersion, "ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Topology", "Workload", "WorkloadPriorityClass")
}

func serves(config *rest.Config, version schema.GroupVersion, kinds ...string) error {
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	served, err := api.ServerResourcesForGroupVersion(version.String())
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster does not serve %s", version)
	} else if err != nil {
		return err
	}
	for _, kind := range kinds {
		if !slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool { return resource.Kind == kind }) {
			return fmt.Errorf("the cluster has no kind %s in %s", kind, version)
		}
	}
	return nil
}

func (p Patient) kueueKinds(context.Context) []finding {
	if err := KueueInstalled(p.Config); err != nil {
		return []finding{failed.because("Install Kueue 0.17.8: %v.", err)}
	}
	return nil
}

func (p Patient) kaiwoKinds(context.Context) []finding {
	for _, err := range []error{
		serves(p.Config, kaiwo.GroupVersion, "KaiwoJob", "KaiwoService"),
		serves(p.Config, infra.GroupVersion, "PartitioningPlan", "PartitioningPolicy", "PartitioningProfile", "NodePartitioning"),
	} {
		if err != nil {
			return []finding{failed.because("Install Kaiwo's CRDs: %v.", err)}
		}
	}
	return nil
}

const probePod = "{restartPolicy: %s, containers: [{name: probe, image: probe}]}"

// try returns an object as admission would leave it. The manifest is YAML without metadata.
func (p Patient) try(ctx context.Context, manifest string, labels, annotations map[string]string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return nil, err
	}
	object.SetNamespace(p.Namespace)
	object.SetGenerateName("kaiwo-doctor-")
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	return object, p.API.Create(ctx, object, client.DryRunAll)
}

// heldBack tries a queued object, and looks at a field that Kueue's webhook sets.
func (p Patient) heldBack(ctx context.Context, framework, manifest string, field ...string) []finding {
	object, err := p.try(ctx, manifest, map[string]string{keys.KueueQueue: p.State.Settings.DefaultQueue}, nil)
	if err != nil {
		return unanswered(err)
	}
	if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, field...); !found || value == false {
		return []finding{failed.because("Add %s to integrations.frameworks in Kueue's configuration, and see that Kueue manages namespace %s.", framework, p.Namespace)}
	}
	return nil
}

var probeJob = fmt.Sprintf("{apiVersion: batch/v1, kind: Job, spec: {template: {spec: "+probePod+"}}}", "Never")

func (p Patient) integrations(ctx context.Context) []finding {
	deployment := fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: "+probePod+"}}}", "Always")
	return slices.Concat(
		p.heldBack(ctx, "batch/job", probeJob, "spec", "suspend"),
		p.heldBack(ctx, "pod", fmt.Sprintf("{apiVersion: v1, kind: Pod, spec: "+probePod+"}", "Never"), "spec", "schedulingGates"),
		p.heldBack(ctx, "deployment", deployment, "spec", "template", "metadata", "labels", keys.KueueQueue),
	)
}

func (p Patient) ray(ctx context.Context) []finding {
	if serves(p.Config, schema.GroupVersion{Group: "ray.io", Version: "v1"}, "RayJob", "RayService") != nil {
		return []finding{ok.because("KubeRay is not installed, which only Ray workloads need.")}
	}
	head := fmt.Sprintf("{rayStartParams: {}, template: {spec: "+probePod+"}}", "Always")
	return p.heldBack(ctx, "ray.io/rayjob, ray.io/raycluster and ray.io/rayservice",
		"{apiVersion: ray.io/v1, kind: RayJob, spec: {entrypoint: probe, shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: "+head+"}}}", "spec", "suspend")
}

func (p Patient) webhook(ctx context.Context) []finding {
	object, err := p.try(ctx, probeJob, nil, map[string]string{keys.GPUResources: "count: 0"})
	if err != nil && strings.Contains(err.Error(), "expand.kaiwo.silogen.ai") {
		return []finding{failed.because("No annotated object or KaiwoJob can be created. See the operator's pods and log. %v", err)}
	} else if err != nil {
		return unanswered(err)
	}
	if _, expanded, _ := unstructured.NestedString(object.Object, "spec", "template", "metadata", "annotations", keys.GPUChoice); !expanded {
		return []finding{failed.because("A request in namespace %s is not expanded. Install Kaiwo's webhook configuration; its own namespace is left out.", p.Namespace)}
	}
	return nil
}

func (p Patient) leader(ctx context.Context) []finding {
	var leases coordinationv1.LeaseList
	if err := p.API.List(ctx, &leases, client.MatchingFields{"metadata.name": "kaiwo-operator"}); err != nil {
		return unanswered(err)
	}
	// The minute allows for this machine's clock.
	if !slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
		return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < time.Minute
	}) {
		return []finding{failed.because("No operator holds the Lease kaiwo-operator, so nothing starts and quota stands still. See the operator's pods and log.")}
	}
	return nil
}
