package mig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const (
	// maxFileBytes is the most that a ConfigMap holds.
	maxFileBytes = 1 << 20
	// maxQuotedBytes is the most of a file's text that a message repeats.
	maxQuotedBytes = 1024
)

// migConfigs is the MIG manager's config.yaml.
type migConfigs struct {
	Version string             `json:"version"`
	ByName  map[string][]entry `json:"mig-configs"`

	// source is namespace/name of the ConfigMap.
	source string
	// fromHardware is set if the manager made the file from what the node's driver offers.
	fromHardware bool
}

// entry is one item of a MIG config. It says what to make of some of a node's GPUs.
type entry struct {
	Filter  deviceFilter `json:"device-filter"`
	Devices deviceList   `json:"devices"`
	Enabled *bool        `json:"mig-enabled"`
	// Instances gives the count on each GPU, by profile.
	Instances map[string]uint8 `json:"mig-devices"`
}

// deviceList is the GPUs that an entry is for: all, or those with these indexes.
type deviceList struct {
	all     bool
	indexes []int64
}

func (l *deviceList) UnmarshalJSON(data []byte) error {
	l.all = string(data) == `"all"`
	if !l.all && json.Unmarshal(data, &l.indexes) != nil {
		return fmt.Errorf("devices is %s; write all, or a list such as [0, 1]", data)
	}
	return nil
}

// wellFormedProfile matches the names that the manager takes for a MIG profile while it reads the file, whether or not a card has them.
var wellFormedProfile = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([-+][A-Za-z][A-Za-z0-9.]*(,[A-Za-z][A-Za-z0-9.]*)*)?$`)

// parseMIGConfigs reads the manager's file. It checks every config, since the manager refuses the whole file if one is malformed.
func parseMIGConfigs(text string) (migConfigs, error) {
	var configs migConfigs
	if err := decode(text, func(data []byte) error {
		unknown, err := strictjson.UnmarshalStrict(data, &configs, strictjson.DisallowUnknownFields)
		if err == nil && len(unknown) > 0 {
			return fmt.Errorf("it has the %w; correct or remove that", unknown[0])
		}
		return err
	}); err != nil {
		return configs, err
	}
	switch {
	case configs.Version != "v1":
		return configs, errors.New("it must have version: v1")
	case len(configs.ByName) == 0:
		return configs, errors.New("it has no mig-configs")
	}
	for _, name := range slices.Sorted(maps.Keys(configs.ByName)) {
		if len(configs.ByName[name]) == 0 {
			return configs, fmt.Errorf("%s has no entries; add one, or remove it", shorten(name))
		}
		for _, e := range configs.ByName[name] {
			if problem := e.problem(); problem != "" {
				return configs, fmt.Errorf("an entry of %s %s", shorten(name), problem)
			}
		}
	}
	return configs, nil
}

// problem says why the manager would refuse the entry, or returns "".
func (e entry) problem() string {
	switch {
	case e.Enabled == nil || !e.Devices.all && e.Devices.indexes == nil:
		return "lacks devices or mig-enabled"
	case !*e.Enabled && len(e.Instances) > 0:
		return "has mig-devices, and mig-enabled: false"
	case *e.Enabled && e.Instances == nil:
		return "has mig-enabled: true, and no mig-devices"
	case len(e.Instances) > 0 && slices.Max(slices.Collect(maps.Values(e.Instances))) == 0:
		return "has only counts of 0; write mig-devices: {} for no instances"
	}
	for _, profile := range slices.Sorted(maps.Keys(e.Instances)) {
		if !wellFormedProfile.MatchString(profile) {
			return fmt.Sprintf("has %.100q, which is no MIG profile such as 1g.10gb", profile)
		}
	}
	return ""
}

// decode turns YAML into JSON for unmarshal to read, as NVIDIA's agents do. So a number stays one, even where text is wanted.
func decode(text string, unmarshal func([]byte) error) error {
	if len(text) > maxFileBytes {
		return fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}
	if err := limits.CheckYAML([]byte(text)); err != nil {
		return err
	}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = unmarshal(data)
	}
	if err != nil {
		return explain(err)
	}
	return nil
}

// explain cuts a decoder's error down to the part that helps an admin.
func explain(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be this %.64s", cmp.Or(mismatch.Field, "the file"), mismatch.Value)
	}
	return errors.New(shorten(err.Error()))
}

// shorten makes text from a ConfigMap fit for a message.
func shorten(text string) string {
	return limits.Text(text, maxQuotedBytes)
}

// namesIn lists the names of a ConfigMap's configs for a message.
func namesIn[T any](configs map[string]T) string {
	return shorten(fmt.Sprintf("%q", slices.Sorted(maps.Keys(configs))))
}
