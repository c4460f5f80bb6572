package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
)

// helpWith returns the help of a program with the subcommand `partition status`, which define sets up.
func helpWith(define func(status *cobra.Command)) helpFunc {
	return func(subcommands []string) (string, error) {
		root, partition := &cobra.Command{Use: "kaiwo"}, &cobra.Command{Use: "partition"}
		status := &cobra.Command{Use: "status", Run: func(*cobra.Command, []string) {}}
		define(status)
		partition.AddCommand(status)
		root.AddCommand(partition)
		var help strings.Builder
		root.SetOut(&help)
		root.SetArgs(append(subcommands[:len(subcommands):len(subcommands)], "--help"))
		err := root.Execute()
		return help.String(), err
	}
}

func TestCompareCommands(t *testing.T) {
	const flag = "kaiwo partition status --output: "
	released := helpWith(func(c *cobra.Command) { c.Flags().StringP("output", "o", "table", "The format,\non two lines") })
	for want, define := range map[string]func(*cobra.Command){
		"": func(c *cobra.Command) {
			c.Flags().StringP("output", "o", "table", "Other words")
			c.Flags().Bool("watch", false, "A new flag")
		},
		"kaiwo partition status: command removed":   func(c *cobra.Command) { c.Use = "progress" },
		flag + "flag removed":                       func(c *cobra.Command) { c.Flags().StringP("format", "o", "table", "") },
		flag + "shorthand changed from -o to none":  func(c *cobra.Command) { c.Flags().String("output", "table", "") },
		flag + "default changed from table to json": func(c *cobra.Command) { c.Flags().StringP("output", "o", "json", "") },
		flag + "type changed from string to none\n" + flag + "default changed from table to none": func(c *cobra.Command) {
			c.Flags().BoolP("output", "o", false, "Whether to print")
		},
	} {
		t.Run(want, func(t *testing.T) {
			g := NewWithT(t)
			changes, err := compareCommands(released, helpWith(define))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(strings.Join(changes, "\n")).To(Equal(want))
		})
	}
}

func TestCompareCommandsFailsOnHelpThatItCannotRead(t *testing.T) {
	prose := func([]string) (string, error) { return "Kaiwo has flags.", nil }
	NewWithT(t).Expect(compareCommands(prose, prose)).Error().To(MatchError(ContainSubstring("format")))
}
