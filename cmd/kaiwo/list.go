package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/listing"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/query"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// relistInterval is the least time between two readings under --watch.
const relistInterval = 2 * time.Second

type listOptions struct {
	kubectl                   *genericclioptions.ConfigFlags
	everywhere, ended, follow bool
	selector                  string
	output                    *format
}

func newListCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	o := &listOptions{kubectl: kubectl}
	command := &cobra.Command{
		Use:   "list",
		Short: "List the jobs and services that run or wait",
		Long: `List the KaiwoJobs and KaiwoServices that run or wait, and any service that has failed.

GPUS are those of all pods together, and are chosen only after a download. PLACE is among all
that waits in the same ClusterQueue, also for other GPUs;
` + "`kaiwo explain`" + ` gives the place for the GPUs themselves.`,
		Example: `  kaiwo list
  kaiwo list -A --watch`,
		Args: cobra.NoArgs, RunE: o.run, ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().BoolVarP(&o.everywhere, "all-namespaces", "A", false, "List those of every namespace")
	command.Flags().BoolVarP(&o.ended, "all", "a", false, "Also list those that have ended")
	command.Flags().BoolVarP(&o.follow, "watch", "w", false, "Then list each again when it changes")
	command.Flags().StringVarP(&o.selector, "selector", "l", "", "Only those with some labels, as a `SELECTOR` such as team=a")
	o.output = addFormatFlag(command)
	return command
}

func (o *listOptions) run(command *cobra.Command, _ []string) error {
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	s, err := newSession(command, o.kubectl)
	if err != nil {
		return err
	}
	if o.everywhere {
		s.namespace = ""
	}
	scope := []client.ListOption{client.InNamespace(s.namespace), client.MatchingLabelsSelector{Selector: selector}}
	report, err := o.read(s, scope, listing.Report{})
	if err != nil {
		return err
	}
	if len(report.Items) == 0 && *o.output == asTable {
		note(command, "nothing runs or waits; --all also lists what has ended, and -A other namespaces")
	} else if err := o.output.print(command, report); err != nil {
		return err
	}
	if !o.follow {
		return nil
	}
	return o.watch(s, scope, report)
}

// watch prints what changes after a first report. As with kubectl, a table has its headings once.
func (o *listOptions) watch(s *session, scope []client.ListOption, report listing.Report) (err error) {
	headed := report
	for range work.Changes(s.command.Context(), s.api, scope...) {
		earlier := report
		if report, err = o.read(s, scope, earlier); err != nil {
			return err
		}
		if changed := report.Since(earlier); len(changed.Items) > 0 {
			if err = o.output.separate(s.command); err == nil {
				err = o.output.print(s.command, changed.Below(headed))
			}
			if err != nil {
				return err
			}
			if len(headed.Items) == 0 {
				headed = changed
			}
		}
		time.Sleep(relistInterval)
	}
	return nil
}

// read makes the report. It keeps the workloads of an earlier one that have ended since, so that their end is seen.
func (o *listOptions) read(s *session, scope []client.ListOption, earlier listing.Report) (listing.Report, error) {
	workloads, err := work.List(s.command.Context(), s.api, scope...)
	if err != nil {
		return listing.Report{}, err
	}
	workloads = slices.DeleteFunc(workloads, func(w work.Workload) bool { return !o.ended && isOver(w) && !earlier.Has(w) })
	var places map[string]int
	if slices.ContainsFunc(workloads, func(w work.Workload) bool { return w.Status.Status == kaiwo.StatePending && !w.Spec.Suspend }) {
		if places, err = s.places(); err != nil {
			note(s.command, fmt.Sprintf("the places in line are unknown: %v", err))
		}
	}
	return listing.New(workloads, places, o.everywhere, time.Now()), nil
}

// isOver says whether a workload has come to its end. A service that has failed has not: it is down, and waits for its owner.
func isOver(w work.Workload) bool {
	return w.Finished() && (w.Kind == work.JobKind || w.Status.Status != kaiwo.StateFailed)
}

// places returns where the waiting workloads stand in line. That depends on other namespaces, which a user of one may not read.
func (s *session) places() (map[string]int, error) {
	if s.namespace != "" {
		return query.Places(s.command.Context(), s.api, s.namespace)
	}
	state, err := cluster.FromAPI(s.command.Context(), s.api, nil, cluster.Mentions{})
	if err != nil {
		return nil, err
	}
	return state.Snapshot().PlacesIn(""), nil
}
