package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// helpFunc returns what a program prints for --help after the given subcommands.
type helpFunc func(subcommands []string) (string, error)

func helpOf(ctx context.Context, binary string) helpFunc {
	return func(subcommands []string) (string, error) {
		command := exec.CommandContext(ctx, binary, slices.Concat(subcommands, []string{"--help"})...)
		output, err := command.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w", command, err)
		}
		return string(output), nil
	}
}

// compareCommands lists the subcommands and flags that a Cobra program has lost or changed.
// It reads the help text, which is all that a released binary tells about itself.
func compareCommands(released, current helpFunc) ([]string, error) {
	var changes changeList
	err := changes.compareCommand(nil, released, current)
	return changes, err
}

func (c *changeList) compareCommand(path []string, released, current helpFunc) error {
	before, err := readUsage(released, path)
	if err != nil {
		return err
	}
	after, err := readUsage(current, path)
	if err != nil {
		return err
	}
	where := strings.Join(slices.Concat([]string{"kaiwo"}, path), " ")
	for name, was := range before.flags {
		is, kept := after.flags[name]
		if !kept {
			c.add(where+" "+name, "flag removed")
			continue
		}
		if was.shorthand != "" {
			c.mustStay(where+" "+name, "shorthand", was.shorthand, is.shorthand)
		}
		c.mustStay(where+" "+name, "type", was.valueType, is.valueType)
		c.mustStay(where+" "+name, "default", was.defaultValue, is.defaultValue)
	}
	for _, name := range before.subcommands {
		if !slices.Contains(after.subcommands, name) {
			c.add(where+" "+name, "command removed")
		} else if err := c.compareCommand(slices.Concat(path, []string{name}), released, current); err != nil {
			return err
		}
	}
	return nil
}

// usage is what the help text of one command offers.
type usage struct {
	subcommands []string
	flags       map[string]flagUsage
}

type flagUsage struct {
	shorthand, valueType, defaultValue string
}

var (
	subcommandList = regexp.MustCompile(`(?m)^Available Commands:\n((?:  .*\n)+)`)
	// flagEntry matches a line such as `  -o, --output FORMAT   One of these (default table)`, with its continuation lines.
	flagEntry   = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)(?: (\S+))?(.*(?:\n {8,}.*)*)`)
	flagDefault = regexp.MustCompile(`\(default (.*)\)$`)
)

func readUsage(help helpFunc, path []string) (usage, error) {
	text, err := help(path)
	if err != nil {
		return usage{}, err
	}
	found := usage{flags: map[string]flagUsage{}}
	if list := subcommandList.FindStringSubmatch(text); list != nil {
		for line := range strings.Lines(list[1]) {
			found.subcommands = append(found.subcommands, strings.Fields(line)[0])
		}
	}
	for _, entry := range flagEntry.FindAllStringSubmatch(text, -1) {
		flag := flagUsage{shorthand: entry[1], valueType: entry[3]}
		if value := flagDefault.FindStringSubmatch(entry[4]); value != nil {
			flag.defaultValue = strings.Trim(value[1], `"`)
		}
		found.flags[entry[2]] = flag
	}
	if _, listed := found.flags["--help"]; !listed {
		return usage{}, fmt.Errorf("the help of %q lists no --help, so its format is not the expected one", path)
	}
	return found, nil
}
