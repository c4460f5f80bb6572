package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/rollout"
)

func newPartitionCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "partition",
		Short: "Follow the re-partitioning of GPUs",
		// Cobra refuses a mistyped subcommand only below a command that can run.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newPartitionStatusCommand(kubectl))
	return command
}

func newPartitionStatusCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "status [PLAN | POLICY]",
		Short: "Show a rollout's progress node by node, and what blocks it",
		Long: `Show the progress of one PartitioningPlan or PartitioningPolicy, or of all, node by node, and what blocks it.

With a plan, --watch ends with exit code 0 once the plan is Completed,
and with 1 once it is Degraded and no node is under way.`,
		Example: `  kaiwo partition status
  kaiwo partition status split --watch`,
		Args: cobra.MaximumNArgs(1),
	}
	watch := command.Flags().BoolP("watch", "w", false, "Keep showing the progress as it changes")
	output := addFormatFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		api, err := connect(command, kubectl)
		if err != nil {
			return err
		}
		from := rollout.Source{API: api, Note: func(text string) { note(command, text) }}
		if len(args) > 0 {
			// `kubectl get -o name` puts the kind first.
			from.Plan = args[0][strings.LastIndex(args[0], "/")+1:]
		}
		if *watch {
			return from.Follow(logr.NewContext(command.Context(), logr.Discard()), progressPrinter(command, output))
		}
		report, err := from.Read(command.Context())
		if err != nil {
			return err
		}
		return output.print(command, report)
	}
	return command
}

// progressPrinter returns the function that shows each report of --watch. It redraws a terminal, and gives anything else a line for
// each change.
func progressPrinter(command *cobra.Command, output *format) func(rollout.Report) error {
	var (
		out     = command.OutOrStdout().(plain.Writer)
		screen  rollout.Screen
		changes rollout.ChangeLog
	)
	return func(report rollout.Report) (err error) {
		switch width, height := terminalSize(out.Raw); {
		case *output != asTable:
			if err = output.separate(command); err == nil {
				err = output.print(command, report)
			}
		case width > 0 && height > 0:
			_, err = fmt.Fprint(out.Raw, screen.Next(report, width, height))
		default:
			_, err = fmt.Fprint(out, changes.Next(report, time.Now()))
		}
		return err
	}
}

// terminalSize returns the size of the terminal that out writes to, or zeros if it is not one that can be redrawn.
func terminalSize(out io.Writer) (width, height int) {
	if file, isFile := out.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil {
			return width, height
		}
	}
	return 0, 0
}
