package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = DescribeTable("A kind whose Go types Kaiwo lacks is expanded, and keeps its other fields",
	func(ctx context.Context, group, version, kind, spec, want string) {
		AddNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node())
		plural := strings.ToLower(kind) + "s"
		ApplyYAML(ctx, fmt.Sprintf(`# YAML
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
    x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, group, kind, version))
		Expect(Box.AwaitCRDs(ctx)).To(Succeed())

		pod := "{spec: {future: kept, containers: [{name: main, image: x}]}}"
		manifest := fmt.Sprintf("# YAML\n{apiVersion: %s/%s, kind: %s, "+
			"metadata: {name: train, annotations: {%s: 'totalVram: 230Gi'}}, spec: {%s}}",
			group, version, kind, keys.GPUResources, strings.ReplaceAll(spec, "POD", pod))
		// The second time, kubectl replaces lists whole.
		for range 2 {
			Eventually(ctx, TryApply).WithArguments(manifest).Should(Succeed())
			Expect(Kubectl(ctx, "get", plural, "train", "-o", `jsonpath={..limits.amd\.com/gpu} {..future}`)).To(Equal(want))
		}
	},
	Entry(nil, "jobset.x-k8s.io", "v1alpha2", "JobSet",
		"replicatedJobs: [{name: a, replicas: 2, template: {spec: {template: POD}}}]", "2 kept"),
	Entry(nil, "leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet",
		"leaderWorkerTemplate: {size: 2, leaderTemplate: POD, workerTemplate: POD}", "2 2 kept kept"),
	Entry(nil, "kubeflow.org", "v1", "PyTorchJob",
		"pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 2, template: POD}}", "2 2 kept kept"),
)
