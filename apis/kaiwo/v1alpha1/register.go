// Package v1alpha1 holds KaiwoJob and KaiwoService, and the GPU request that they share with annotated objects.
//
// +kubebuilder:object:generate=true
// +groupName=kaiwo.silogen.ai
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "kaiwo.silogen.ai", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &KaiwoJob{}, &KaiwoJobList{}, &KaiwoService{}, &KaiwoServiceList{}, &KaiwoQuery{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
