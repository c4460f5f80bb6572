package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/follow"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// exitCodeError ends the command with the code of a program that it has run, and with no message of its own.
type exitCodeError int

func (c exitCodeError) Error() string {
	return fmt.Sprintf("exit code %d", int(c))
}

// session is the connection of a command about the workloads of one namespace.
type session struct {
	command   *cobra.Command
	api       client.WithWatch
	namespace string
	// config and pods are for what streams: logs, exec and attach.
	config *rest.Config
	pods   corev1client.PodsGetter
}

func newSession(command *cobra.Command, kubectl *genericclioptions.ConfigFlags) (*session, error) {
	s := &session{command: command}
	var err error
	if s.api, err = connect(command, kubectl); clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; pass --kubeconfig FILE")
	} else if err != nil {
		return nil, err
	}
	if s.namespace, _, err = kubectl.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	// This adds the defaults that kubectl's own commands rely on.
	if s.config, err = cmdutil.NewMatchVersionFlags(kubectl).ToRESTConfig(); err != nil {
		return nil, err
	}
	s.config.QPS = -1 // The logs that are read at once are bounded.
	s.pods, err = corev1client.NewForConfig(s.config)
	return s, err
}

func (s *session) find(name string) (work.Workload, error) {
	return work.Find(s.command.Context(), s.api, s.namespace, name)
}

func (s *session) say(text string) {
	s.command.PrintErrln(plain.Text(text))
}

// streams are the command's own, on which a program's output arrives as it is, as with kubectl.
func (s *session) streams() genericiooptions.IOStreams {
	raw := func(w io.Writer) io.Writer {
		if filtered, is := w.(plain.Writer); is {
			return filtered.Raw
		}
		return w
	}
	return genericiooptions.IOStreams{In: s.command.InOrStdin(), Out: raw(s.command.OutOrStdout()), ErrOut: raw(s.command.ErrOrStderr())}
}

func (s *session) follower(options corev1.PodLogOptions) follow.Follower {
	return follow.Follower{API: s.api, Pods: s.pods, Options: options, Out: s.streams().Out, Say: s.say}
}
