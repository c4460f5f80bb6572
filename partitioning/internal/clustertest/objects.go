package clustertest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// Named is a profile that the manager's ConfigMap has, such as cpx_nps4_all.
func Named(name infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{ProfileName: name}
}

// AMDLayout is a profile that Kaiwo adds to DCM's ConfigMap.
func AMDLayout(compute, memory string) infra.ProfileSpec {
	return infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: compute, Memory: memory}}
}

// NVIDIALayout is a profile with a MIG config and a sharing config, either of which may be empty.
func NVIDIALayout(migConfig, pluginConfig infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{NVIDIA: &infra.NVIDIALayout{MIGConfig: migConfig, DevicePluginConfig: pluginConfig}}
}

// Expecting returns the profile with an expected number of one resource.
func Expecting(spec infra.ProfileSpec, name corev1.ResourceName, count int64) infra.ProfileSpec {
	spec.ExpectedResources = corev1.ResourceList{name: *resource.NewQuantity(count, resource.DecimalSI)}
	return spec
}

// NewProfile builds a PartitioningProfile.
func NewProfile(name string, spec infra.ProfileSpec) *infra.PartitioningProfile {
	return &infra.PartitioningProfile{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// NewPlan builds a plan that gives a profile to some nodes, or to all if none is given.
func NewPlan(name string, spec infra.ProfileSpec, nodes ...*corev1.Node) *infra.PartitioningPlan {
	rule := infra.Rule{Profile: &spec}
	if len(nodes) > 0 {
		byName := metav1.LabelSelectorRequirement{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn}
		for _, node := range nodes {
			byName.Values = append(byName.Values, node.Name)
		}
		rule.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{byName}
	}
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: infra.PlanSpec{Rules: []infra.Rule{rule}}}
}

// Start creates a plan, and lets the cluster settle.
func (c *Cluster) Start(plan *infra.PartitioningPlan) *infra.PartitioningPlan {
	c.t.Helper()
	c.Create(plan)
	c.Settle()
	return plan
}

// Apply starts a plan that is named after one node, and gives that node a profile.
func (c *Cluster) Apply(spec infra.ProfileSpec, node *corev1.Node) *infra.PartitioningPlan {
	c.t.Helper()
	return c.Start(NewPlan(node.Name, spec, node))
}

// Reapply gives a plan's first rule another profile, and lets the cluster settle.
func (c *Cluster) Reapply(plan *infra.PartitioningPlan, spec infra.ProfileSpec) {
	c.Edit(plan, func() { plan.Spec.Rules[0].Profile = &spec })
	c.Settle()
}

// Retry deletes the NodePartitionings of nodes, as an admin does to try them again, and lets the cluster settle.
func (c *Cluster) Retry(nodes ...*corev1.Node) {
	c.t.Helper()
	for _, node := range nodes {
		c.Delete(c.NodePartitioning(node))
	}
	c.Settle()
}

// NewPod builds a pod on a node. It has a controller of the given kind, and requests one of a resource. Either may be empty.
func NewPod(name string, node *corev1.Node, ownerKind string, device corev1.ResourceName) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "main"}}},
	}
	if ownerKind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: ownerKind, Name: name, Controller: new(true)}}
	}
	if device != "" {
		one := corev1.ResourceList{device: resource.MustParse("1")}
		pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: one, Limits: one}
	}
	return pod
}
