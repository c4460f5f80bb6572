package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apiServerClusterIP is the first address of the Service range, at which pods reach the API server.
const apiServerClusterIP = "10.96.0.1"

func (s *Sandbox) startEtcd(context.Context) error {
	var peerPort port
	if err := s.ports.reserve(&s.etcdPort, &peerPort); err != nil {
		return err
	}
	clientURL, peerURL := "http://"+s.etcdPort.address(), "http://"+peerPort.address()
	_, err := s.processes.start(filepath.Join(s.programs.etcd, "etcd"),
		"--data-dir="+s.statePath("etcd"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		"--log-level=warn",
	)
	return err
}

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	var securePort port
	if err := s.ports.reserve(&securePort); err != nil {
		return err
	}
	if err := s.createCredentials("https://" + securePort.address()); err != nil {
		return fmt.Errorf("creating credentials: %w", err)
	}
	if err := s.writeState("audit.yaml", auditPolicy); err != nil {
		return err
	}
	var disabledPlugins string
	if s.options.WithoutControllers {
		disabledPlugins = "TaintNodesByCondition,ServiceAccount"
	}
	// The API server is the busiest process by far, and at Go's default a third of its work is garbage collection.
	server, err := s.processes.startWith([]string{"GOGC=200"}, filepath.Join(s.programs.kubernetes, "kube-apiserver"), append([]string{
		"--etcd-servers=http://" + s.etcdPort.address(),
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + securePort.String(),
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + s.statePath("apiserver.crt"),
		"--tls-private-key-file=" + s.statePath("apiserver.key"),
		"--token-auth-file=" + s.statePath("tokens.csv"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + s.statePath("service-accounts.key"),
		"--service-account-signing-key-file=" + s.statePath("service-accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		s.options.featureGates(),
		fmt.Sprintf("--runtime-config=resource.k8s.io/v1=%t", !s.options.WithoutDRA),
		"--disable-admission-plugins=" + disabledPlugins,
		"--audit-policy-file=" + s.statePath("audit.yaml"),
		"--audit-log-path=" + s.path("logs", auditLog),
	}, s.apiServerFlags...)...)
	if err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(s.Config)
	if err != nil {
		return err
	}
	if s.client, err = client.New(s.Config, client.Options{HTTPClient: httpClient}); err != nil {
		return err
	}
	s.apiServer = restartable{server, func(ctx context.Context) error { return probe(ctx, httpClient, s.Config.Host+"/readyz") }}
	return server.await(ctx, s.apiServer.ready)
}

func (o Options) featureGates() string {
	return fmt.Sprintf("--feature-gates=DynamicResourceAllocation=%t,DRAConsumableCapacity=%t", !o.WithoutDRA, o.SharedDRADevices)
}

func (s *Sandbox) createCredentials(host string) error {
	servingCert, servingKey, err := cert.GenerateSelfSignedCertKey(loopback, []net.IP{net.ParseIP(apiServerClusterIP)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	s.Config = &rest.Config{
		Host:            host,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: servingCert},
		QPS:             -1, // No limit.
	}
	return errors.Join(
		s.writeState("apiserver.crt", servingCert),
		s.writeState("apiserver.key", servingKey),
		s.writeState("service-accounts.key", signingKey),
		s.writeState("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		s.writeKubeconfig(s.Kubeconfig, token),
	)
}

func (s *Sandbox) writeKubeconfig(path, token string) error {
	const name = "kaiwo-sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

func (s *Sandbox) startControllers(ctx context.Context) error {
	shared := []string{
		"--kubeconfig=" + s.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
		s.options.featureGates(),
	}
	if _, err := s.processes.start(filepath.Join(s.programs.kubernetes, "kube-scheduler"), shared...); err != nil {
		return err
	}
	manager, err := s.processes.start(filepath.Join(s.programs.kubernetes, "kube-controller-manager"), append(shared,
		"--root-ca-file="+s.statePath("apiserver.crt"),
		"--service-account-private-key-file="+s.statePath("service-accounts.key"),
		"--flex-volume-plugin-dir="+s.statePath("volume-plugins"),
		// Nodes send no heartbeats, so a large fleet costs nothing and a Node is as Ready as its status says.
		"--node-monitor-grace-period=8760h",
	)...)
	if err != nil {
		return err
	}
	// No pod is admitted before its ServiceAccount exists.
	return manager.await(ctx, func(ctx context.Context) error {
		return s.client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
	})
}
