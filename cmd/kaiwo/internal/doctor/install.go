package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

func (t Target) kueueKinds(context.Context) []finding {
	if err := installation.RequireKueue(t.Discovery); err != nil {
		return []finding{failed.findingf("Install Kueue 0.17.8 or 0.19.2: %v.", err)}
	}
	return nil
}

func (t Target) kaiwoKinds(context.Context) []finding {
	err := installation.RequireKinds(t.Discovery, kaiwo.GroupVersion, "KaiwoJob", "KaiwoService")
	// Partitioning can be left out with its CRDs, which only a user who may read the settings can tell.
	if err == nil && !t.State.Settings.DisablePartitioning && !t.State.Partial && !t.NodesHidden {
		err = installation.RequireKinds(t.Discovery, infra.GroupVersion,
			"PartitioningPlan", "PartitioningPolicy", "PartitioningProfile", "NodePartitioning")
	}
	if err != nil {
		return []finding{failed.findingf("Install Kaiwo's CRDs: %v.", err)}
	}
	return nil
}

// probePod is a format for the spec of a pod that is only ever sent in a dry run. It takes the restart policy.
const probePod = "{restartPolicy: %s, containers: [{name: probe, image: probe}]}"

// dryRun creates an object in a dry run, and returns it as the webhooks leave it. The manifest is YAML without metadata.
func (t Target) dryRun(ctx context.Context, manifest string, labels, annotations map[string]string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return nil, err
	}
	object.SetNamespace(t.Namespace)
	object.SetGenerateName("kaiwo-doctor-")
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	return object, t.API.Create(ctx, object, client.DryRunAll)
}

// checkIntegration checks that Kueue manages one kind. It sends an object with a queue in a dry run, and looks at a field that
// Kueue's webhook then sets.
func (t Target) checkIntegration(ctx context.Context, framework, manifest string, field ...string) []finding {
	object, err := t.dryRun(ctx, manifest, map[string]string{keys.KueueQueue: t.State.Settings.DefaultQueue}, nil)
	if err != nil {
		return fromAPIError(err)
	}
	if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, field...); !found || value == false {
		return []finding{
			failed.findingf("Add %s to integrations.frameworks in Kueue's configuration, and see that Kueue manages namespace %s.",
				framework, t.Namespace),
		}
	}
	return nil
}

var probeJob = fmt.Sprintf("{apiVersion: batch/v1, kind: Job, spec: {template: {spec: "+probePod+"}}}", "Never")

func (t Target) integrations(ctx context.Context) []finding {
	deployment := fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}}, "+
		"template: {metadata: {labels: {a: b}}, spec: "+probePod+"}}}", "Always")
	return slices.Concat(
		t.checkIntegration(ctx, "batch/job", probeJob, "spec", "suspend"),
		t.checkIntegration(ctx, "pod", fmt.Sprintf("{apiVersion: v1, kind: Pod, spec: "+probePod+"}", "Never"), "spec", "schedulingGates"),
		t.checkIntegration(ctx, "deployment", deployment, "spec", "template", "metadata", "labels", keys.KueueQueue),
	)
}

func (t Target) servesRay() bool {
	return installation.RequireKinds(t.Discovery, schema.GroupVersion{Group: "ray.io", Version: "v1"}, "RayJob", "RayService") == nil
}

func (t Target) ray(ctx context.Context) []finding {
	if !t.servesRay() {
		return []finding{ok.findingf("KubeRay is not installed, which only Ray workloads need.")}
	}
	head := fmt.Sprintf("{rayStartParams: {}, template: {spec: "+probePod+"}}", "Always")
	rayJob := "{apiVersion: ray.io/v1, kind: RayJob, " +
		"spec: {entrypoint: probe, shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: " + head + "}}}"
	integrated := t.checkIntegration(ctx, "ray.io/rayjob, ray.io/raycluster and ray.io/rayservice", rayJob, "spec", "suspend")
	return append(integrated, t.kubeRayVersion(ctx)...)
}

// webhook checks that Kaiwo's webhook answers, and expands a request in the namespace.
func (t Target) webhook(ctx context.Context) []finding {
	object, err := t.dryRun(ctx, probeJob, nil, map[string]string{keys.GPUResources: "count: 0"})
	if err != nil && strings.Contains(err.Error(), "expand.kaiwo.silogen.ai") {
		return []finding{failed.findingf("No annotated object or KaiwoJob can be created. See the operator's pods and log. %v", err)}
	} else if err != nil {
		return fromAPIError(err)
	}
	if _, expanded, _ := unstructured.NestedString(object.Object, "spec",
		"template", "metadata", "annotations", keys.GPUChoice); !expanded {
		return []finding{
			failed.findingf(
				"A request in namespace %s is not expanded. Install Kaiwo's webhook configuration; its own namespace is left out.",
				t.Namespace),
		}
	}
	return nil
}

func (t Target) leader(ctx context.Context) []finding {
	var leases coordinationv1.LeaseList
	if err := t.API.List(ctx, &leases, client.MatchingFields{"metadata.name": installation.OperatorName}); err != nil {
		return fromAPIError(err)
	}
	hasLeader := func(lease coordinationv1.Lease) bool { return installation.HasLeader(&lease, t.Clock.Now()) }
	if !slices.ContainsFunc(leases.Items, hasLeader) {
		return []finding{
			failed.findingf(
				"No operator holds the Lease kaiwo-operator, so nothing starts and quota stands still. See the operator's pods and log."),
		}
	}
	return nil
}
