package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Command is a command line that acts on the sandbox as its administrator.
type Command struct {
	// prepare makes the process for one run, since an exec.Cmd cannot be used twice.
	prepare        func() *exec.Cmd
	input          string
	tee, teeErrors io.Writer
}

// Output is what a command printed and how it ended.
type Output struct {
	Stdout   string
	Stderr   string
	ExitCode int
}

// Kubectl prepares a kubectl command.
func (s *Sandbox) Kubectl(ctx context.Context, args ...string) Command {
	return s.command(ctx, "kubectl", args)
}

// Kaiwo prepares a kaiwo command.
func (s *Sandbox) Kaiwo(ctx context.Context, args ...string) Command {
	return s.command(ctx, "kaiwo", args)
}

// Shell prepares a script that finds kubectl and kaiwo on its PATH, and stops at the first command that fails.
func (s *Sandbox) Shell(ctx context.Context, script string) Command {
	return s.commandAt(ctx, "sh", []string{"-ec", script}, "PATH="+s.path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func (s *Sandbox) command(ctx context.Context, name string, args []string) Command {
	return s.commandAt(ctx, s.path("bin", name), args)
}

func (s *Sandbox) commandAt(ctx context.Context, program string, args []string, environment ...string) Command {
	cluster := []string{"KUBECONFIG=" + s.Kubeconfig, "KUBECACHEDIR=" + s.statePath("kubectl-cache")}
	return Command{tee: io.Discard, teeErrors: io.Discard, prepare: func() *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = slices.Concat(os.Environ(), cluster, s.processes.environment, environment)
		return cmd
	}}
}

// Stdin gives the command its input.
func (c Command) Stdin(input string) Command {
	c.input = input
	return c
}

// Tee also passes the standard output on as it comes.
func (c Command) Tee(to io.Writer) Command {
	c.tee = to
	return c
}

// TeeErrors is Tee for the standard error.
func (c Command) TeeErrors(to io.Writer) Command {
	c.teeErrors = to
	return c
}

// Run runs the command, afresh at each call. If it fails, the error quotes its standard error and the Output is still filled in.
func (c Command) Run() (Output, error) {
	var stdout, stderr strings.Builder
	cmd := c.prepare()
	if c.input != "" {
		cmd.Stdin = strings.NewReader(c.input)
	}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, c.tee), io.MultiWriter(&stderr, c.teeErrors)
	err := cmd.Run()
	output := Output{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
	if err != nil {
		return output, fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(output.Stderr))
	}
	return output, nil
}
