// Command kaiwo is the operator, and a command line that also works as the kubectl plugin kubectl-kaiwo.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	ctrl "sigs.k8s.io/controller-runtime"
)

func main() {
	if err := newRootCommand().ExecuteContext(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kaiwo",
		Short:         "Ask for GPUs by what the work needs, on clusters that run Kueue",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	kubectlFlags := genericclioptions.NewConfigFlags(true)
	kubectlFlags.AddFlags(root.PersistentFlags())
	root.AddCommand(newOperatorCommand(kubectlFlags))
	return root
}
