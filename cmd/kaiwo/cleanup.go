package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cleanup"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

// errStillInUse ends the command with exit code 1 and no message of its own, since the obstacles have been printed.
var errStillInUse = errors.New("something still needs what Kaiwo made")

func newCleanupCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "cleanup",
		Short: "Clear what an uninstalled Kaiwo has left in the cluster",
		Long: `Clear what an uninstalled Kaiwo has left: its labels, annotations and taints on nodes, its finalizers,
and the Kueue objects that it made. While anything needs them they stay, and the exit code is 1.

Standbys, which would hold GPUs without any pod, are deleted even then. So run it right after the uninstall.`,
		Args: cobra.NoArgs,
	}
	dryRun := command.Flags().Bool("dry-run", false, "Print the changes and make none")
	command.RunE = func(*cobra.Command, []string) error {
		api, err := connect(command, kubectl)
		if err != nil {
			return err
		}
		leftovers, err := cleanup.Find(command.Context(), api)
		if err != nil {
			return err
		}
		now := time.Now()
		if err := leftovers.DropStandbys(command.Context(), api, now, *dryRun, command.OutOrStdout()); err != nil {
			return err
		}
		if obstacles := leftovers.Obstacles(now); len(obstacles) > 0 {
			for _, obstacle := range obstacles {
				fmt.Fprintln(command.ErrOrStderr(), "refused:", plain.Message(obstacle))
			}
			return errStillInUse
		}
		return leftovers.Clear(command.Context(), api, *dryRun, command.OutOrStdout())
	}
	return command
}
