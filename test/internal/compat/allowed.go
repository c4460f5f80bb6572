package main

import (
	_ "embed" // For the list of allowed changes.
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

const allowedFile = "test/internal/compat/allowed.yaml"

//go:embed allowed.yaml
var allowedYAML []byte

// exception is an entry of allowed.yaml.
type exception struct {
	Reason  string   `json:"reason"`
	Changes []string `json:"changes"`
}

// checkAllowed fails unless the incompatible changes are exactly those that the list allows, each with a reason.
func checkAllowed(changes []string, list []byte) error {
	var exceptions []exception
	if err := yaml.UnmarshalStrict(list, &exceptions); err != nil {
		return fmt.Errorf("reading %s: %w", allowedFile, err)
	}
	var (
		allowed  []string
		problems []error
	)
	for _, entry := range exceptions {
		if entry.Reason == "" {
			problems = append(problems, fmt.Errorf("%s gives no reason for %q", allowedFile, entry.Changes))
		}
		allowed = append(allowed, entry.Changes...)
	}
	for _, change := range allowed {
		if !slices.Contains(changes, change) {
			problems = append(problems, fmt.Errorf("%s allows a change that was not made: %q", allowedFile, change))
		}
	}
	for _, change := range slices.Sorted(slices.Values(changes)) {
		if !slices.Contains(allowed, change) {
			problems = append(problems, fmt.Errorf("incompatible with the release, and not in %s: %q", allowedFile, change))
		}
	}
	return errors.Join(problems...)
}
