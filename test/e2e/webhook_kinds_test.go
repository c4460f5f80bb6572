package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = It("A kind whose Go types Kaiwo lacks is expanded, and keeps its other fields", func(ctx context.Context) {
	kinds := []struct{ group, version, name, spec, want string }{
		{"jobset.x-k8s.io", "v1alpha2", "JobSet", "replicatedJobs: [{name: a, replicas: 2, template: {spec: {template: POD}}}]", "2 kept"},
		{
			"leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet",
			"leaderWorkerTemplate: {size: 2, leaderTemplate: POD, workerTemplate: POD}", "2 2 kept kept",
		},
		{
			"kubeflow.org", "v1", "PyTorchJob",
			"pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 2, template: POD}}", "2 2 kept kept",
		},
	}
	AddNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node())
	// These CRDs have no schema, so the API server keeps a field that no Go type has.
	var crds []string
	for _, kind := range kinds {
		crds = append(crds, fmt.Sprintf(`# YAML
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: %[4]s, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
			strings.ToLower(kind.name)+"s", kind.group, kind.name, kind.version))
	}
	ApplyYAML(ctx, strings.Join(crds, "\n---\n"), "--validate=false")
	Expect(Box.AwaitCRDs(ctx)).To(Succeed())

	const pod = "{spec: {future: kept, containers: [{name: main, image: x}]}}"
	for _, kind := range kinds {
		By(kind.name)
		manifest := fmt.Sprintf(`# YAML
{apiVersion: %s/%s, kind: %s, metadata: {name: train, annotations: {%s: 'totalVram: 230Gi'}}, spec: {%s}}`,
			kind.group, kind.version, kind.name, keys.GPUResources, strings.ReplaceAll(kind.spec, "POD", pod))
		// The second time, kubectl replaces lists whole.
		for range 2 {
			Eventually(func() (sandbox.Output, error) { return ApplyCommand(ctx, manifest, "--validate=false").Run() }).
				Should(HaveField("ExitCode", 0))
			Expect(Kubectl(ctx, "get", kind.name, "train", "-o", `jsonpath={..limits.amd\.com/gpu} {..future}`)).To(Equal(kind.want))
		}
	}
})

var _ = It("Kaiwo counts as many replicas as Kueue in a JobSet, a LeaderWorkerSet and Kubeflow's jobs", Slow, func(ctx context.Context) {
	UseOwnSandbox(ctx, sandbox.Options{JobFrameworks: true, WithoutControllers: true})
	AddNodes(ctx, fleet.MI300X("gpu").Node())
	const (
		jobSet  = "apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [{name: a, %s}]}"
		leaders = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, " +
			"spec: {rolloutStrategy: {type: RollingUpdate}, leaderWorkerTemplate: {%s}}"
		// This takes the kind, the start of its field of roles, and the roles beside Worker.
		training = "apiVersion: kubeflow.org/v1, kind: %s, spec: {%sReplicaSpecs: {Worker: {replicas: 3, template: POD}, %s}}"
		master   = "Master: {replicas: 1, template: POD}"
	)
	for name, object := range map[string]string{
		"replicated-jobs":  fmt.Sprintf(jobSet, "replicas: 2, template: {spec: {parallelism: 3, template: POD}}"),
		"few-completions":  fmt.Sprintf(jobSet, "template: {spec: {parallelism: 4, completions: 2, template: POD}}"),
		"own-leader":       fmt.Sprintf(leaders, "size: 4, leaderTemplate: POD, workerTemplate: POD"),
		"worker-as-leader": fmt.Sprintf(leaders, "size: 4, workerTemplate: POD"),
		"pytorch":          fmt.Sprintf(training, "PyTorchJob", "pytorch", master),
		"tensorflow":       fmt.Sprintf(training, "TFJob", "tf", "Chief: {template: POD}"),
		"xgboost":          fmt.Sprintf(training, "XGBoostJob", "xgb", master),
		"paddle":           fmt.Sprintf(training, "PaddleJob", "paddle", ""),
		"jax":              fmt.Sprintf(training, "JAXJob", "jax", ""),
	} {
		By(name)
		warning := ApplyYAML(ctx, fmt.Sprintf("# YAML\n{metadata: {name: %s, labels: {%s: kaiwo}, annotations: {%s: 'count: 8'}}, %s}",
			name, keys.KueueQueue, keys.GPUResources,
			strings.ReplaceAll(object, "POD", "{spec: {containers: [{name: pytorch, image: x}]}}")))
		var queued kueue.Workload
		Eventually(ctx, func() ([]kueue.Workload, error) {
			var list kueue.WorkloadList
			err := K8s.List(ctx, &list)
			return list.Items, err
		}).Should(ContainElement(HaveField("OwnerReferences", ContainElement(HaveField("Name", name))), &queued))

		// The one node fits one replica, so Kaiwo's warning tells how many it has counted in the largest pod set.
		largest := slices.MaxFunc(queued.Spec.PodSets, func(a, b kueue.PodSet) int { return cmp.Compare(a.Count, b.Count) })
		Expect(warning).To(ContainSubstring(": %d replicas of 8 GPUs", largest.Count))
		Expect(queued.Spec.PodSets).To(HaveEach(
			HaveField("Template.Spec.Containers", ConsistOf(HaveField("Resources.Limits", HaveKey(fleet.GPU))))))
	}
})
