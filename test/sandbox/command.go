package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// Command is a command line that acts on the sandbox as its administrator.
type Command struct {
	cmd            *exec.Cmd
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
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Env = s.Kubectl(ctx).cmd.Env
	cmd.Env = append(cmd.Env, "PATH="+s.path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	return Command{cmd: cmd, tee: io.Discard, teeErrors: io.Discard}
}

func (s *Sandbox) command(ctx context.Context, name string, args []string) Command {
	cmd := exec.CommandContext(ctx, s.path("bin", name), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+s.statePath("kubectl-cache"))
	cmd.Env = append(cmd.Env, s.processes.environment...)
	return Command{cmd: cmd, tee: io.Discard, teeErrors: io.Discard}
}

// Stdin gives the command its input.
func (c Command) Stdin(input string) Command {
	c.cmd.Stdin = strings.NewReader(input)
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

// Run runs the command once. If it fails, the error quotes its standard error and the Output is still filled in.
func (c Command) Run() (Output, error) {
	var stdout, stderr strings.Builder
	c.cmd.Stdout, c.cmd.Stderr = io.MultiWriter(&stdout, c.tee), io.MultiWriter(&stderr, c.teeErrors)
	err := c.cmd.Run()
	output := Output{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: c.cmd.ProcessState.ExitCode()}
	if err != nil {
		return output, fmt.Errorf("%s: %w: %s", c.cmd, err, strings.TrimSpace(output.Stderr))
	}
	return output, nil
}
