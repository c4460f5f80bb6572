package main

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/gpus"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/query"
)

func newGPUsCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "gpus",
		Short: "List the pools with their free and total devices",
		Long: `List the pools with their free and total devices, and the nodes that cannot be read.

TOTAL is what the hardware has, USABLE what is healthy on Ready, uncordoned nodes,
and FREE what no pod holds of that. Devices behind an admin's taint are listed apart.`,
		Example: `  kaiwo gpus
  kaiwo gpus --nodes nodes.yaml -o json`,
		Args: cobra.NoArgs,
	}
	from := &source{kubectl: kubectl}
	from.addFlags(command)
	output := addFormatFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		var report gpus.Report
		state, err := from.loadOrAsk(command, cluster.Mentions{}, func(api client.Writer) error {
			namespace, err := from.namespace()
			if err == nil {
				report, err = query.GPUs(command.Context(), api, namespace)
			}
			return err
		})
		if err != nil {
			return err
		}
		if state != nil {
			report = gpus.New(state)
		}
		return output.print(command, report)
	}
	return command
}
