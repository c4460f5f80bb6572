package sandbox

import (
	"context"
	"os"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// applyKustomization installs Kaiwo from config/default, reads its Deployment and scales that to zero.
func (s *Sandbox) applyKustomization(ctx context.Context, source string, deployment *appsv1.Deployment) error {
	if _, err := s.Kubectl(ctx, "apply", "--kustomize", filepath.Join(source, "config", "default")).Run(); err != nil {
		return err
	}
	// A patch cannot conflict with the Deployment controller, which is busy with the new replicas.
	return s.client.Patch(ctx, deployment, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`)))
}

// installChart installs Kaiwo with Helm and reads its Deployment and settings. The Deployment keeps its simulated pods, since Helm
// would take a change of replicas for a conflict.
func (s *Sandbox) installChart(ctx context.Context, source string, deployment *appsv1.Deployment) error {
	bin, err := runBuildTool(ctx, s.programs.installer(), "helm")
	if err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join(bin, "helm"), s.path("bin", "helm")); err != nil {
		return err
	}
	chart := filepath.Join(source, "config", "helm", "kaiwo")
	if _, err := s.Helm(ctx, "install", "kaiwo", chart, "--create-namespace", "--values=-").Stdin(s.options.HelmValues).Run(); err != nil {
		return err
	}
	var settings corev1.ConfigMap
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: deployment.Namespace, Name: "kaiwo-settings"}, &settings); err != nil {
		return err
	}
	s.operator.settings = settings.Data["settings.yaml"]
	return s.client.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)
}

// Helm prepares a helm command, in Options.HelmNamespace unless it names another. It needs that option, or StartBare.
func (s *Sandbox) Helm(ctx context.Context, args ...string) Command {
	return s.command(ctx, "helm", append([]string{"--kubeconfig", s.Kubeconfig, "--namespace", s.options.HelmNamespace}, args...))
}
