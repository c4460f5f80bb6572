package doctor

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Neither Kueue nor KubeRay serves its version, and an image's tag can be anything. So releases are told apart by their CRDs.

// kueueRelease is a minor version of Kueue, such as 17 for 0.17. The first and the last also stand for all before and after them.
type kueueRelease int

const (
	kueue16 kueueRelease = 16 + iota
	kueue17
	kueue18
	kueue19
)

// specFields returns the fields that a CRD's stored version has in its spec.
func (t Target) specFields(ctx context.Context, name string) (map[string]apiextensionsv1.JSONSchemaProps, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := t.API.Get(ctx, client.ObjectKey{Name: name}, &crd); err != nil {
		return nil, err
	}
	for _, version := range crd.Spec.Versions {
		if version.Storage && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
			return version.Schema.OpenAPIV3Schema.Properties["spec"].Properties, nil
		}
	}
	return nil, fmt.Errorf("the CRD %s has no schema", name)
}

func (t Target) kueueRelease(ctx context.Context) (kueueRelease, error) {
	fields, err := t.specFields(ctx, "workloads.kueue.x-k8s.io")
	_, hasGates := fields["preemptionGates"]
	switch podSets := ptr.Deref(fields["podSets"].MaxItems, 0); {
	case podSets >= 18:
		return kueue19, err
	case podSets >= 10:
		return kueue18, err
	case hasGates:
		return kueue17, err
	}
	return kueue16, err
}

func (t Target) kueueVersion(ctx context.Context) []finding {
	release, err := t.kueueRelease(ctx)
	switch {
	case err != nil:
		return fromAPIError(err)
	case release == kueue16:
		return []finding{failed.findingf(
			"Kueue is older than 0.17. It freezes Kaiwo's flavors and lets RayServices bypass quota. Upgrade it to 0.17.8 or 0.19.2.")}
	case release == kueue17:
		return []finding{ok.findingf("Kueue is 0.17. Kaiwo is tested with 0.17.8.")}
	case release == kueue18:
		return []finding{warning.findingf("Kueue is 0.18. Kaiwo is tested only with 0.17.8 and 0.19.2.")}
	}
	findings := []finding{ok.findingf("Kueue is 0.19 or later. Kaiwo is tested with 0.19.2.")}
	if config, found := t.kueueConfig(ctx); found && config.hasDefaultReadinessTimeout() {
		findings = append(findings, ok.findingf("By default it evicts work that is not ready within 30 minutes, again and again. "+
			"If a model takes longer to load, raise waitForPodsReady.timeout in Kueue's configuration."))
	}
	return findings
}

// kubeRayVersion warns of a KubeRay under which Kueue cannot start a RayService.
func (t Target) kubeRayVersion(ctx context.Context) []finding {
	fields, err := t.specFields(ctx, "rayservices.ray.io")
	_, since16 := fields["managedBy"]
	_, since17 := fields["suspend"]
	const advice = "With it a queued RayService, or a KaiwoService on Ray, never starts. For those, install KubeRay 1.6.2."
	switch {
	case err != nil:
		return fromAPIError(err)
	case since17:
		return []finding{warning.findingf("KubeRay is 1.7 or later. %s", advice)}
	case !since16:
		return []finding{warning.findingf("KubeRay is older than 1.6. %s", advice)}
	}
	return nil
}
