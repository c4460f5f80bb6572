package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
)

// BareOptions describe a control plane to which the caller adds a real node.
type BareOptions struct {
	// Dir is as in Options.
	Dir string
	// Bin holds etcd, the programs of Kubernetes, Helm and kaiwo. Nothing is built or downloaded.
	Bin string
	// Address is where pods can reach the API server, which listens on every interface. Use it only in a network namespace.
	Address string
	// Environment is given to every process.
	Environment []string
}

// StartBare starts etcd, the API server, the scheduler and the controller manager, and nothing else. Of the methods of the result,
// only Kubectl, Helm, Launch and Stop apply.
func StartBare(ctx context.Context, options BareOptions) (*Sandbox, error) {
	s, err := newSandbox(Options{Dir: options.Dir})
	if err != nil {
		return nil, err
	}
	s.programs = programs{kubernetes: options.Bin, etcd: options.Bin}
	s.processes.environment = options.Environment
	s.apiServerFlags = []string{
		"--bind-address=0.0.0.0",
		"--advertise-address=" + options.Address,
		"--endpoint-reconciler-type=lease",
		"--kubelet-preferred-address-types=InternalIP",
	}
	link := func(name string) func(context.Context) error {
		return func(context.Context) error { return os.Symlink(filepath.Join(options.Bin, name), s.path("bin", name)) }
	}
	return s.startBy(ctx, []step{
		{"linking kubectl", link("kubectl")},
		{"linking kaiwo", link("kaiwo")},
		{"linking Helm", link("helm")},
		{"starting etcd", s.startEtcd},
		{"starting the API server", s.startAPIServer},
		{"starting the controllers", s.startControllers},
	})
}

// Process is a program that ends with the sandbox, and has a log among the sandbox's.
type Process struct {
	process *process
}

// Launch starts a program of the caller's.
func (s *Sandbox) Launch(program string, args ...string) (Process, error) {
	started, err := s.processes.start(program, args...)
	return Process{started}, err
}

// Await polls until check passes. If the process exits first, or takes too long, the error has the end of its log.
func (p Process) Await(ctx context.Context, check func(context.Context) error) error {
	return p.process.await(ctx, check)
}

// Signal sends a signal, and does not wait for its effect.
func (p Process) Signal(signal syscall.Signal) error {
	return p.process.cmd.Process.Signal(signal)
}

// Kill ends the process, and waits for that.
func (p Process) Kill(ctx context.Context) error {
	return p.process.end(ctx, syscall.SIGKILL)
}
