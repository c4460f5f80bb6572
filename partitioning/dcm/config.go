package dcm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

const rootKey = "gpu-config-profiles"

// config is DCM's config.json.
type config struct {
	Profiles map[string]*profile `json:"gpu-config-profiles"`
	// Misspelt is a root key that some guides give, and that DCM ignores.
	Misspelt map[string]json.RawMessage `json:"gpu-config-profile"`
}

type profile struct {
	SkippedGPUs struct {
		IDs []uint32 `json:"ids"`
	} `json:"skippedGPUs,omitzero"`
	Entries []entry `json:"profiles"`
}

type entry struct {
	Compute string `json:"computePartition"`
	Memory  string `json:"memoryPartition"`
	// GPUs counts them before partitioning. The newest DCM lets one entry leave it out and take the rest.
	GPUs uint32 `json:"numGPUsAssigned,omitempty"`
}

// parseConfig is as strict as DCM and no stricter: it ignores unknown keys, and refuses a name that stands twice.
func parseConfig(text string) (config, error) {
	var c config
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return c, fmt.Errorf("line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		return c, err
	}
	var names struct {
		Profiles map[string]json.RawMessage `json:"gpu-config-profiles"`
	}
	duplicates, err := strictjson.UnmarshalStrict([]byte(text), &names, strictjson.DisallowDuplicateFields)
	return c, errors.Join(append(duplicates, err)...)
}

// find explains a missing profile, with the JSON to use if it is under the wrong key.
func (c config) find(name string, gpus int64) (profile, error) {
	if found := c.Profiles[name]; found != nil {
		return *found, nil
	}
	misplaced, isMisplaced := c.Misspelt[name]
	if !isMisplaced {
		return profile{}, fmt.Errorf("has no profile %q under %q, only %q; add it, or correct profileName", name, rootKey, slices.Sorted(maps.Keys(c.Profiles)))
	}
	var corrected profile
	hint := ""
	if json.Unmarshal(misplaced, &corrected) != nil || len(corrected.Entries) == 0 {
		corrected, hint = uniform(infra.AMDLayout{Compute: "CPX", Memory: "NPS1"}, gpus), ", with the modes that you want"
	}
	return profile{}, fmt.Errorf(`has the profile %q under "gpu-config-profile", where DCM does not look; write {%q:{%s}}%s`, name, rootKey, member(name, corrected), hint)
}

// uniform states the count, which every generation of DCM accepts.
func uniform(layout infra.AMDLayout, gpus int64) profile {
	return profile{Entries: []entry{{Compute: layout.Compute, Memory: layout.Memory, GPUs: uint32(gpus)}}}
}

// nameOf names a uniform profile by its content, so that an entry never has to change.
func nameOf(p profile) string {
	return strings.ToLower(fmt.Sprintf("kaiwo-%s-%s-%d", p.Entries[0].Compute, p.Entries[0].Memory, p.Entries[0].GPUs))
}

func member(name string, p profile) string {
	text, _ := json.Marshal(map[string]profile{name: p}) // Strings and numbers always encode.
	return string(text[1 : len(text)-1])
}

// withProfile inserts a profile into a config that parses, and leaves every other byte as its author wrote it.
func withProfile(text, name string, p profile) (string, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return "", errors.New("it is not a JSON object")
	}
	top := int(decoder.InputOffset())
	for decoder.More() {
		key, err := decoder.Token()
		var value json.RawMessage
		if err = errors.Join(err, decoder.Decode(&value)); err != nil {
			return "", err
		}
		if key, _ := key.(string); !strings.EqualFold(key, rootKey) {
			continue
		}
		end := int(decoder.InputOffset())
		start := end - len(value)
		if bytes.HasPrefix(value, []byte("{")) {
			return insertMember(text, start+1, member(name, p)), nil
		}
		return text[:start] + "{" + member(name, p) + "}" + text[end:], nil // It was null.
	}
	return insertMember(text, top, fmt.Sprintf("%q: {%s}", rootKey, member(name, p))), nil
}

// insertMember puts a member first in the object whose brace ends at the offset, indented as the next one is.
func insertMember(text string, offset int, added string) string {
	rest := strings.TrimLeft(text[offset:], " \t\r\n")
	if !strings.HasPrefix(rest, "}") {
		added += ","
	}
	return text[:len(text)-len(rest)] + added + text[offset:]
}
