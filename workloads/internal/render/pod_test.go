package render

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

func TestEntrypoints(t *testing.T) {
	for script, want := range map[string][]string{
		"train --fast":                         {"/bin/sh", "-c", "train --fast"},
		"\n#!/bin/bash -e\r\nrun\r\n":          {"/bin/bash", "-e", "-c", "#!/bin/bash -e\nrun\n"},
		"#!/usr/bin/env python3\nprint(1)":     {"/usr/bin/env", "python3", "-c", "#!/usr/bin/env python3\nprint(1)"},
		"#! /usr/bin/perl\nprint 1":            {"/usr/bin/perl", "-e", "#! /usr/bin/perl\nprint 1"},
		`echo $HOME $$ $(NUM_GPUS) $((1 + 2))`: {"/bin/sh", "-c", `echo $HOME $$$$ $$(NUM_GPUS) $$((1 + 2))`},
	} {
		if diff := cmp.Diff(want, command(script)); diff != "" {
			t.Errorf("%q:\n%s", script, diff)
		}
	}
}

func TestAScriptRunsAsWritten(t *testing.T) {
	argv := command("name='a \"b\"'\necho \"$name\" $(echo c) '$$'")
	argv[2] = strings.ReplaceAll(argv[2], "$$", "$") // As the kubelet does.
	output, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).Output()
	if want := "a \"b\" c $$\n"; err != nil || string(output) != want {
		t.Errorf("got %q, %v; want %q", output, err, want)
	}
}

func TestAnyUserMakesALabel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user := rapid.OneOf(rapid.StringN(1, 90, -1), rapid.StringMatching(`[a-z.@_-]{60,70}`)).Draw(t, "user")
		if label := userLabel(user); label == "" || len(validation.IsValidLabelValue(label)) > 0 {
			t.Fatalf("got %q", label)
		}
	})
}
