//go:build linux

// Isolate runs a command that starts sandboxes in new user and network namespaces, whose only interface is loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	// insideName is what this program is called when it runs again in the namespaces.
	insideName = "isolated"
	// noCluster is the flag for a command that needs nothing of Kueue's to be downloaded first.
	noCluster = "-no-cluster"
)

// The signal for a parent's death is tied to one thread of the parent and one of the child, so each keeps to its first.
func init() { runtime.LockOSThread() }

func main() {
	var err error
	switch {
	case len(os.Args) < 2 || os.Args[len(os.Args)-1] == noCluster:
		err = errors.New("usage: isolate [-no-cluster] COMMAND [ARGUMENT...]")
	case os.Args[0] == insideName:
		err = runInside(os.Args[1:])
	default:
		err = enter(context.Background(), os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func enter(ctx context.Context, args []string) error {
	if args[0] == noCluster {
		args = args[1:]
	} else if err := sandbox.DownloadManifests(ctx); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = insideName
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "GOPROXY=off")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGTERM,
	}
	// The terminal interrupts the command too, which then needs time to clean up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("making a network namespace, which needs a Linux that allows user namespaces: %w", err)
	}
	return cmd.Wait()
}

func runInside(args []string) error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bringing up the loopback interface: %w", err)
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
