package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	utilexec "k8s.io/client-go/util/exec"
	"k8s.io/kubectl/pkg/cmd/exec"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

func newExecCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "exec NAME -- COMMAND…",
		Short: "Run a command in a job or a service",
		Long:  "Run a command in the workload container of the first pod that runs, and exit with its code.",
		Example: `  kaiwo exec train -- amd-smi monitor
  kaiwo exec train -it -- bash`,
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give a name, -- and a command, as in `kaiwo exec train -- ls`")
			}
			return nil
		},
		ValidArgsFunction: completeNames(kubectl, 1),
	}
	o := &exec.ExecOptions{Executor: &exec.DefaultRemoteExecutor{}}
	command.Flags().BoolVarP(&o.Stdin, "stdin", "i", false, "Pass standard input to the command")
	command.Flags().BoolVarP(&o.TTY, "tty", "t", false, "Standard input is a terminal")
	command.Flags().StringVarP(&o.ContainerName, "container", "c", "", "Another `CONTAINER` than the workload container")
	command.Flags().StringVar(&o.PodName, "pod", "", "Another `POD` of the workload than the first")
	command.RunE = func(_ *cobra.Command, args []string) error {
		s, err := newSession(command, kubectl)
		if err != nil {
			return err
		}
		w, err := s.find(args[0])
		if err != nil {
			return err
		}
		pods, err := w.Pods(command.Context(), s.api)
		if err != nil {
			return err
		}
		if o.PodName != "" {
			if pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != o.PodName }); len(pods) == 0 {
				return fmt.Errorf("%s has no pod %s", w, o.PodName)
			}
		}
		if len(pods) > 0 {
			if _, err := work.Container(&pods[0], o.ContainerName); err != nil {
				return err
			}
		}
		pod, container := runningContainer(pods, o.ContainerName)
		if pod == nil {
			return fmt.Errorf("no such container runs. %s", w.Standing())
		}
		o.Namespace, o.PodName, o.ContainerName, o.Command = pod.Namespace, pod.Name, container, args[1:]
		o.IOStreams, o.Config, o.PodClient = s.streams(), s.config, s.pods
		err = o.Run()
		if exit, ran := errors.AsType[utilexec.ExitError](err); ran {
			return exitCodeError(exit.ExitStatus())
		}
		return err
	}
	return command
}

// runningContainer returns the first pod in which a container runs, or nil. The empty name stands for the workload container.
func runningContainer(pods []corev1.Pod, name string) (pod *corev1.Pod, container string) {
	for i := range pods {
		if status, _ := work.Container(&pods[i], name); status.State.Running != nil && pods[i].DeletionTimestamp == nil {
			return &pods[i], status.Name
		}
	}
	return nil, ""
}
