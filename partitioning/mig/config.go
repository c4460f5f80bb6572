package mig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// deviceFilter limits an entry to some kinds of card. Each id has the PCI device id in its upper 16 bits, and the vendor's in the lower.
type deviceFilter []uint64

func (f *deviceFilter) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil {
		items = []json.RawMessage{data}
	}
	for _, item := range items {
		// Without quotes, YAML has made a number of it.
		if text := strings.Trim(string(item), `"`); text != "" {
			id, err := strconv.ParseUint(text, 0, 32)
			if err != nil {
				return fmt.Errorf(`device-filter has %s; write PCI ids such as "0x233010DE"`, item)
			}
			*f = append(*f, id)
		}
	}
	return nil
}

// deviceList is the GPUs that an entry is for: all, or those with these indexes.
type deviceList struct {
	all     bool
	indexes []int64
}

func (l *deviceList) UnmarshalJSON(data []byte) error {
	l.all = string(data) == `"all"`
	if !l.all && (json.Unmarshal(data, &l.indexes) != nil || slices.ContainsFunc(l.indexes, func(i int64) bool { return i < 0 })) {
		return fmt.Errorf("devices is %s; write all, or a list such as [0, 1]", data)
	}
	return nil
}

// profileName matches a MIG profile such as 1g.10gb or 1c.3g.40gb+me. It captures the compute slices of a sub-divided instance,
// the instance's profile, its slices, its GB, and any suffix.
var profileName = regexp.MustCompile(`^(\dc\.)?(([1-8])g\.([1-9]\d{0,3})gb)([-+][a-z.,+-]*[a-z])?$`)

// parseMIGConfigs reads the manager's file. It checks every config, since the manager refuses the whole file if one is malformed.
func parseMIGConfigs(text string) (migConfigs, error) {
	var configs migConfigs
	if err := decode(text, &configs); err != nil {
		return configs, err
	}
	if configs.Version != "v1" {
		return configs, errors.New("it must have version: v1")
	}
	for _, name := range slices.Sorted(maps.Keys(configs.ByName)) {
		for _, e := range configs.ByName[name] {
			switch {
			case e.Enabled == nil || !e.Devices.all && e.Devices.indexes == nil:
				return configs, fmt.Errorf("an entry of %s lacks devices or mig-enabled", shorten(name))
			case !*e.Enabled && len(e.Instances) > 0:
				return configs, fmt.Errorf("an entry of %s has mig-devices, and mig-enabled: false", shorten(name))
			}
		}
	}
	return configs, nil
}

// decode reads YAML, and cuts an error down to the part that helps an admin.
func decode(text string, into any) error {
	if len(text) > maxFileBytes {
		return fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}
	if err := limits.CheckYAML([]byte(text)); err != nil {
		return err
	}
	err := yaml.Unmarshal([]byte(text), into)
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be this %.64s", cmp.Or(mismatch.Field, "the file"), mismatch.Value)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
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
