package main

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/preview"
)

func newPreviewCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "preview",
		Short: "Show what the operator would create or change, and who would gain access",
		Long: `Show what the operator would create or change in this cluster, and who would gain access to GPUs.
It changes nothing, and needs no part of Kaiwo installed. With -o yaml it prints each object whole.`,
		Example: `  kaiwo preview --config settings.yaml
  kubectl get nodes,namespaces,resourceflavors,clusterqueues,localqueues -A -o yaml | kaiwo preview --nodes -`,
		Args: cobra.NoArgs,
	}
	from := &source{kubectl: kubectl, beforeInstall: true}
	from.addFlags(command)
	output := addFormatFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		state, err := from.load(command, cluster.Mentions{})
		if err != nil {
			return err
		}
		return output.print(command, preview.New(state))
	}
	return command
}
