package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;create
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete

// ensureCompanions makes the objects that the child needs beside it, or returns why it cannot have them. One of the same name that
// belongs to somebody else is an obstacle, so that their data is never mounted and their clients are never served.
func (p *pass) ensureCompanions(ctx context.Context, companions []child.Companion) (*explanation, error) {
	for _, companion := range companions {
		name, existing := companion.Object.GetName(), companion.Blank()
		err := p.Live.Get(ctx, client.ObjectKeyFromObject(companion.Object), existing)
		switch {
		case companion.Borrowed && (apierrors.IsNotFound(err) || err == nil && existing.GetDeletionTimestamp() != nil):
			return &explanation{reasonClaimNotFound, fmt.Sprintf(
				"The %s %s does not exist, or is being deleted. Make it, or name another.", companion.Kind, name)}, nil
		case apierrors.IsNotFound(err):
			made := copyOf(companion.Object)
			made.SetOwnerReferences([]metav1.OwnerReference{p.OwnerReference()})
			err = p.Client.Create(ctx, made)
		case err != nil || companion.Borrowed:
		case !metav1.IsControlledBy(existing, p):
			return new(p.nameTaken(companion.Kind, name)), nil
		case companion.Update != nil:
			before := copyOf(existing)
			if companion.Update(existing); !equality.Semantic.DeepEqual(before, existing) {
				err = p.Client.Patch(ctx, existing, client.MergeFrom(before))
			}
		}
		if isRejection(err) {
			return &explanation{reasonChildRejected, fmt.Sprintf("The %s %s could not be written: %v", companion.Kind, name, err)}, nil
		} else if err != nil {
			return nil, fmt.Errorf("writing the %s %s: %w", companion.Kind, name, err)
		}
	}
	return nil, nil
}

// keepService makes the Service of a parent with a child again if it has been deleted, and deletes one that the spec no longer asks for
// once that edit has reached the child. Claims are neither: a new one would be empty, and an old one may hold data.
func (p *pass) keepService(ctx context.Context, current child.Child) error {
	applied := current.Object().GetAnnotations()[keys.SpecHash] == p.SpecHash()
	var existing corev1.Service
	err := p.Client.Get(ctx, p.key.NamespacedName, &existing)
	switch wanted := render.ServiceOf(p.Parent); {
	case apierrors.IsNotFound(err) && wanted != nil:
		obstacle, err := p.ensureCompanions(ctx, []child.Companion{*wanted})
		if obstacle != nil {
			p.Recorder.Eventf(p.Object, nil, corev1.EventTypeWarning, obstacle.reason, "Reconcile",
				"%s", printable(obstacle.message, maxEventLength))
		}
		return err
	case err == nil && wanted == nil && applied && metav1.IsControlledBy(&existing, p):
		err = p.Client.Delete(ctx, &existing, client.Preconditions{UID: &existing.UID})
	}
	return client.IgnoreNotFound(err)
}
