package main

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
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

func (o *operatorOptions) serve(mgr ctrl.Manager, server webhook.Server) error {
	if !o.manageCerts {
		return mgr.Add(server)
	}
	return serveWithOwnCertificate(mgr, server, o.namespace(), o.certDir)
}

// serveWithOwnCertificate keeps a certificate in its Secret and its CA in the
// webhook configurations, and starts the server once the kubelet has mounted it.
func serveWithOwnCertificate(mgr ctrl.Manager, server webhook.Server, namespace, certDir string) error {
	mounted := make(chan struct{})
	err := rotator.AddRotator(sparingManager{mgr}, &rotator.CertRotator{
		SecretKey:      types.NamespacedName{Namespace: namespace, Name: "kaiwo-webhook-server-cert"},
		CertDir:        certDir,
		CAName:         "kaiwo-ca",
		CAOrganization: "kaiwo",
		DNSName:        "kaiwo-webhook-service." + namespace + ".svc",
		IsReady:        mounted,
		Webhooks: []rotator.WebhookInfo{
			{Name: "kaiwo-mutating-webhook-configuration", Type: rotator.Mutating},
			{Name: "kaiwo-validating-webhook-configuration", Type: rotator.Validating},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up certificates: %w", err)
	}
	return mgr.Add(delayedServer{server, mounted})
}

// sparingManager is for the rotator, which would update the webhook configurations at every start, changed or not.
type sparingManager struct{ ctrl.Manager }

func (m sparingManager) GetClient() client.Client {
	return sparingClient{m.Manager.GetClient()}
}

type sparingClient struct{ client.Client }

func (c sparingClient) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if wanted, isConfiguration := object.(*unstructured.Unstructured); isConfiguration {
		stored := &unstructured.Unstructured{}
		stored.SetGroupVersionKind(wanted.GroupVersionKind())
		if c.Get(ctx, client.ObjectKeyFromObject(wanted), stored) == nil && equality.Semantic.DeepEqual(stored.Object["webhooks"], wanted.Object["webhooks"]) {
			return nil
		}
	}
	return c.Client.Update(ctx, object, options...)
}

type delayedServer struct {
	server webhook.Server
	after  <-chan struct{}
}

func (delayedServer) NeedLeaderElection() bool {
	return false
}

func (d delayedServer) Start(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-d.after:
		return d.server.Start(ctx)
	}
}
