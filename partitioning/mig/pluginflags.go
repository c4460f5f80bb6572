package mig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// pluginFlags is the section flags of a device plugin's config. Only the MIG strategy changes what is offered. The others are here because
// the plugin exits if one has the wrong type or an unknown value.
type pluginFlags struct {
	MIGStrategy, DeviceDiscoveryStrategy, MPSRoot, NVIDIADriverRoot, NVIDIADevRoot string
	FailOnInitError, GDRCopyEnabled, GDSEnabled, MOFEDEnabled, UseNodeFeatureAPI   bool

	Plugin struct {
		PassDeviceSpecs                                         bool
		DeviceListStrategy                                      oneOrMore
		DeviceIDStrategy, SharedDevicesAllocationPolicy         string
		CDIAnnotationPrefix, NVIDIACTKPath, ContainerDriverRoot string
	}
	GFD struct {
		Oneshot, NoTimestamp        bool
		SleepInterval               json.RawMessage
		OutputFile, MachineTypeFile string
	}
}

// oneOrMore is a string or a list of strings. An empty string stands for none.
type oneOrMore []string

func (l *oneOrMore) UnmarshalJSON(data []byte) error {
	if one := ""; json.Unmarshal(data, &one) == nil {
		*l = given(one)
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// given returns a flag's value as a list, which is empty if the flag is not set.
func given(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// check returns an error for a value that the plugin does not know.
func (f pluginFlags) check() error {
	for _, flag := range []struct {
		name          string
		values, known []string
	}{
		{"migStrategy", given(f.MIGStrategy), []string{noMIG, single, mixed}},
		{"deviceDiscoveryStrategy", given(f.DeviceDiscoveryStrategy), []string{"auto", "nvml", "tegra"}},
		{"deviceListStrategy", f.Plugin.DeviceListStrategy, []string{"envvar", "volume-mounts", "cdi-annotations", "cdi-cri"}},
		{"deviceIDStrategy", given(f.Plugin.DeviceIDStrategy), []string{"uuid", "index"}},
		{"sharedDevicesAllocationPolicy", given(f.Plugin.SharedDevicesAllocationPolicy), []string{"distributed", "packed"}},
	} {
		for _, value := range flag.values {
			if last := len(flag.known) - 1; !slices.Contains(flag.known, value) {
				return fmt.Errorf("%s is %.100q; write %s or %s", flag.name, value, strings.Join(flag.known[:last], ", "), flag.known[last])
			}
		}
	}
	if interval := f.GFD.SleepInterval; interval != nil && !isInterval(interval) {
		return fmt.Errorf("sleepInterval is %.100s; write a duration such as 60s", interval)
	}
	return nil
}

// isInterval says whether a JSON value is null, a number, a duration or the word infinite.
func isInterval(data []byte) bool {
	var text string
	if json.Unmarshal(data, new(float64)) == nil || json.Unmarshal(data, &text) == nil && text == "infinite" {
		return true
	}
	_, err := time.ParseDuration(text)
	return err == nil
}
