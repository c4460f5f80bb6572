package main

import (
	"fmt"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// loadSettings reads and checks a settings file. Without a file, it returns the defaults.
func loadSettings(file string) (settings.Settings, error) {
	if file == "" {
		return settings.Default(), nil
	}
	text, err := manifest.ReadText(file)
	if err != nil {
		return settings.Settings{}, fmt.Errorf("reading the settings: %w", err)
	}
	documents := manifest.Documents(text)
	if len(documents) == 0 {
		return settings.Default(), nil
	}
	if len(documents) > 1 {
		return settings.Settings{}, fmt.Errorf("%s: a second document starts at line %d; the settings must be one", file, documents[1].Line)
	}
	s, err := settings.Parse(documents[0].InPlace(), inspect.Vendors())
	if err != nil {
		return settings.Settings{}, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}
