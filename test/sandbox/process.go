package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout = 3 * time.Minute
	pollInterval = 100 * time.Millisecond
	logTailLines = 60
)

// processGroup ties processes to the life of this program. Its leader is a shell that kills the group when its
// input closes, which the kernel sees to however this program ends.
type processGroup struct {
	logDir   string
	leader   *exec.Cmd
	lifeline io.Closer
	members  []*process
	// environment is given to every process.
	environment []string
}

func newProcessGroup(logDir string) (*processGroup, error) {
	leader := exec.CommandContext(context.Background(), "sh", "-c", "read -r line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, fmt.Errorf("starting the leader of the process group: %w", err)
	}
	return &processGroup{logDir: logDir, leader: leader, lifeline: lifeline}, nil
}

// start runs a program with its output appended to a log of the same name.
func (g *processGroup) start(program string, args ...string) (*process, error) {
	return g.startWith(nil, program, args...)
}

// startWith is start with more environment variables.
func (g *processGroup) startWith(environment []string, program string, args ...string) (*process, error) {
	name := filepath.Base(program)
	log, err := os.OpenFile(filepath.Join(g.logDir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.CommandContext(context.Background(), program, args...)
	// The caller's KUBECONFIG, proxies and dotfiles must not steer a process out of the sandbox.
	cmd.Env = slices.Concat([]string{"HOME=" + g.logDir}, g.environment, environment)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{name: name, logPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	g.members = append(g.members, p)
	return p, nil
}

func (g *processGroup) kill() {
	_ = g.lifeline.Close()
	_ = g.leader.Wait() // It always reports that it killed itself.
	for _, member := range g.members {
		<-member.exited
	}
}

type process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error // Set before exited closes.
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await polls until check passes, and gives up at once if the process exits.
func (p *process) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%s)\n%s", p.name, p.cmd.ProcessState, p.logTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.name, err, p.logTail())
		case <-ticker.C:
		}
	}
}

// end sends a signal and waits for the process to exit.
func (p *process) end(ctx context.Context, signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("signalling %s: %w", p.name, err)
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s to exit: %w", p.name, ctx.Err())
	}
}

func (p *process) logTail() string {
	content, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.SplitAfter(string(content), "\n")
	return fmt.Sprintf("The end of %s:\n%s", p.logPath, strings.Join(lines[max(0, len(lines)-logTailLines):], ""))
}

func probe(ctx context.Context, httpClient *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}
