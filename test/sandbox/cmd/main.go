// Command cmd keeps a sandbox running in the background, for make sandbox-up and make sandbox-down.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var errUsage = errors.New("usage: up DIR [FLEET] [--kuberay] | serve DIR [FLEET] [--kuberay] | down DIR")

func main() {
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	kubeRay := len(args) > 0 && args[len(args)-1] == "--kuberay"
	if kubeRay {
		args = args[:len(args)-1]
	}
	if len(args) < 2 || len(args) > 3 {
		return errUsage
	}
	dir, err := filepath.Abs(args[1])
	if err != nil {
		return err
	}
	options := sandbox.Options{Dir: dir, KubeRay: kubeRay}
	if len(args) == 3 {
		options.Fleet = args[2]
		if _, err := os.Stat(options.Fleet); err != nil {
			return fmt.Errorf("reading the fleet: %w", err)
		}
	}
	switch args[0] {
	case "up":
		return up(ctx, options)
	case "serve":
		return serve(ctx, options)
	case "down":
		return down(dir)
	default:
		return errUsage
	}
}

// up runs serve in a session of its own and returns when that has printed its one line.
func up(ctx context.Context, options sandbox.Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The server must not keep our standard error open, or a pipe from make would never end.
	stderr, err := os.CreateTemp("", "kaiwo-sandbox-*.log")
	if err != nil {
		return err
	}
	defer os.Remove(stderr.Name())
	defer stderr.Close()

	// Only an interruption before the sandbox is ready ends the server.
	serverCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	server := exec.CommandContext(serverCtx, self, append([]string{"serve"}, os.Args[2:]...)...)
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	server.Stderr = stderr
	stdout, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	fmt.Println("Building Kaiwo and starting the sandbox...")
	if err := server.Start(); err != nil {
		return err
	}
	if !bufio.NewScanner(stdout).Scan() {
		exitErr := server.Wait()
		output, readErr := os.ReadFile(stderr.Name())
		return errors.Join(fmt.Errorf("%sthe sandbox did not start: %w", output, exitErr), readErr)
	}
	fmt.Printf("The sandbox is ready. To use it:\n  export KUBECONFIG=\"%[1]s/kubeconfig\" PATH=\"%[1]s/bin:$PATH\"\n", options.Dir)
	return nil
}

// serve runs a sandbox until it is interrupted.
func serve(ctx context.Context, options sandbox.Options) (err error) {
	lock, err := lockDir(options.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()
	amds, err := amd.Start(ctx, box.Config, amd.Options{})
	if err != nil {
		return err
	}
	defer amds.Stop()
	nvidias, err := nvidia.Start(ctx, box.Config, nvidia.Options{})
	if err != nil {
		return err
	}
	defer nvidias.Stop()
	if options.Fleet != "" {
		for _, condition := range []string{"create", "condition=Active"} {
			if _, err := box.Kubectl(ctx, "wait", "--for="+condition, "--timeout=2m", "clusterqueue/kaiwo").Run(); err != nil {
				return fmt.Errorf("waiting for the default queue: %w", err)
			}
		}
	}
	fmt.Println("ready")
	<-ctx.Done()
	return nil
}

func down(dir string) error {
	stopped, err := stopOwner(dir)
	if err != nil {
		return err
	}
	if stopped {
		fmt.Printf("The sandbox has stopped. Its logs are in %s/logs.\n", dir)
	} else {
		fmt.Println("No sandbox is running.")
	}
	return nil
}
