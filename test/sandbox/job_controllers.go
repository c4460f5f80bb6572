package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// jobController is a project whose controller is part of the program in test/tools/frameworks.
type jobController struct {
	integration, module string
	// crds is a pattern and webhooks a file, both within the module.
	crds, webhooks string
	// prefix starts the names of its webhook configurations. The API server calls them in the order of their names, and these sort
	// before Kaiwo's, as the projects' own do.
	prefix string
}

var jobControllers = []jobController{
	{
		integration: "jobset.x-k8s.io/jobset", module: "sigs.k8s.io/jobset", prefix: "jobset",
		crds: "config/components/crd/bases/*_jobsets.yaml", webhooks: "config/components/webhook/manifests.yaml",
	},
	{
		integration: "trainer.kubeflow.org/trainjob", module: "github.com/kubeflow/trainer/v2", prefix: "defaulter.trainer",
		crds: "manifests/base/crds/trainer.*.yaml", webhooks: "manifests/base/webhook/manifests.yaml",
	},
	{integration: "kubeflow.org/mpijob", module: "github.com/kubeflow/mpi-operator", crds: "manifests/base/*_mpijobs.yaml"},
	{
		integration: "workload.codeflare.dev/appwrapper", module: "github.com/project-codeflare/appwrapper", prefix: "appwrapper",
		crds: "config/crd/bases/*_appwrappers.yaml", webhooks: "config/webhook/manifests.yaml",
	},
}

// startJobControllers adds the CRDs of the jobControllers, and starts their program.
func (s *Sandbox) startJobControllers(ctx context.Context) error {
	bin, err := runBuildTool(ctx, s.programs.installer(), "frameworks")
	if err != nil {
		return err
	}
	var webhookPort port
	webhooks := s.statePath("job-webhooks")
	if err := errors.Join(s.ports.reserve(&webhookPort), os.Mkdir(webhooks, 0o700)); err != nil {
		return err
	}
	var crds []string
	for _, controller := range jobControllers {
		dir, err := downloadModule(ctx, filepath.Join(s.programs.repository, "test", "tools", "frameworks"), controller.module)
		if err != nil {
			return err
		}
		files, err := filepath.Glob(filepath.Join(dir, controller.crds))
		if err := errors.Join(err, controller.copyWebhooks(dir, webhooks)); err != nil {
			return err
		}
		crds = append(crds, files...)
	}
	if err := s.installCRDs(ctx, crds, nil); err != nil {
		return err
	}
	// The program writes its certificate to a temporary directory, which thus goes with the sandbox's state.
	program, err := s.processes.startWith([]string{"TMPDIR=" + s.path("state")}, filepath.Join(bin, "frameworks"),
		"--kubeconfig="+s.Kubeconfig, "--webhook-manifests="+webhooks, "--webhook-port="+webhookPort.String())
	if err != nil {
		return err
	}
	return program.await(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", webhookPort.address())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// copyWebhooks copies the project's webhook configurations, if it has any, from its module to a directory, under names of their own.
func (c jobController) copyWebhooks(module, to string) error {
	if c.webhooks == "" {
		return nil
	}
	manifests, err := os.ReadFile(filepath.Join(module, c.webhooks))
	if err != nil {
		return err
	}
	named := strings.NewReplacer(
		"name: mutating-webhook", "name: "+c.prefix+"-mutating-webhook",
		"name: validating-webhook", "name: "+c.prefix+"-validating-webhook",
	).Replace(string(manifests))
	return os.WriteFile(filepath.Join(to, c.prefix+".yaml"), []byte(named), 0o600)
}
