// Command kaiwo is the operator, and a command line that also works as the kubectl plugin kubectl-kaiwo.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/doctor"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/rollout"
)

// The exit codes other than 0. The first is for a negative answer or a failed operator, the second for any other error.
const (
	exitFailed   = 1
	exitBadInput = 2
)

// errDoesNotFit ends the command with exit code 1 and no message of its own, since the report has been printed.
var errDoesNotFit = errors.New("a workload does not fit")

func main() {
	os.Exit(run(os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// run executes a command line, whose first element is the program's name, and returns the exit code.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "kaiwo",
		Short:         "Ask for GPUs by what the work needs, on clusters that run Kueue",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kaiwo"}
	}
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(plain.Writer{Raw: stdout})
	root.SetErr(plain.Writer{Raw: stderr})
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	kubectlFlags := genericclioptions.NewConfigFlags(true)
	kubectlFlags.AddFlags(root.PersistentFlags())

	failure := exitBadInput
	operator := newOperatorCommand(kubectlFlags)
	// Only the operator has anything to wind down; the other commands end at once on a signal.
	operator.PreRun = func(command *cobra.Command, _ []string) {
		command.SetContext(ctrl.SetupSignalHandler())
		failure = exitFailed
	}
	root.AddCommand(operator, newGPUsCommand(kubectlFlags), newExplainCommand(kubectlFlags), newPartitionCommand(kubectlFlags))
	root.AddCommand(newPreviewCommand(kubectlFlags), newDoctorCommand(kubectlFlags), newCleanupCommand(kubectlFlags), newVersionCommand())
	root.AddCommand(newRunCommand(kubectlFlags), newListCommand(kubectlFlags), newLogsCommand(kubectlFlags), newExecCommand(kubectlFlags))
	root.AddCommand(newSizeCommand(kubectlFlags))
	for _, edit := range edits {
		root.AddCommand(edit.newCommand(kubectlFlags))
	}
	completeFlags(root, kubectlFlags)

	err := root.Execute()
	switch code, isProgramsCode := errors.AsType[exitCodeError](err); {
	case err == nil:
		return 0
	case isProgramsCode:
		return int(code)
	case errors.Is(err, errDoesNotFit), errors.Is(err, doctor.ErrUnhealthy), errors.Is(err,
		rollout.ErrDegraded), errors.Is(err, errStillInUse):
		return exitFailed
	default:
		root.PrintErrln("error:", plain.Error(err))
		return failure
	}
}
