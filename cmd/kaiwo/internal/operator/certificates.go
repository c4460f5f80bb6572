package operator

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=kaiwo-mutating-webhook-configuration,verbs=get;update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=kaiwo-validating-webhook-configuration,verbs=get;update

func newWebhookServer(address, certDir string) (webhook.Server, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("--webhook-bind-address must be like :9443: %w", err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, fmt.Errorf("--webhook-bind-address must end in a port number: %w", err)
	}
	return webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: certDir}), nil
}

// addWebhookServer has the manager run the server, with the operator's own certificate or with one that others provide.
func addWebhookServer(mgr ctrl.Manager, server webhook.Server, options Options) error {
	if !options.ManageCerts {
		return mgr.Add(server)
	}
	return serveWithOwnCertificate(mgr, server, options.Namespace, options.CertDir)
}

// serveWithOwnCertificate keeps a certificate in its Secret and its CA in the
// webhook configurations, and starts the server once the kubelet has mounted it.
func serveWithOwnCertificate(mgr ctrl.Manager, server webhook.Server, namespace, certDir string) error {
	mounted := make(chan struct{})
	err := rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey:      types.NamespacedName{Namespace: namespace, Name: "kaiwo-webhook-server-cert"},
		CertDir:        certDir,
		CAName:         "kaiwo-ca",
		CAOrganization: "kaiwo",
		DNSName:        "kaiwo-webhook-service." + namespace + ".svc",
		IsReady:        mounted,
		Webhooks: []rotator.WebhookInfo{
			{Name: installation.MutatingWebhooks, Type: rotator.Mutating},
			{Name: installation.ValidatingWebhooks, Type: rotator.Validating},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up certificates: %w", err)
	}
	return mgr.Add(onEveryReplica(func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return nil
		case <-mounted:
			return server.Start(ctx)
		}
	}))
}
