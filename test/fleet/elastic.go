package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// NodePoolLabel has the name of a node's pool, as Karpenter writes it.
const NodePoolLabel = "karpenter.sh/nodepool"

// ElasticPool declares the NodePool of that name, whose nodes have 8 GPUs of a model, or none if the model is empty.
func ElasticPool(name, model string, maxNodes int32) infra.ElasticPool {
	pool := infra.ElasticPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: infra.ElasticPoolSpec{
		NodeLabels: map[string]string{NodePoolLabel: name}, MaxNodes: maxNodes,
		Node: infra.ElasticNode{CPU: intstr.FromInt32(120), Memory: intstr.FromString("1500Gi")},
	}}
	if model != "" {
		pool.Spec.Node.GPU = &infra.ElasticGPU{Model: model, Count: 8}
	}
	return pool
}
