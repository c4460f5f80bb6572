package sandbox

import (
	"context"
	_ "embed" // For Kueue's configuration.
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// kueueConfig is a format that takes the webhook's port, its certificate directory, a feature gate for DRA, and more
// integrations, each after a comma.
//
//go:embed kueue.yaml
var kueueConfig string

// InstallKueue adds Kueue's CRDs and webhooks, and starts it.
func (s *Sandbox) InstallKueue(ctx context.Context) error {
	server := webhookServer{project: "kueue", certDir: s.statePath("kueue-certs")}
	if err := s.ports.reserve(&server.port); err != nil {
		return err
	}
	if err := s.installKueueCRDs(ctx, server); err != nil {
		return err
	}
	if err := s.installKueueWebhooks(ctx, server); err != nil {
		return err
	}
	draGate := "KueueDRAIntegrationExtendedResource: false"
	if strings.HasPrefix(s.KueueVersion(), "0.17.") {
		draGate = "DynamicResourceAllocation: true"
	}
	config := fmt.Sprintf(kueueConfig, server.port, server.certDir, draGate, s.moreIntegrations())
	if s.options.KueueManagesEveryJob {
		config += "manageJobsWithoutQueueName: true\n"
	}
	// Kueue reads the file, and `kaiwo doctor` the ConfigMap from which a real install mounts it.
	if err := errors.Join(s.writeState("kueue.yaml", []byte(config)), s.client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: server.namespace(), Name: "kueue-manager-config"},
		Data:       map[string]string{"controller_manager_config.yaml": config},
	})); err != nil {
		return err
	}
	kueue, err := s.processes.start(filepath.Join(s.programs.kueue, "kueue"),
		"--kubeconfig="+s.Kubeconfig, "--config="+s.statePath("kueue.yaml"))
	if err != nil {
		return err
	}
	s.kueue = restartable{kueue, func(ctx context.Context) error {
		if err := server.mountCertificate(ctx, s.client); err != nil {
			return err
		}
		return s.client.Create(ctx, probeJob(), client.DryRunAll)
	}}
	return kueue.await(ctx, s.kueue.ready)
}

func (s *Sandbox) installKueueCRDs(ctx context.Context, server webhookServer) error {
	files, err := filepath.Glob(filepath.Join(s.programs.kueueModule, "config", "components", "crd", "bases", "*.yaml"))
	if err != nil {
		return err
	}
	// Kueue does not start until it has put its CA into the conversion webhook of each of these.
	converted := []string{"clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"}
	service := &apiextensionsv1.ServiceReference{
		Namespace: server.namespace(), Name: server.service().Name, Port: new(int32(server.port)), Path: new("/convert"),
	}
	return s.installCRDs(ctx, files, func(crd *apiextensionsv1.CustomResourceDefinition) {
		if slices.Contains(converted, crd.Spec.Names.Plural) {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
				Strategy: apiextensionsv1.WebhookConverter,
				Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: []string{"v1"},
					ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: service},
				},
			}
		}
	})
}

func (s *Sandbox) installKueueWebhooks(ctx context.Context, server webhookServer) error {
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: server.namespace()}},
		&corev1.Secret{ObjectMeta: server.secret()},
		&corev1.Service{ObjectMeta: server.service(), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}}},
	} {
		if err := s.client.Create(ctx, object); err != nil {
			return err
		}
	}
	manifests, err := os.ReadFile(filepath.Join(s.programs.kueueModule, "config", "components", "webhook", "manifests.yaml"))
	if err != nil {
		return err
	}
	// These are the names that Kueue's own kustomization gives them.
	named := strings.NewReplacer(
		"name: mutating-webhook-configuration", "name: kueue-mutating-webhook-configuration",
		"name: validating-webhook-configuration", "name: kueue-validating-webhook-configuration",
		"name: webhook-service", "name: "+server.service().Name,
		"namespace: system", "namespace: "+server.namespace(),
	).Replace(string(manifests))
	if _, err := s.Kubectl(ctx, "create", "--validate=false", "--filename=-").Stdin(named).Run(); err != nil {
		return err
	}
	return server.route(ctx, s.client)
}

// probeJob returns a Job for a dry run, which succeeds only once Kueue's webhooks answer.
func probeJob() *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "probe", Image: "probe"}},
		}}},
	}
}
