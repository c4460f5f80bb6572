package mig

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"
)

// maxResourceName is the plugin's limit on the length of a resource's name, with its prefix.
const maxResourceName = 63

// pluginConfig is what one file says of the devices on offer. The zero value shares nothing.
type pluginConfig struct {
	strategy string
	// method is timeSlicing, mps or empty.
	method   string
	rename   bool
	replicas map[string]int64
}

// sharingSection is the section timeSlicing or mps. Only within it does the plugin mind the case of keys.
type sharingSection struct {
	RenameByDefault bool `json:"renameByDefault"`
	// The plugin refuses a file in which this is no boolean.
	FailRequestsGreaterThanOne bool             `json:"failRequestsGreaterThanOne"`
	Resources                  []sharedResource `json:"resources"`
}

type sharedResource struct {
	Name     string          `json:"name"`
	Rename   json.RawMessage `json:"rename"`
	Replicas int16           `json:"replicas"`
	Devices  json.RawMessage `json:"devices"`
}

// deviceChoice matches what the plugin takes for devices, which it checks and then ignores: all, a count, or a list of indexes and UUIDs.
var deviceChoice = regexp.MustCompile(`^(|"all"|[1-9]\d*|\[((null|\d+|"\d+(:\d+)?"|"(GPU|MIG)-[-GPU0-9a-fA-F/]{36,}"),?)*\])$`)

// parsePluginConfig reads one of the device plugin's files, and refuses those on which the plugin would exit.
func parsePluginConfig(text string) (pluginConfig, error) {
	var file struct {
		Version string
		Flags   pluginFlags
		Sharing struct{ TimeSlicing, MPS json.RawMessage }
		// The plugin checks this section and then ignores it.
		Resources struct {
			GPUs, MIG []struct{ Pattern, Name string }
		}
		IMEX struct {
			ChannelIDs []int
			Required   bool
		}
	}
	if err := decode(text, func(data []byte) error { return json.Unmarshal(data, &file) }); err != nil {
		return pluginConfig{}, err
	}
	config := pluginConfig{strategy: file.Flags.MIGStrategy}
	switch {
	case file.Version != "" && file.Version != "v1":
		return config, errors.New("it must have version: v1")
	case len(file.IMEX.ChannelIDs) > 0 && !slices.Equal(file.IMEX.ChannelIDs, []int{0}):
		return config, errors.New("imex.channelIDs must be [] or [0]")
	}
	if err := file.Flags.check(); err != nil {
		return config, err
	}
	for _, renamed := range slices.Concat(file.Resources.GPUs, file.Resources.MIG) {
		if renamed.Pattern == "" || !isResourceName(renamed.Name) {
			return config, errors.New("an item of resources needs a pattern and a valid name; the section has no effect, so remove it")
		}
	}
	if file.Sharing.TimeSlicing != nil {
		if err := config.share(timeSlicing, "timeSlicing", file.Sharing.TimeSlicing); err != nil {
			return config, err
		}
	}
	// With both sections the plugin takes MPS.
	if file.Sharing.MPS != nil && string(file.Sharing.MPS) != "null" {
		return config, config.share(mps, "mps", file.Sharing.MPS)
	}
	return config, nil
}

// share sets the config's sharing to that of one section.
func (c *pluginConfig) share(method, key string, data []byte) error {
	var section sharingSection
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &section); err != nil {
		return fmt.Errorf("in %s, %w", key, explain(err))
	}
	if len(section.Resources) == 0 {
		return fmt.Errorf("%s has no resources; list some, or remove it", key)
	}
	c.method, c.rename, c.replicas = method, section.RenameByDefault, map[string]int64{}
	for _, shared := range section.Resources {
		name, rename := withPrefix(shared.Name), ""
		switch earlier := c.replicas[name]; {
		case !isResourceName(name):
			return fmt.Errorf("%s has a resource with the name %.100q; give it one such as nvidia.com/gpu", key, shared.Name)
		case shared.Replicas < 2:
			return fmt.Errorf("%.100q has %d replicas; give it at least 2", shared.Name, shared.Replicas)
		case shared.Rename != nil && (json.Unmarshal(shared.Rename, &rename) != nil || !isResourceName(rename)):
			return fmt.Errorf("%.100q has the rename %.100s, which is no resource's name; remove it", shared.Name, shared.Rename)
		// The plugin would offer the larger number, and GPU Feature Discovery would label the first.
		case earlier > 0 && earlier != int64(shared.Replicas):
			return fmt.Errorf("%.100q has both %d and %d replicas; list it once", shared.Name, earlier, shared.Replicas)
		case !deviceChoice.Match(shared.Devices):
			return fmt.Errorf("%.100q has the devices %s; write all, or leave that out", shared.Name, shorten(string(shared.Devices)))
		}
		c.replicas[name] = int64(shared.Replicas)
	}
	return nil
}

// withPrefix returns the full name of a resource, which a config may give without nvidia.com/.
func withPrefix(name string) string { return prefix + strings.TrimPrefix(name, prefix) }

func isResourceName(name string) bool {
	return len(withPrefix(name)) <= maxResourceName && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, prefix))) == 0
}
