package main

import (
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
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
		kinds, err := discovery.NewDiscoveryClientForConfig(config)
		if err != nil {
			return err
		}
		namespace, err := (&source{kubectl: kubectl}).namespace()
		if err != nil {
			return err
		}
		state, err := cluster.FromAPI(command.Context(), api, nil, cluster.Mentions{})
		target := doctor.Target{API: api, Discovery: kinds, Namespace: namespace, State: state, Clock: clock.RealClock{}}
		if apierrors.IsForbidden(err) {
			target.State, target.NodesHidden = &cluster.State{Settings: settings.Default()}, true
		} else if err != nil {
			return err
		}
		report := doctor.Check(command.Context(), target)
		if err := output.print(command, report); err != nil || report.Healthy() {
			return err
		}
		return doctor.ErrUnhealthy
	}
	return command
}
