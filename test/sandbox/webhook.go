package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// webhookServer is a local process that stands in for the pod behind a webhook Service.
// Kueue and Kaiwo name their objects alike, after the project.
type webhookServer struct {
	project string
	port    port
	certDir string
	// ownNamespace replaces the one that is named after the project.
	ownNamespace string
}

func (w webhookServer) namespace() string { return cmp.Or(w.ownNamespace, w.project+"-system") }

func (w webhookServer) service() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace(), Name: w.project + "-webhook-service"}
}

func (w webhookServer) secret() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace(), Name: w.project + "-webhook-server-cert"}
}

// route makes the API server dial the process. It still checks the certificate against the Service's name.
func (w webhookServer) route(ctx context.Context, c client.Client) error {
	service := &corev1.Service{ObjectMeta: w.service()}
	mutating := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.project + "-mutating-webhook-configuration"},
	}
	validating := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.project + "-validating-webhook-configuration"},
	}
	return errors.Join(
		update(ctx, c, service, func() {
			service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}
		}),
		update(ctx, c, mutating, func() {
			for _, webhook := range mutating.Webhooks {
				webhook.ClientConfig.Service.Port = new(int32(w.port))
			}
		}),
		update(ctx, c, validating, func() {
			for _, webhook := range validating.Webhooks {
				webhook.ClientConfig.Service.Port = new(int32(w.port))
			}
		}),
	)
}

// mountCertificate copies the certificate from its Secret to the process, as a kubelet would.
func (w webhookServer) mountCertificate(ctx context.Context, c client.Client) error {
	if _, err := os.Stat(w.certDir); err == nil {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: w.secret()}
	if err := c.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return err
	}
	if len(secret.Data) == 0 {
		return fmt.Errorf("the Secret %s is still empty", secret.Name)
	}
	// The files appear together, so the process never reads a certificate without its key.
	staging, err := os.MkdirTemp(filepath.Dir(w.certDir), "certs")
	if err != nil {
		return err
	}
	for name, content := range secret.Data {
		if err := os.WriteFile(filepath.Join(staging, name), content, 0o600); err != nil {
			return err
		}
	}
	return os.Rename(staging, w.certDir)
}

// update applies a change to the latest version of an object. It tries again if a controller writes to the object meanwhile.
func update(ctx context.Context, c client.Client, object client.Object, change func()) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change()
		return c.Update(ctx, object)
	})
}
