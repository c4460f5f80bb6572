package sandbox

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

func startInGroup(t *testing.T, program string, args ...string) (*processGroup, *process) {
	t.Helper()
	group, err := newProcessGroup(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(group.kill)
	member, err := group.start(program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return group, member
}

func TestProcessesEndWithTheirOwner(t *testing.T) {
	group, member := startInGroup(t, "sleep", "60")

	// The kernel does this when the owner crashes.
	if err := group.lifeline.Close(); err != nil {
		t.Fatal(err)
	}

	select {
	case <-member.exited:
	case <-time.After(30 * time.Second):
		t.Error("the process outlived its owner")
	}
}

func TestAwaitReportsTheLogOfAProcessThatEnded(t *testing.T) {
	_, member := startInGroup(t, "sh", "-c", "echo unknown flag; exit 2")

	err := member.await(t.Context(), func(context.Context) error { return errors.New("not ready") })

	if err == nil || !strings.Contains(err.Error(), "exit status 2") || !strings.Contains(err.Error(), "unknown flag") {
		t.Errorf("await() = %v, want the exit status and the log", err)
	}
}
