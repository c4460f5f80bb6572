package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ElasticPool declares a pool of alike nodes that an autoscaler grows and shrinks. Kaiwo then knows its shape while it has no nodes, and
// gives it the flavor elastic-<name> with quota for maxNodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=gpupool
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 55",message="metadata.name must be at most 55 characters, since it becomes part of a label"
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.node.gpu.model`
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.spec.node.gpu.count`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.maxNodes`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Match",type=string,JSONPath=`.status.conditions[?(@.type=="NodesMatch")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ElasticPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the nodes that the autoscaler makes.
	Spec ElasticPoolSpec `json:"spec"`
	// status counts the pool's nodes, and says whether they are as declared.
	// +optional
	Status ElasticPoolStatus `json:"status,omitzero"`
}

// ElasticPoolSpec describes the nodes that an autoscaler makes.
type ElasticPoolSpec struct {
	// nodeLabels are labels that the pool's nodes have from birth, and that no other node has all of, such as karpenter.sh/nodepool: h100.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=8
	NodeLabels map[string]string `json:"nodeLabels"`

	// maxNodes is for how many nodes the pool has quota. Give the autoscaler the same limit.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	MaxNodes int32 `json:"maxNodes"`

	// startTimeout is how long work waits for a node before it tries its other choices. The pool is then passed over for a while.
	// +optional
	// +kubebuilder:default="20m"
	StartTimeout Duration `json:"startTimeout,omitempty"`

	// node is what pods can use on one node, beside its DaemonSets.
	Node ElasticNode `json:"node"`
}

// ElasticNode is what pods can use on one node of an ElasticPool.
type ElasticNode struct {
	// cpu is a number of CPUs, such as 94 or "94500m".
	CPU intstr.IntOrString `json:"cpu"`

	// memory is a size with a unit, such as 1000Gi.
	Memory intstr.IntOrString `json:"memory"`

	// gpu describes the node's GPUs. Leave it out for a pool of CPU nodes.
	// +optional
	GPU *ElasticGPU `json:"gpu,omitempty"`

	// resources are any others that pods may ask for, such as vpc.amazonaws.com/efa or hugepages-2Mi.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Resources map[corev1.ResourceName]intstr.IntOrString `json:"resources,omitempty"`

	// taints are those that the nodes keep. Leave out those that go once a node has started.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=7
	Taints []ElasticTaint `json:"taints,omitempty"`
}

// ElasticGPU describes the whole GPUs of one node.
type ElasticGPU struct {
	// vendor is amd, nvidia or intel. It defaults to the maker of the model.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Vendor string `json:"vendor,omitempty"`

	// model is that of the GPUs, such as h100.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Model string `json:"model"`

	// count is how many devices a node has.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Count int32 `json:"count"`

	// vram is the memory of one device, with a unit. It defaults to that of the model, if it comes in one size.
	// +optional
	VRAM *intstr.IntOrString `json:"vram,omitempty"`
}

// ElasticTaint is a taint that the nodes of an ElasticPool have.
type ElasticTaint struct {
	// key is the taint's key.
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`

	// value is the taint's value.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`

	// effect is NoSchedule, PreferNoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// ConditionNodesMatch is false if a node of an ElasticPool is not as the pool declares.
const ConditionNodesMatch = "NodesMatch"

// ElasticPoolStatus counts a pool's nodes, and says whether they are as declared.
type ElasticPoolStatus struct {
	// flavor names the pool's ResourceFlavor. It is empty if the pool has none.
	// +optional
	Flavor string `json:"flavor,omitempty"`

	// nodes counts the nodes that the pool has now.
	// +optional
	Nodes int32 `json:"nodes"`

	// readyNodes counts those that take work.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`

	// passedOverUntil is set after the pool has failed to deliver a node in time. Until then it gets no work that needs a new one.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^[0-9-]{10}T[0-9:]{8}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
	PassedOverUntil *metav1.Time `json:"passedOverUntil,omitempty"`

	// conditions has Ready, which says whether the pool takes work, and NodesMatch.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// ElasticPoolList is a list of ElasticPools.
//
// +kubebuilder:object:root=true
type ElasticPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ElasticPool `json:"items"`
}
