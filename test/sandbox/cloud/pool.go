package cloud

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// Pool describes a NodePool of one instance type. Only Name and Type are required.
type Pool struct {
	Name string
	Type InstanceType
	// CapacityType is OnDemand unless set.
	CapacityType CapacityType
	// Labels and Taints go on the nodes, and Karpenter knows of them before there is one.
	Labels map[string]string
	Taints []corev1.Taint
	// Limits bound the pool, such as {"nvidia.com/gpu": "16"}. Karpenter can overshoot a limit on nodes within one batch of pods.
	Limits map[corev1.ResourceName]string
	// RegistrationDelay is the time, in whole seconds, from a machine's launch until its Node exists.
	RegistrationDelay time.Duration
	// PublishDelay is the time from then until the Node has its GPUs and the vendor's labels. It is a second unless set.
	PublishDelay time.Duration
}

// NodeClass returns the provider's object that the NodePool refers to.
func (p Pool) NodeClass() *unstructured.Unstructured {
	return p.object(NodeClassKind, map[string]any{"nodeRegistrationDelay": fmt.Sprintf("%.0fs", p.RegistrationDelay.Seconds())})
}

// NodePool returns a pool that gives up its empty nodes, all at once and as soon as Karpenter will, and no others.
func (p Pool) NodePool() *unstructured.Unstructured {
	return p.object(NodePoolKind, map[string]any{
		"limits": p.Limits,
		"disruption": map[string]any{
			"consolidationPolicy": "WhenEmpty",
			"consolidateAfter":    "0s",
			"budgets":             []map[string]string{{"nodes": "100%"}},
		},
		"template": map[string]any{
			"metadata": map[string]any{
				"labels":      p.Labels,
				"annotations": map[string]string{agents.PublishDelayAnnotation: cmp.Or(p.PublishDelay, time.Second).String()},
			},
			"spec": map[string]any{
				"nodeClassRef": map[string]string{"group": NodeClassKind.Group, "kind": NodeClassKind.Kind, "name": p.Name},
				"taints":       p.Taints,
				"requirements": []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{string(p.Type)}},
					{Key: CapacityTypeLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{string(cmp.Or(p.CapacityType, OnDemand))}},
				},
			},
		},
	})
}

func (p Pool) object(kind schema.GroupVersionKind, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind)
	object.SetName(p.Name)
	return object
}
