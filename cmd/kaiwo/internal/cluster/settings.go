package cluster

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// These are the names in config/manager.
const (
	settingsVolume = "settings"
	settingsKey    = "settings.yaml"
)

// findOperator returns the key of the operator's Deployment. It takes the namespace from the webhook configuration, and assumes the
// default one if that cannot be read.
func (r *reader) findOperator(ctx context.Context) client.ObjectKey {
	operator := client.ObjectKey{Namespace: installation.DefaultNamespace, Name: installation.OperatorName}
	var registered admissionv1.ValidatingWebhookConfiguration
	err := r.api.Get(ctx, client.ObjectKey{Name: installation.ValidatingWebhooks}, &registered)
	if err == nil && len(registered.Webhooks) > 0 && registered.Webhooks[0].ClientConfig.Service != nil {
		operator.Namespace = registered.Webhooks[0].ClientConfig.Service.Namespace
	}
	return operator
}

// readSettings reads the settings that the operator runs with. If it cannot, it takes the defaults and adds a note.
func (r *reader) readSettings(ctx context.Context) error {
	const fallback = "assuming the default settings (--config gives others)"
	r.Settings = settings.Default()
	operator := r.findOperator(ctx)
	text, err := r.mountedSettings(ctx, operator)
	switch {
	case apierrors.IsForbidden(err):
		r.Partial = true
		r.note("you may not read the operator's settings; " + fallback)
	case apierrors.IsNotFound(err):
		r.note("Kaiwo is not installed in %s: %v; %s", operator.Namespace, err, fallback)
	case err != nil:
		return fmt.Errorf("reading the operator's settings: %w", err)
	default:
		if s, err := settings.Parse([]byte(text), inspect.Vendors()); err != nil {
			r.note("this kaiwo cannot read the operator's settings: %v; %s", err, fallback)
		} else {
			r.Settings = s
		}
	}
	return nil
}

// mountedSettings returns the settings file in the ConfigMap that the operator's Deployment mounts. The ConfigMap cannot be found by
// name, because that may end in a hash and old ones linger.
func (r *reader) mountedSettings(ctx context.Context, operator client.ObjectKey) (string, error) {
	var deployment appsv1.Deployment
	if err := r.api.Get(ctx, operator, &deployment); err != nil {
		return "", err
	}
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if volume.Name == settingsVolume && volume.ConfigMap != nil {
			var mounted corev1.ConfigMap
			err := r.api.Get(ctx, client.ObjectKey{Namespace: operator.Namespace, Name: volume.ConfigMap.Name}, &mounted)
			return mounted.Data[settingsKey], err
		}
	}
	return "", nil
}
