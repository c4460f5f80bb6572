//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const (
	// When root runs the specs, the node's users and groups are these ids of the host.
	firstHostID = 200000
	idCount     = 65536

	// stageDir is where init.sh mounts the directory that stage.sh has filled.
	stageDir = "/run/node"

	requirements = "It needs a Linux kernel that allows user namespaces, and to be run either by root, or by a user who has " +
		"65536 ids in /etc/subuid and /etc/subgid, newuidmap, and unshare 2.38 or later"
)

// Confined says whether this process is the copy that RunConfined starts, in which root is not the host's root.
func Confined() bool {
	if _, err := os.Stat(stageDir + "/init.sh"); err != nil {
		return false
	}
	// Each line has the first id of a range, the id that it is outside, and the length of the range.
	ranges, _ := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(ranges)) {
		if strings.Fields(line)[1] == "0" {
			return false
		}
	}
	return len(ranges) > 0
}

// RunConfined runs this program again in new user, mount, network, PID, UTS and IPC namespaces, and returns when all in them has
// ended. A kubelet there cannot change the host's cgroups, sysctls, mounts or routes, and can reach no other machine.
// The current directory must be this package's.
func RunConfined(ctx context.Context, args []string) error {
	// The kernel sends the signal for a parent's death when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if output, err := confinedCommand(ctx, "/bin/sh", "-c", "mount -t proc proc /proc").CombinedOutput(); err != nil {
		return fmt.Errorf("this machine cannot run the real node. %s: %w: %s", requirements, err, output)
	}
	stage, err := os.MkdirTemp("", "kaiwo-node-")
	if err != nil {
		return err
	}
	if err := fillStage(ctx, stage); err != nil {
		return errors.Join(fmt.Errorf("gathering the node's programs and images: %w", err), os.RemoveAll(stage))
	}
	specs := confinedCommand(ctx, append([]string{"/bin/sh", filepath.Join(stage, "init.sh"), stageDir + "/bin/specs"}, args...)...)
	specs.Stdout, specs.Stderr = os.Stdout, os.Stderr
	if err := specs.Run(); err != nil {
		return errors.Join(fmt.Errorf("%w; the node's logs are in %s/cluster/logs", err, stage),
			os.RemoveAll(filepath.Join(stage, "bin")), os.RemoveAll(filepath.Join(stage, "images")))
	}
	return os.RemoveAll(stage)
}

// fillStage runs stage.sh, and adds this program and the one directory to which the node may write.
func fillStage(ctx context.Context, stage string) error {
	script := exec.CommandContext(ctx, "./stage.sh", stage)
	script.Stdout, script.Stderr = os.Stdout, os.Stderr
	if err := script.Run(); err != nil {
		return err
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	specs, cluster := filepath.Join(stage, "bin", "specs"), filepath.Join(stage, "cluster")
	if err := errors.Join(os.WriteFile(specs, self, 0o700), os.Mkdir(cluster, 0o700)); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil // The user is the node's root, and so owns them already.
	}
	return errors.Join(os.Chown(specs, firstHostID, firstHostID), os.Chown(cluster, firstHostID, firstHostID))
}

// confinedCommand prepares a command that is root, and the first process, in new namespaces. It ends if this program does.
func confinedCommand(ctx context.Context, args ...string) *exec.Cmd {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: firstHostID, Size: idCount}}
		attributes.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
		attributes.UidMappings, attributes.GidMappings, attributes.GidMappingsEnableSetgroups = ids, ids, true
		attributes.Credential = &syscall.Credential{Uid: 0, Gid: 0}
	} else {
		// Only newuidmap may give an ordinary user more ids than their own, and unshare knows how to call it.
		args = append([]string{
			"unshare", "--user", "--map-auto", "--map-user=0", "--map-group=0", "--setgroups=allow",
			"--mount", "--net", "--pid", "--uts", "--ipc", "--kill-child", "--",
		}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.SysProcAttr, cmd.Dir = attributes, "/"
	cmd.Env = []string{"PATH=" + searchPath, "HOME=/run"}
	return cmd
}
