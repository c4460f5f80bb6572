package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restartable is a process that a test can kill and start again, with the check that it is ready.
type restartable struct {
	*process

	ready func(context.Context) error
}

func (s *Sandbox) restart(ctx context.Context, r *restartable) (err error) {
	if err := r.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if r.process, err = s.processes.startWith(r.cmd.Env, r.cmd.Path, r.cmd.Args[1:]...); err != nil {
		return err
	}
	return r.await(ctx, r.ready)
}

// RestartAPIServer kills the API server, and returns when a new one is ready.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	return s.restart(ctx, &s.apiServer)
}

// RestartKueue kills Kueue, and returns when a new one is ready.
func (s *Sandbox) RestartKueue(ctx context.Context) error {
	return s.restart(ctx, &s.kueue)
}

// RemountCertificate gives the operator what its Secret holds now, as a kubelet does after a while.
func (s *Sandbox) RemountCertificate(ctx context.Context) error {
	server := s.operator.webhook
	secret := &corev1.Secret{ObjectMeta: server.secret()}
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return err
	}
	for name, content := range secret.Data {
		if err := os.WriteFile(filepath.Join(server.certDir, name), content, 0o600); err != nil {
			return fmt.Errorf("mounting the certificate: %w", err)
		}
	}
	return nil
}

// OperatorURL returns where the operator serves healthz, readyz or metrics.
func (s *Sandbox) OperatorURL(path string) string {
	if path == "metrics" {
		return "http://" + s.operator.metricsPort.address() + "/metrics"
	}
	return s.operator.healthURL(path)
}

// WebhookAddress is the host and port of the operator's webhooks.
func (s *Sandbox) WebhookAddress() string {
	return s.operator.webhook.port.address()
}
