package autoscalers

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const nodePoolLabel = "karpenter.sh/nodepool"

var nodePoolKind = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePool"}

// nodePool has the fields of Karpenter's NodePool that say what its nodes are like.
type nodePool struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		// Replicas is set if the pool does not grow with demand.
		Replicas *int64              `json:"replicas"`
		Limits   corev1.ResourceList `json:"limits"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
				Taints       []corev1.Taint                   `json:"taints"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

func nodePools(ctx context.Context, api client.Reader) ([]Group, error) {
	pools, err := listAs[nodePool](ctx, api, nodePoolKind)
	var groups []Group
	for _, pool := range pools {
		if pool.Spec.Replicas == nil {
			groups = append(groups, pool.group())
		}
	}
	return groups, err
}

func (p nodePool) group() Group {
	name, template := p.Metadata.Name, p.Spec.Template
	g := Group{
		Kind: nodePoolKind.Kind, Name: name, selector: map[string]string{nodePoolLabel: name},
		labels: map[string]string{nodePoolLabel: name},
		taints: template.Spec.Taints, limits: p.Spec.Limits, maxNodes: p.Spec.Limits.Name("nodes", resource.DecimalSI).Value(),
	}
	maps.Copy(g.labels, template.Metadata.Labels)
	for _, r := range template.Spec.Requirements {
		if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			g.labels[r.Key] = r.Values[0]
		}
		excludes := r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist ||
			r.Operator == corev1.NodeSelectorOpLt || g.labels[r.Key] == "0"
		g.namesGPUs = g.namesGPUs || strings.Contains(r.Key, "-gpu-") && !excludes
	}
	return g
}
