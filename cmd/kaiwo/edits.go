package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// edit is a command that sets a field of some workloads.
type edit struct {
	verb, short, done string
	apply             func(work.Workload, context.Context, client.Writer) error
}

var edits = []edit{
	{"suspend", "End a job's or a service's pods and give its GPUs back, keeping its volumes", "suspended", work.Workload.Suspend},
	{"resume", "Put a suspended job or service back in its queue", "resumed", work.Workload.Resume},
	{"retry", "Run a job again from the start on the same volumes, ending it first if it runs", "runs again", work.Workload.Retry},
}

func (e edit) newCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	command := &cobra.Command{
		Use: e.verb + " NAME…", Short: e.short, Example: "  kaiwo " + e.verb + " train",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeNames(kubectl, math.MaxInt),
	}
	output := addFormatFlag(command)
	command.RunE = func(_ *cobra.Command, names []string) error {
		s, err := newSession(command, kubectl)
		if err != nil {
			return err
		}
		var errs []error
		for _, name := range names {
			errs = append(errs, e.applyTo(s, name, output))
		}
		return errors.Join(errs...)
	}
	return command
}

func (e edit) applyTo(s *session, name string, output *format) error {
	w, err := s.find(name)
	if err == nil {
		err = e.apply(w, s.command.Context(), s.api)
	}
	switch {
	case err != nil:
	case *output == asTable:
		_, err = fmt.Fprintln(s.command.OutOrStdout(), w, e.done)
	default:
		w.GetObjectKind().SetGroupVersionKind(kaiwo.GroupVersion.WithKind(w.Kind))
		if err = output.separate(s.command); err == nil {
			err = output.printObject(s.command, w.Object)
		}
	}
	return err
}
