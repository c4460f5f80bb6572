package autoscalers

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var inspector = inspect.New(settings.Default())

func find(t *testing.T, nodes []corev1.Node, manifests ...string) Found {
	t.Helper()
	api := fake.NewClientBuilder().
		WithIndex(&corev1.ConfigMap{}, "metadata.name", func(object client.Object) []string { return []string{object.GetName()} })
	for _, manifest := range manifests {
		object := &unstructured.Unstructured{}
		NewWithT(t).Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed())
		api.WithObjects(object)
	}
	found, err := Find(t.Context(), api.Build(), nodes, inspector)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return found
}

func nodePoolWith(name, spec, templateSpec string) string {
	return "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: " + name + "}, " +
		"spec: {template: {spec: {" + templateSpec + "}}, " + spec + "}}"
}

func TestOnlyNodePoolsThatGrowWithGPUsAreFound(t *testing.T) {
	found := find(t, nil,
		nodePoolWith("by-limit", "limits: {nvidia.com/gpu: 16}", ""),
		nodePoolWith("by-taint", "", "taints: [{key: amd.com/gpu, effect: NoSchedule}]"),
		nodePoolWith("by-rule", "", "requirements: [{key: karpenter.k8s.aws/instance-gpu-count, operator: Gt, values: ['0']}]"),
		nodePoolWith("by-type", "", "requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [p5.48xlarge]}]"),
		nodePoolWith("cpus", "limits: {cpu: 1000, nvidia.com/gpu: 0}",
			"requirements: [{key: karpenter.k8s.aws/instance-gpu-count, operator: DoesNotExist}]"),
		nodePoolWith("static", "replicas: 2, limits: {nvidia.com/gpu: 16}", ""))
	NewWithT(t).Expect(found.Groups).To(HaveExactElements(
		And(HaveField("Name", "by-limit"), HaveField("Unbounded()", false)),
		And(HaveField("Name", "by-rule"), HaveField("Unbounded()", true)),
		HaveField("Name", "by-taint"), HaveField("Name", "by-type")))
}

func TestDraftOfAnEmptyNodePoolHasWhatItsRequirementsSay(t *testing.T) {
	const label = "{key: karpenter.k8s.aws/instance-gpu-"
	found := find(t, nil, nodePoolWith("h100", "limits: {nvidia.com/gpu: 32}", "taints: [{key: team, value: a, effect: NoSchedule}], "+
		"requirements: ["+label+"name, operator: In, values: [h100]}, "+label+"count, operator: In, values: ['8']}, "+
		label+"memory, operator: In, values: ['81920']}]"))
	NewWithT(t).Expect(found.Groups[0].Draft(inspector, nil)).To(MatchYAML(`
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: ElasticPool
metadata: {name: h100}
spec:
  nodeLabels: {karpenter.sh/nodepool: h100}
  maxNodes: 4
  node:
    cpu: <fill in>
    memory: <fill in>
    gpu: {vendor: nvidia, model: h100, count: 8, vram: 80Gi}
    taints: [{key: team, value: a, effect: NoSchedule}]
`))
}

func TestDraftOfAMachineDeploymentHasItsHints(t *testing.T) {
	const hint = hintPrefix
	found := find(t, nil,
		"{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineDeployment, metadata: {name: gpus, namespace: a, annotations: {"+
			maxSizeAnnotation+": '3', "+hint+"cpu: '100', "+hint+"memory: 1000Gi, "+hint+"gpu-type: amd.com/gpu, "+hint+"gpu-count: '8', "+
			hint+"labels: 'pool=gpus', "+hint+"taints: 'amd.com/gpu=yes:NoSchedule'}}}")
	NewWithT(t).Expect(found.Groups[0].Draft(inspector, nil)).To(MatchYAML(`
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: ElasticPool
metadata: {name: gpus}
spec:
  nodeLabels: {pool: gpus}
  maxNodes: 3
  node:
    cpu: 90
    memory: 900Gi
    gpu: {vendor: amd, model: <fill in>, count: 8, vram: <fill in>}
    taints: [{key: amd.com/gpu, value: "yes", effect: NoSchedule}]
`))
}

func TestCloudGroupIsDraftedFromANodeLessItsDaemonSets(t *testing.T) {
	g := NewWithT(t)
	node := fleet.MI300X("a").Label("cloud.google.com/gke-nodepool", "gpus").Node()
	node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("100")
	g.Expect(find(t, []corev1.Node{*node})).To(Equal(Found{}))

	found := find(t, []corev1.Node{*node},
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+statusConfigMap+", namespace: kube-system}}")
	g.Expect(found).To(And(HaveField("Incomplete", true), HaveField("Groups", HaveLen(1))))
	podOf := func(kind string) corev1.Pod {
		requests := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")}}
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: kind, Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Resources: requests}}},
		}
	}
	group := found.Groups[0]
	g.Expect(group.Draft(inspector, []corev1.Pod{podOf("DaemonSet"), podOf("Job")})).
		To(And(ContainSubstring("cpu: 98\n"), ContainSubstring("{vendor: amd, model: mi300x, count: 8, vram: 192Gi}")))

	pool := func(name string) infra.ElasticPool {
		return infra.ElasticPool{Spec: infra.ElasticPoolSpec{NodeLabels: map[string]string{"cloud.google.com/gke-nodepool": name}}}
	}
	g.Expect(group.PoolsIn([]infra.ElasticPool{pool("other"), pool("gpus")})).To(ConsistOf(pool("gpus")))
}
