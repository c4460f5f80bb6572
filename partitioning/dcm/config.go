package dcm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const rootKey = "gpu-config-profiles"

const (
	// maxFileBytes is the most that a ConfigMap holds.
	maxFileBytes = 1 << 20
	// maxQuotedBytes is the most of a file's text that a message repeats.
	maxQuotedBytes = 1024
)

// config is DCM's config.json.
type config struct {
	Profiles map[string]*profile `json:"gpu-config-profiles"`
	// Misspelt is a root key that some guides give, and that DCM ignores.
	Misspelt json.RawMessage `json:"gpu-config-profile"`
	// Services matter here only because DCM refuses a file in which they are malformed.
	Services struct {
		Names []string `json:"names"`
	} `json:"gpuClientSystemdServices"`
}

// profile is one of the named profiles in DCM's file.
type profile struct {
	SkippedGPUs struct {
		IDs []uint32 `json:"ids"`
	} `json:"skippedGPUs,omitzero"`
	Entries []entry `json:"profiles"`
}

// entry gives some of a node's GPUs one compute mode and one memory mode.
type entry struct {
	Compute string `json:"computePartition"`
	Memory  string `json:"memoryPartition"`
	// GPUs is the number of physical GPUs. The newest DCM lets one entry leave it out, and gives that entry the rest.
	GPUs uint32 `json:"numGPUsAssigned,omitempty"`
}

// parseConfig reads DCM's file, and is exactly as strict as DCM: it ignores unknown keys, and refuses two profiles of one name.
func parseConfig(text string) (config, error) {
	var c config
	if len(text) > maxFileBytes {
		return c, fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return c, errors.New(limits.Text(rewordError(text, err).Error(), maxQuotedBytes))
	}
	for _, root := range rootFields(text) {
		seen := map[string]bool{}
		for _, f := range fieldsOf(text[root.start:root.end]) {
			if seen[f.key] {
				return c, fmt.Errorf("line %d: the profile %.100q stands twice", lineOf(text, int64(root.start+f.start+1)), f.key)
			}
			seen[f.key] = true
		}
	}
	return c, nil
}

// rewordError rewords an error of the JSON decoder for an admin, since that speaks of byte offsets and Go types.
func rewordError(text string, err error) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it is missing or empty")
	}
	if strings.HasPrefix(text, "\uFEFF") {
		return errors.New("it starts with a byte order mark; save it as UTF-8 without one")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w; it must be plain JSON, without comments or trailing commas", lineOf(text, syntax.Offset), err)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	wanted := map[reflect.Kind]string{
		reflect.Uint32: "a whole number, without quotes or a point", reflect.String: "text in quotes", reflect.Slice: "a list",
	}
	key := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
	return fmt.Errorf("line %d: %s has a JSON %s where DCM wants %s", lineOf(text, mismatch.Offset),
		cmp.Or(key, "the file"), mismatch.Value, cmp.Or(wanted[mismatch.Type.Kind()], "an object"))
}

// lineOf returns the line of the last byte that was read.
func lineOf(text string, read int64) int {
	return 1 + strings.Count(text[:max(read-1, 0)], "\n")
}

// field is a key of a JSON object, with the byte offsets of its value.
type field struct {
	key        string
	start, end int
}

// fieldsOf lists the fields of a valid JSON text in order, repeated keys included. Anything but an object has none.
func fieldsOf(text string) []field {
	decoder := json.NewDecoder(strings.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	var found []field
	for decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			break
		}
		end := int(decoder.InputOffset())
		found = append(found, field{key, end - len(value), end})
	}
	return found
}

// rootFields finds the fields that hold the profiles. As for encoding/json, their key may be in any letter case, and may be repeated.
func rootFields(text string) []field {
	return slices.DeleteFunc(fieldsOf(text), func(f field) bool { return !strings.EqualFold(f.key, rootKey) })
}

// find returns the profile of that name. If it is only under the misspelt root key, the error gives the JSON to write instead.
func (c config) find(name string, gpus int64) (profile, error) {
	if found := c.Profiles[name]; found != nil {
		return *found, nil
	}
	var misplaced map[string]json.RawMessage
	if json.Unmarshal(c.Misspelt, &misplaced) != nil || misplaced[name] == nil {
		return profile{}, fmt.Errorf("has no profile %q under %q, only %s; add it, or correct profileName",
			name, rootKey, limits.Text(fmt.Sprintf("%q", slices.Sorted(maps.Keys(c.Profiles))), maxQuotedBytes))
	}
	var corrected profile
	hint := ""
	if json.Unmarshal(misplaced[name], &corrected) != nil || len(corrected.Entries) == 0 {
		corrected, hint = uniformProfile(infra.AMDLayout{Compute: "CPX", Memory: "NPS1"}, gpus), ", with the modes that you want"
	}
	return profile{}, fmt.Errorf(`has the profile %q under "gpu-config-profile", where DCM does not look; write {%q:{%s}}%s`,
		name, rootKey, limits.Text(jsonMember(name, corrected), maxQuotedBytes), hint)
}

// uniformProfile gives all GPUs the same modes. It states their number, because older releases of DCM demand that.
func uniformProfile(layout infra.AMDLayout, gpus int64) profile {
	return profile{Entries: []entry{{Compute: layout.Compute, Memory: layout.Memory, GPUs: uint32(gpus)}}}
}

// generatedName names a uniform profile by its content, so that an entry that Kaiwo has added never has to change.
func generatedName(p profile) string {
	return strings.ToLower(fmt.Sprintf("kaiwo-%s-%s-%d", p.Entries[0].Compute, p.Entries[0].Memory, p.Entries[0].GPUs))
}

// jsonMember returns a profile as a member of a JSON object: "name":{...}.
func jsonMember(name string, p profile) string {
	text, _ := json.Marshal(map[string]profile{name: p}) // Strings and numbers always encode.
	return string(text[1 : len(text)-1])
}

// withProfile inserts a profile into a config that parses, and leaves every other byte as its author wrote it.
func withProfile(text, name string, p profile) (string, error) {
	roots := rootFields(text)
	if len(roots) == 0 {
		brace := strings.Index(text, "{")
		if brace < 0 {
			return "", errors.New("it is not a JSON object")
		}
		return insertMember(text, brace+1, fmt.Sprintf("%q: {%s}", rootKey, jsonMember(name, p))), nil
	}
	switch last := roots[len(roots)-1]; {
	case text[last.start] == '{':
		return insertMember(text, last.start+1, jsonMember(name, p)), nil
	case len(roots) == 1:
		return text[:last.start] + "{" + jsonMember(name, p) + "}" + text[last.end:], nil // It was null.
	default:
		// This null cancels the profiles before it, and must go on doing so.
		return fmt.Sprintf("%s, %q: {%s}%s", text[:last.end], rootKey, jsonMember(name, p), text[last.end:]), nil
	}
}

// insertMember puts a member first in the object whose brace ends at the offset, indented as the next one is.
func insertMember(text string, offset int, added string) string {
	rest := strings.TrimLeft(text[offset:], " \t\r\n")
	if !strings.HasPrefix(rest, "}") {
		added += ","
	}
	return text[:len(text)-len(rest)] + added + text[offset:]
}
