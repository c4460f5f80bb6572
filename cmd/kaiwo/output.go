package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

// format is the value of --output.
type format string

const (
	asTable format = "table"
	asJSON  format = "json"
	asYAML  format = "yaml"
)

func addFormatFlag(command *cobra.Command) *format {
	f := new(asTable)
	command.Flags().VarP(f, "output", "o", "One of table, json and yaml")
	return f
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "FORMAT" }

func (f *format) Set(value string) error {
	*f = format(value)
	if *f != asTable && *f != asJSON && *f != asYAML {
		return errors.New("must be table, json or yaml")
	}
	return nil
}

// print writes a report to standard output in this format.
func (f *format) print(command *cobra.Command, report fmt.Stringer) (err error) {
	var text []byte
	switch *f {
	case asJSON:
		text, err = plain.JSON(report)
	case asYAML:
		text, err = plain.YAML(report)
	default:
		text = []byte(report.String())
	}
	if err == nil {
		_, err = command.OutOrStdout().Write(text)
	}
	return err
}

// printObject writes a Kubernetes object, as YAML unless JSON is asked for.
func (f *format) printObject(command *cobra.Command, object runtime.Object) error {
	encode := plain.YAML
	if *f == asJSON {
		encode = plain.JSON
	}
	text, err := encode(object)
	if err == nil {
		_, err = command.OutOrStdout().Write(text)
	}
	return err
}

// separate writes what this format needs before one of several reports.
func (f *format) separate(command *cobra.Command) (err error) {
	if *f == asYAML {
		_, err = fmt.Fprintln(command.OutOrStdout(), "---")
	}
	return err
}

// note tells the user of an assumption or an omission. It writes to standard error, so that the output stays fit for scripts.
func note(command *cobra.Command, text string) {
	command.PrintErrln("note:", plain.Message(text))
}
