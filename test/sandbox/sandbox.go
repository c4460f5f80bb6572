// Package sandbox runs a real Kubernetes control plane, Kueue and the Kaiwo operator as processes on loopback.
// Only the kubelet is simulated, by kwok. Several sandboxes can run at once.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Options describe a sandbox.
type Options struct {
	// Dir receives kubeconfig, bin/, logs/ and state/, replacing those of an earlier run.
	Dir string
	// Fleet is an optional manifest file of Nodes that exist before the operator starts.
	Fleet string
	// KubeRay installs it from the start.
	KubeRay bool
	// WithoutKueue leaves Kueue to InstallKueue. Start then does not wait for the operator, which cannot become ready.
	WithoutKueue bool
	// KueueManagesEveryJob has Kueue suspend a Job that names no queue.
	KueueManagesEveryJob bool
	// WithoutControllers leaves out the scheduler, the controller manager and kwok. Nodes are then usable as they
	// are created, and pods need no ServiceAccount and never start.
	WithoutControllers bool
	// WithoutDRA leaves out the API of Dynamic Resource Allocation, as before Kubernetes 1.34.
	WithoutDRA bool
	// SharedDRADevices lets several claims share a device, which is off by default in Kubernetes 1.34.
	SharedDRADevices bool
	// HelmNamespace, if set, has Kaiwo installed there from the chart, as the release kaiwo, and not by kustomize.
	HelmNamespace string
	// HelmValues is YAML for that release. The operator first starts with the settings that the chart makes of it.
	HelmValues string
	// Released installs and runs the last release of Kaiwo instead of the working tree, until Upgrade. It excludes HelmNamespace.
	Released bool
	// JobFrameworks adds the CRDs of JobSet, LeaderWorkerSet, PyTorchJob and its siblings, and Kueue's integrations for them.
	// Their own controllers do not run, so such objects get a Workload and no pods.
	JobFrameworks bool
	// JobControllers adds JobSet, TrainJob, MPIJob and AppWrapper with their real controllers and webhooks, and Kueue's integrations
	// for them. It excludes JobFrameworks.
	JobControllers bool
	// Autoscalers adds the CRDs of Karpenter, for StartKarpenter, and Cluster Autoscaler's ProvisioningRequest, which turns on
	// Kueue's admission check for it.
	Autoscalers bool
	// SingleThreaded runs every process but the operator with GOMAXPROCS=1. Where several sandboxes share a few cores, that
	// saves the time that Go's idle threads spend looking for work. Benchmarks should leave it off.
	SingleThreaded bool
}

// Sandbox is a running cluster. Its processes end with Stop or with the program that started it.
type Sandbox struct {
	// Config connects as a cluster administrator.
	Config *rest.Config
	// Kubeconfig is the path of a file that does the same.
	Kubeconfig string

	options          Options
	dir              string
	programs         programs
	ports            ports
	etcdPort         port
	apiServerFlags   []string // These override the usual ones.
	processes        *processGroup
	client           client.Client
	operator         operator
	standby          operator
	apiServer, kueue restartable
	rayDashboard     *http.Server
}

// Start installs any missing program, starts a sandbox and returns when the operator is ready.
// The context bounds only the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	s, err := newSandbox(options)
	if err != nil {
		return nil, err
	}
	return s.startBy(ctx, []step{
		{"installing programs", s.installPrograms},
		{"starting etcd", s.startEtcd},
		{"starting the API server", s.startAPIServer},
		// Kaiwo comes first, as its Deployment could not pass Kueue's webhooks until Kueue runs.
		{"installing Kaiwo", s.installOperator},
		{"starting KubeRay", onlyIf(options.KubeRay, s.InstallKubeRay)},
		{"adding the job frameworks", onlyIf(options.JobFrameworks, s.installJobFrameworks)},
		{"starting the job controllers", onlyIf(options.JobControllers, s.startJobControllers)},
		{"adding the autoscalers' CRDs", onlyIf(options.Autoscalers, s.installAutoscalerCRDs)},
		{"starting Kueue", onlyIf(!options.WithoutKueue, s.InstallKueue)},
		// The garbage collector looks for new kinds only every 30 seconds, so it starts after every CRD.
		{"starting the controllers", onlyIf(!options.WithoutControllers, s.startControllers)},
		{"starting kwok", onlyIf(!options.WithoutControllers, s.startKwok)},
		{"adding the fleet", s.addFleet},
		{"starting the operator", func(context.Context) error { return s.launchOperator(s.operator.settings) }},
		{"waiting for the operator", onlyIf(!options.WithoutKueue, func(ctx context.Context) error {
			return s.StartOperator(ctx, s.operator.settings)
		})},
	})
}

// newSandbox prepares the directory and the process group, and starts nothing yet.
func newSandbox(options Options) (*Sandbox, error) {
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{options: options, dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := s.resetDir(); err != nil {
		return nil, fmt.Errorf("preparing %s: %w", dir, err)
	}
	if s.processes, err = newProcessGroup(s.path("logs")); err != nil {
		return nil, err
	}
	if options.SingleThreaded {
		s.processes.environment = []string{"GOMAXPROCS=1"}
	}
	return s, nil
}

// step is one part of starting a sandbox. Its action names it in an error.
type step struct {
	action string
	run    func(context.Context) error
}

// startBy runs the steps in order, and stops the sandbox if one fails.
func (s *Sandbox) startBy(ctx context.Context, steps []step) (*Sandbox, error) {
	for _, step := range steps {
		if err := step.run(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", step.action, err), s.Stop())
		}
	}
	return s, nil
}

func onlyIf(wanted bool, step func(context.Context) error) func(context.Context) error {
	if wanted {
		return step
	}
	return func(context.Context) error { return nil }
}

// Stop ends every process and discards the cluster's state. The logs stay.
func (s *Sandbox) Stop() error {
	s.processes.kill()
	if s.rayDashboard != nil {
		_ = s.rayDashboard.Close() // Its only caller has just ended.
	}
	return errors.Join(s.checkForRaces(), s.ports.release(), os.RemoveAll(s.path("state")), os.RemoveAll(s.Kubeconfig))
}

func (s *Sandbox) resetDir() error {
	for _, name := range []string{"bin", "logs", "state"} {
		if err := os.RemoveAll(s.path(name)); err != nil {
			return err
		}
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

func (s *Sandbox) statePath(name string) string {
	return s.path("state", name)
}

func (s *Sandbox) writeState(name string, content []byte) error {
	return os.WriteFile(s.statePath(name), content, 0o600)
}
