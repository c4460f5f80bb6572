package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// These are the names in config/manager.
const (
	settingsVolume = "settings"
	settingsKey    = "settings.yaml"
)

var operator = client.ObjectKey{Namespace: "kaiwo-system", Name: "kaiwo-operator"}

func (r *reader) readSettings(ctx context.Context) error {
	const fallback = "assuming the default settings (--config gives others)"
	r.Settings = settings.Default()
	text, err := r.mountedSettings(ctx)
	switch {
	case apierrors.IsForbidden(err):
		r.note("you may not read the operator's settings; " + fallback)
	case apierrors.IsNotFound(err):
		r.note("Kaiwo is not installed in %s: %v; %s", operator.Namespace, err, fallback)
	case err != nil:
		return fmt.Errorf("reading the operator's settings: %w", err)
	default:
		if s, err := settings.Parse([]byte(text)); err != nil {
			r.note("this kaiwo cannot read the operator's settings: %v; %s", err, fallback)
		} else {
			r.Settings = s
		}
	}
	return nil
}

// mountedSettings goes through the Deployment, because the ConfigMap's name ends in a hash and old ones linger.
func (r *reader) mountedSettings(ctx context.Context) (string, error) {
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
