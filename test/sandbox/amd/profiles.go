package amd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	strictjson "sigs.k8s.io/json"
)

// profile is one entry under gpu-config-profiles in DCM's configuration file.
type profile struct {
	SkippedGPUs struct {
		IDs []int `json:"ids"`
	} `json:"skippedGPUs"`
	Entries []struct {
		Compute string `json:"computePartition"`
		Memory  string `json:"memoryPartition"`
		GPUs    uint32 `json:"numGPUsAssigned"`
	} `json:"profiles"`
}

// wantedModes returns each GPU's mode under a profile in DCM's file, or the outcome with which DCM refuses it.
func wantedModes(file, name string, present []mode, generation Generation) ([]mode, *outcome) {
	var config struct {
		Profiles map[string]profile `json:"gpu-config-profiles"`
	}
	if err := json.Unmarshal([]byte(file), &config); err != nil {
		return nil, &outcome{invalidJSON, "Invalid JSON in the ConfigMap"}
	}
	if generation != GenerationA {
		if repeats, _ := strictjson.UnmarshalStrict([]byte(file), &config, strictjson.DisallowDuplicateFields); len(repeats) > 0 {
			return nil, &outcome{"DuplicateProfileExists", "Two profiles have the same name"}
		}
	}
	chosen, found := config.Profiles[name]
	if !found {
		return nil, &outcome{"NonExistentProfile", "Profile does not exist in the ConfigMap"}
	}
	modes, err := chosen.assign(present, generation)
	if err != nil {
		return nil, &outcome{invalidProfile, err.Error()}
	}
	return modes, nil
}

// assign returns each GPU's mode under the profile. Its entries take the GPUs in order, and a skipped GPU keeps its present mode.
func (p profile) assign(present []mode, generation Generation) ([]mode, error) {
	skipped := p.SkippedGPUs.IDs
	if slices.ContainsFunc(skipped, func(id int) bool { return id < 0 || id >= len(present) }) {
		return nil, fmt.Errorf("a skipped GPU is not among the node's %d", len(present))
	}
	spare := len(present) - len(skipped)
	var omitted int
	for _, entry := range p.Entries {
		spare -= int(entry.GPUs)
		if entry.GPUs == 0 {
			omitted++
		}
	}
	takesRest := generation == GenerationC && omitted == 1 && spare > 0
	if spare != 0 && !takesRest || generation == GenerationC && omitted > 1 {
		return nil, fmt.Errorf("assigned and skipped GPUs do not add up to the node's %d", len(present))
	}

	var queue []mode
	for _, entry := range p.Entries {
		wanted := mode{entry.Compute, entry.Memory}
		if !wanted.knownTo(generation) || entry.Memory != p.Entries[0].Memory {
			return nil, fmt.Errorf("%s-%s is unknown, or differs from the other entries in its memory mode", entry.Compute, entry.Memory)
		}
		queue = append(queue, slices.Repeat([]mode{wanted}, cmp.Or(int(entry.GPUs), spare))...)
	}
	modes := slices.Clone(present)
	for id := range modes {
		if !slices.Contains(skipped, id) && len(queue) > 0 {
			modes[id], queue = queue[0], queue[1:]
		}
	}
	return modes, nil
}

// knownTo reports whether that generation of DCM accepts the mode's names.
func (m mode) knownTo(generation Generation) bool {
	return upToEightWays[m.compute] > 0 &&
		(slices.Contains([]string{"NPS1", "NPS2", "NPS4"}, m.memory) || m.memory == "NPS8" && generation == GenerationC)
}
