package main

import (
	"fmt"
	"os"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// loadSettings gives the defaults if no file is named.
func loadSettings(file string) (settings.Settings, error) {
	if file == "" {
		return settings.Default(), nil
	}
	text, err := os.ReadFile(file) //nolint:gosec // The user names the file.
	if err != nil {
		return settings.Settings{}, fmt.Errorf("reading the settings: %w", err)
	}
	s, err := settings.Parse(text)
	if err != nil {
		return settings.Settings{}, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}
