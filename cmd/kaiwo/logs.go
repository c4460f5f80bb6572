package main

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/cmd/logs"
)

func newLogsCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of a job or a service",
		Long: `Print the log of the workload container in each pod of a KaiwoJob or KaiwoService.
With several pods, each line names its pod.

With -f it waits for the pods to start, says why they do not, and goes on through evictions until the job has ended.`,
		Example: `  kaiwo logs train -f
  kaiwo logs kaiwoservice/llm --tail 20`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeNames(kubectl, 1),
	}
	o, flags := logs.NewLogsOptions(genericiooptions.IOStreams{}), command.Flags()
	flags.BoolVarP(&o.Follow, "follow", "f", false, "Wait for the start, and keep printing")
	flags.StringVarP(&o.Container, "container", "c", "", "Another `CONTAINER` than the workload container")
	flags.Int64Var(&o.Tail, "tail", -1, "Only the last `LINES` of each pod; -1 is all")
	flags.DurationVar(&o.SinceSeconds, "since", 0, "Only what is younger than a `TIME` such as 5m")
	flags.StringVar(&o.SinceTime, "since-time", "", "Only what came after a `MOMENT` in RFC 3339")
	flags.BoolVar(&o.Timestamps, "timestamps", false, "Start each line with its time")
	flags.BoolVarP(&o.Previous, "previous", "p", false, "The log of a container before its last restart")
	command.MarkFlagsMutuallyExclusive("follow", "previous")
	command.RunE = func(_ *cobra.Command, args []string) error {
		options, err := o.ToLogOptions()
		if o.Options = options; err != nil {
			return errors.New("--since-time must be a moment such as 2030-01-31T12:00:00Z")
		}
		if err := o.Validate(); err != nil {
			return err
		}
		s, err := newSession(command, kubectl)
		if err != nil {
			return err
		}
		w, err := s.find(args[0])
		if err != nil {
			return err
		}
		// The log of a job that has ended is whole, and this says if its pods are gone.
		if options.Follow = o.Follow && !w.Finished(); !options.Follow {
			return s.follower(*options).Logs(command.Context(), w)
		}
		if w, _, err = s.follower(*options).Follow(command.Context(), w); err == nil {
			s.say(w.Standing())
		}
		return err
	}
	return command
}
