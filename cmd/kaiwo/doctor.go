package main

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/doctor"
)

func newDoctorCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is missing or misconfigured in the cluster, and the fix",
		Long: `Say what is missing or misconfigured in the cluster, and the fix. It changes nothing: it reads,
and tries the webhooks with dry runs in the current namespace. The exit code is 1 if a check fails.`,
		Args: cobra.NoArgs,
	}
	output := addFormatFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		api, err := connect(command, kubectl)
		if err != nil {
			return err
		}
		config, err := kubectl.ToRESTConfig()
		if err != nil {
			return err
		}
		namespace, err := (&source{kubectl: kubectl}).namespace()
		if err != nil {
			return err
		}
		state, err := cluster.FromAPI(command.Context(), api, nil, cluster.Mentions{})
		if err != nil {
			return err
		}
		report := doctor.Examine(command.Context(), doctor.Patient{API: api, Config: config, Namespace: namespace, State: state})
		if err := output.print(command, report); err != nil || report.Healthy() {
			return err
		}
		return doctor.ErrUnhealthy
	}
	return command
}
