package autoscaling

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

const elasticQueue = "kaiwo-elastic"

// shapes has spec.node of an ElasticPool for each of the cloud's types.
var shapes = map[cloud.InstanceType]string{
	cloud.H100:    "cpu: 120, memory: 1500Gi, gpu: {model: h100, count: 8, vram: 80Gi}",
	cloud.A100:    "cpu: 120, memory: 1500Gi, gpu: {model: a100, count: 8, vram: 40Gi}",
	cloud.L40S:    "cpu: 120, memory: 1500Gi, gpu: {model: l40s, count: 4}",
	cloud.SoldOut: "cpu: 120, memory: 1500Gi, gpu: {model: h100, count: 8, vram: 80Gi}",
	cloud.CPU:     "cpu: 60, memory: 250Gi",
}

// declare makes the ElasticPool of a NodePool, with more fields of its spec, and waits until it is Ready.
func declare(ctx context.Context, name string, of cloud.InstanceType, more string) *infra.ElasticPool {
	GinkgoHelper()
	ApplyYAML(ctx, InfraManifest("ElasticPool", name,
		fmt.Sprintf("nodeLabels: {%s: %s}, node: {%s}, %s", cloud.NodePoolLabel, name, shapes[of], more)))
	pool := &infra.ElasticPool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	Eventually(ctx, Latest(ctx, pool)).Should(HaveCondition(infra.ConditionReady, metav1.ConditionTrue, "Active"))
	Eventually(ctx, Latest(ctx, queueNamed(elasticQueue))).Should(HaveCondition(kueue.ClusterQueueActive, metav1.ConditionTrue, "Ready"))
	AwaitOperatorIdle(ctx, "flavors")
	return pool
}

// addPool makes a NodePool and declares it.
func addPool(ctx context.Context, pool cloud.Pool, more string) *infra.ElasticPool {
	GinkgoHelper()
	AddNodePool(ctx, pool)
	return declare(ctx, pool.Name, pool.Type, more)
}

func queueNamed(name string) *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// quotaIn returns a function for Eventually that gives a queue's quota of NVIDIA GPUs in a flavor.
func quotaIn(ctx context.Context, queue, flavor string) func() (int64, error) {
	return func() (int64, error) {
		found, err := Latest(ctx, queueNamed(queue))()
		quota := NominalQuota(found, flavor, "nvidia.com/gpu")
		return quota.Value(), err
	}
}

// submitAnnotated applies an annotated Job of so many pods.
func submitAnnotated(ctx context.Context, name, queue, request string, pods int) *batchv1.Job {
	GinkgoHelper()
	ApplyYAML(ctx, fmt.Sprintf(
		"# YAML\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s: %s}, annotations: {%s: '{%s}'}}, "+
			"spec: {parallelism: %[6]d, completions: %[6]d, backoffLimit: 0, "+
			"template: {metadata: {labels: {app: %[1]s}}, spec: {restartPolicy: Never, containers: [{name: a, image: x}]}}}}",
		name, keys.KueueQueue, queue, keys.GPUResources, request, pods))
	return &batchv1.Job{ObjectMeta: Named(name)}
}

// poolsInUse returns a function for Eventually that gives, for each running pod with some labels, the NodePool of its node or else its
// name.
func poolsInUse(ctx context.Context, labels client.MatchingLabels) func() []string {
	return func() (pools []string) {
		for _, pod := range LivePods(ctx, labels) {
			var node corev1.Node
			if pod.Status.Phase == corev1.PodRunning && K8s.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node) == nil {
				if pool, isKarpenters := node.Labels[cloud.NodePoolLabel]; isKarpenters {
					node.Name = pool
				}
				pools = append(pools, node.Name)
			}
		}
		return pools
	}
}

// kaiwoSays runs a command of the CLI, and returns its output with single spaces and no line breaks.
func kaiwoSays(ctx context.Context, stdin string, args ...string) string {
	output, _ := Box.Kaiwo(ctx, args...).Stdin(stdin).Run()
	return strings.Join(strings.Fields(output.Stdout+output.Stderr), " ")
}

// printedPools returns the manifests that the doctor prints for the autoscalers' pools.
func printedPools(ctx context.Context) (manifests string) {
	GinkgoHelper()
	output, _ := Box.Kaiwo(ctx, "doctor", "-o", "json").Run()
	var findings []struct{ Check, Settings string }
	Expect(json.Unmarshal([]byte(output.Stdout), &findings)).To(Succeed())
	for _, finding := range findings {
		if finding.Check == "autoscaler" {
			manifests += finding.Settings
		}
	}
	return manifests
}
