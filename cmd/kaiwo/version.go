package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stampedVersion is set by the linker in `make dist` and `make image`.
var stampedVersion string

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this binary",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			version := stampedVersion
			if build, known := debug.ReadBuildInfo(); known {
				version = cmp.Or(version, build.Main.Version)
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "kaiwo %s %s %s/%s\n",
				cmp.Or(version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
