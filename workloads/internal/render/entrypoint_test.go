package render

import (
	"bufio"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAShebangPicksTheInterpreter(t *testing.T) {
	relay := []string{"-c", keepDollars.Replace(relaySignal), "entrypoint"}
	for script, want := range map[string][]string{
		"train --fast":                     slices.Concat([]string{"/bin/sh"}, relay, []string{"train --fast"}),
		"\n#!/bin/bash -e\r\nrun\r\n":      slices.Concat([]string{"/bin/bash", "-e"}, relay, []string{"#!/bin/bash -e\nrun\n"}),
		"#!/usr/bin/env python3\nprint(1)": {"/usr/bin/env", "python3", "-c", "#!/usr/bin/env python3\nprint(1)"},
		"#! /usr/bin/perl\nprint $$":       {"/usr/bin/perl", "-e", "#! /usr/bin/perl\nprint $$$$"},
	} {
		NewWithT(t).Expect(command(script, false)).To(Equal(want))
	}
}

// runScript runs an entrypoint as a container would, in a process group of its own. If the script prints the line "ready", its first
// process gets SIGTERM, as from the kubelet. It returns the rest of the output and the exit code.
func runScript(t *testing.T, script string) (output string, code int) {
	t.Helper()
	g, argv := NewWithT(t), command(script, false)
	for i := range argv {
		argv[i] = strings.ReplaceAll(argv[i], "$$", "$") // As the kubelet does.
	}
	process := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	process.SysProcAttr, process.Stdin = &syscall.SysProcAttr{Setpgid: true}, strings.NewReader("input\n")
	pipe, err := process.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(process.Start()).To(Succeed())
	lines := bufio.NewReader(pipe)
	if output, _ = lines.ReadString('\n'); output == "ready\n" {
		output = ""
		g.Expect(process.Process.Signal(syscall.SIGTERM)).To(Succeed())
	}
	rest, err := io.ReadAll(lines)
	g.Expect(err).NotTo(HaveOccurred())
	_ = process.Wait() // The exit code says it all.
	return output + string(rest), process.ProcessState.ExitCode()
}

func TestEntrypointsInRealShells(t *testing.T) {
	// program saves a checkpoint on SIGTERM, and exits with its argument. It gives up after a few seconds.
	const program = `sh -c 'trap "echo saved; exit $0" TERM; echo ready; for i in 1 2 3 4 5; do sleep 1; done' `
	for name, c := range map[string]struct {
		script, output string
		code           int
	}{
		"runs as written":                  {"name='a \"b\"'\necho \"$name\" $(echo c) '$$' $#", "a \"b\" c $$ 0\n", 0},
		"keeps its exit code":              {"echo one\nexit 3", "one\n", 3},
		"keeps its input":                  {"read line\necho $line", "input\n", 0},
		"lets its program hear SIGTERM":    {"true\n" + program + "7\necho next", "saved\n", 7},
		"is no success if it is cut short": {program + "0\necho next", "saved\n", 143},
		"may have a trap of its own":       {"trap 'echo own; exit 5' TERM\n" + program + "0", "saved\nown\n", 5},
		"may exec its program":             {"exec " + program + "9", "saved\n", 9},
	} {
		for _, shebang := range []string{"", "#!/usr/bin/env bash\n", "#!/bin/sh -eu\n"} {
			t.Run(name+"/"+shebang, func(t *testing.T) {
				t.Parallel()
				if output, code := runScript(t, shebang+c.script); output != c.output || code != c.code {
					t.Errorf("got %q and code %d, want %q and %d", output, code, c.output, c.code)
				}
			})
		}
	}
}
