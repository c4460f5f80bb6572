package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create

// ensurePVCs makes the parent's PersistentVolumeClaims, or returns why it cannot have them. One of the same name that belongs to
// somebody else is an obstacle, so that their data is never mounted.
func (p *pass) ensurePVCs(ctx context.Context, pvcs []corev1.PersistentVolumeClaim) (*explanation, error) {
	for _, pvc := range pvcs {
		var existing corev1.PersistentVolumeClaim
		err := p.Live.Get(ctx, client.ObjectKeyFromObject(&pvc), &existing)
		if apierrors.IsNotFound(err) {
			pvc.OwnerReferences = []metav1.OwnerReference{p.OwnerReference()}
			err = p.Client.Create(ctx, &pvc)
		} else if err == nil && !metav1.IsControlledBy(&existing, p) {
			return new(p.nameTaken("PersistentVolumeClaim", pvc.Name)), nil
		}
		if isRejection(err) {
			return &explanation{reasonChildRejected, fmt.Sprintf("The claim %s could not be created: %v", pvc.Name, err)}, nil
		} else if err != nil {
			return nil, fmt.Errorf("making the claim %s: %w", pvc.Name, err)
		}
	}
	return nil, nil
}
