package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// completeNames completes the names of the namespace's workloads, for a command that takes so many at most.
func completeNames(kubectl *genericclioptions.ConfigFlags, most int) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) >= most:
			return nil, cobra.ShellCompDirectiveNoFileComp
		case strings.Contains(begun, "/"):
			return offer(workloadNames(command, kubectl, work.Workload.String), begun)
		}
		return offer(workloadNames(command, kubectl, work.Workload.GetName), begun)
	}
}

// completeKindsAndNames completes the namespace's workloads as KIND/NAME.
func completeKindsAndNames(kubectl *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		return offer(workloadNames(command, kubectl, work.Workload.String), begun)
	}
}

// completeFlags has a shell complete the values of the flags that name something, on every command that has such a flag.
func completeFlags(command *cobra.Command, kubectl *genericclioptions.ConfigFlags) {
	for name, values := range map[string]func(*cobra.Command) []string{
		"namespace": func(command *cobra.Command) []string { return namespaceNames(command, kubectl) },
		"context":   func(*cobra.Command) []string { return contextNames(kubectl) },
		"output":    func(*cobra.Command) []string { return []string{string(asTable), string(asJSON), string(asYAML)} },
		"vendor":    func(*cobra.Command) []string { return vendorNames() },
	} {
		// This fails only for a flag that the command lacks, or that it inherits with its completion.
		_ = command.RegisterFlagCompletionFunc(name, func(c *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
			return offer(values(c), begun)
		})
	}
	for _, inner := range command.Commands() {
		completeFlags(inner, kubectl)
	}
}

// offer returns the values that start with what has been typed. A shell has no use for an error, so after one there are just no values.
func offer(values []string, begun string) ([]string, cobra.ShellCompDirective) {
	values = slices.DeleteFunc(values, func(value string) bool { return !strings.HasPrefix(value, begun) })
	slices.Sort(values)
	return slices.Compact(values), cobra.ShellCompDirectiveNoFileComp
}

func workloadNames(command *cobra.Command, kubectl *genericclioptions.ConfigFlags, spell func(work.Workload) string) (names []string) {
	s, err := newSession(command, kubectl)
	if err != nil {
		return nil
	}
	workloads, _ := work.List(command.Context(), s.api, client.InNamespace(s.namespace))
	for _, w := range workloads {
		names = append(names, spell(w))
	}
	return names
}

func namespaceNames(command *cobra.Command, kubectl *genericclioptions.ConfigFlags) (names []string) {
	var namespaces corev1.NamespaceList
	if api, err := connect(command, kubectl); err != nil || api.List(command.Context(), &namespaces) != nil {
		return nil
	}
	for _, namespace := range namespaces.Items {
		names = append(names, namespace.Name)
	}
	return names
}

func contextNames(kubectl *genericclioptions.ConfigFlags) []string {
	config, _ := kubectl.ToRawKubeConfigLoader().RawConfig()
	return slices.Collect(maps.Keys(config.Contexts))
}

func vendorNames() (names []string) {
	for vendor := range anyVendor {
		names = append(names, string(vendor))
	}
	return names
}
