// Package v1alpha1 holds the kinds with which admins re-partition GPUs, and declare autoscaled pools.
//
// +kubebuilder:object:generate=true
// +groupName=infrastructure.silogen.ai
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "infrastructure.silogen.ai", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&PartitioningProfile{}, &PartitioningProfileList{},
		&PartitioningPlan{}, &PartitioningPlanList{},
		&PartitioningPolicy{}, &PartitioningPolicyList{},
		&NodePartitioning{}, &NodePartitioningList{},
		&ElasticPool{}, &ElasticPoolList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
