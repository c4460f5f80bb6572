package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/explain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/query"
)

type explainOptions struct {
	source

	files  []string
	output *format
}

func newExplainCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	o := &explainOptions{source: source{kubectl: kubectl}}
	command := &cobra.Command{
		Use:   "explain (-f FILE | KIND/NAME...)",
		Short: "Show which GPUs a workload gets, and why each other pool lost",
		Long: `Show which GPUs a KaiwoJob, a KaiwoService or an annotated object gets, and why each
other pool lost. Nothing is changed.

COUNT and WASTE are per replica, and ROOM is how many replicas could start now.
The exit code is 0 if all fit, 1 if one does not, and 2 for bad input.`,
		Example: `  kaiwo explain -f job.yaml
  kaiwo explain -f job.yaml --nodes nodes.yaml
  kaiwo explain kaiwojob/train -n research`,
		Args: o.check, RunE: o.run, ValidArgsFunction: completeKindsAndNames(kubectl),
	}
	command.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "A `FILE` of manifests; may be repeated, - is standard input")
	o.addFlags(command)
	o.output = addFormatFlag(command)
	return command
}

// check refuses arguments that make no sense, and says what was probably meant.
func (o *explainOptions) check(_ *cobra.Command, names []string) error {
	fromStdin := slices.DeleteFunc(slices.Concat(o.files, o.nodeFiles), func(name string) bool { return name != manifest.Stdin })
	switch {
	case len(names) == 0 && len(o.files) == 0:
		return errors.New("say what to explain: -f FILE, or KIND/NAME for a live workload")
	case len(names) > 0 && len(o.files) > 0:
		return fmt.Errorf("give either -f or KIND/NAME; if %s is a file, it needs a -f of its own", names[0])
	case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(strings.Join(names, ""))):
		return fmt.Errorf("%s looks like a file; put -f before it", names[len(names)-1])
	case len(names) > 0 && o.offline():
		return errors.New("KIND/NAME needs a cluster; with --nodes, give the workload as -f FILE")
	case len(names) == 1 && !strings.Contains(names[0], "/"):
		return fmt.Errorf("%s is not KIND/NAME, such as kaiwojob/train", names[0])
	case len(fromStdin) > 1:
		return errors.New("only one file can be standard input")
	}
	return nil
}

func (o *explainOptions) run(command *cobra.Command, names []string) error {
	namespace, err := o.namespace()
	if err != nil {
		return err
	}
	var subjects []explain.Subject
	if len(names) > 0 {
		subjects, err = o.liveSubjects(names, namespace)
	} else {
		subjects, err = o.savedSubjects(command.InOrStdin(), namespace)
	}
	if err != nil {
		return err
	}
	report, skipped, err := o.explain(command, subjects)
	if err != nil {
		return err
	}
	if len(skipped) > 0 {
		note(command, "skipped "+someOf(skipped))
	}
	if len(report) == 0 {
		note(command, "nothing to explain: found no KaiwoJob, no KaiwoService and no workload with the annotation "+keys.GPUResources)
	}
	if err := o.output.print(command, report); err != nil {
		return err
	}
	if !report.AllFit() {
		return errDoesNotFit
	}
	return nil
}

// explain solves the subjects here, or has the operator do so if the user may not read the cluster.
func (s *source) explain(command *cobra.Command, subjects []explain.Subject) (report explain.Report, skipped []explain.Subject, err error) {
	state, err := s.loadOrAsk(command, explain.Mentions(subjects), func(api client.Writer) (err error) {
		report, skipped, err = query.Explain(command.Context(), api, subjects)
		return err
	})
	if state != nil {
		return explain.New(state, subjects)
	}
	return report, skipped, err
}

// savedSubjects reads the objects to explain from the files of --filename.
func (o *explainOptions) savedSubjects(stdin io.Reader, namespace string) ([]explain.Subject, error) {
	objects, err := manifest.Read(o.files, stdin)
	if err != nil {
		return nil, err
	}
	subjects, problems := make([]explain.Subject, len(objects)), make([]error, len(objects))
	for i, object := range objects {
		subjects[i], problems[i] = explain.FromFile(object, namespace)
	}
	return subjects, errors.Join(problems...)
}

// liveSubjects reads the objects to explain from the cluster. It finds them as kubectl get does, so short names and plurals work.
func (o *explainOptions) liveSubjects(names []string, namespace string) ([]explain.Subject, error) {
	var subjects []explain.Subject
	err := resource.NewBuilder(o.kubectl).Unstructured().NamespaceParam(namespace).DefaultNamespace().
		ResourceTypeOrNameArgs(false, names...).Do().
		Visit(func(found *resource.Info, err error) error {
			if err != nil {
				return err
			}
			subject, err := explain.FromCluster(found.Object.(*unstructured.Unstructured))
			subjects = append(subjects, subject)
			return err
		})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	return subjects, err
}

// someOf names the first few subjects, and counts the rest.
func someOf(subjects []explain.Subject) string {
	const shown = 5
	var names []string
	for _, subject := range subjects[:min(len(subjects), shown)] {
		names = append(names, subject.String())
	}
	if len(subjects) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(subjects)-shown)
	}
	return strings.Join(names, ", ")
}
