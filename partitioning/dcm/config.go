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
)

const rootKey = "gpu-config-profiles"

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
		return c, explain(text, err)
	}
	for _, root := range rootsOf(text) {
		seen := map[string]bool{}
		for _, f := range fieldsOf(text[root.start:root.end]) {
			if seen[f.key] {
				return c, fmt.Errorf("line %d: the profile %q stands twice", lineOf(text, int64(root.start+f.start+1)), f.key)
			}
			seen[f.key] = true
		}
	}
	return c, nil
}

// explain rewords the decoder's error, which speaks of offsets and Go types.
func explain(text string, err error) error {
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
	wanted := map[reflect.Kind]string{reflect.Uint32: "a whole number, without quotes or a point", reflect.String: "text in quotes", reflect.Slice: "a list"}
	return fmt.Errorf("line %d: %s has a JSON %s where DCM wants %s", lineOf(text, mismatch.Offset),
		cmp.Or(mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:], "the file"), mismatch.Value, cmp.Or(wanted[mismatch.Type.Kind()], "an object"))
}

// lineOf returns the line of the last byte that was read.
func lineOf(text string, read int64) int {
	return 1 + strings.Count(text[:max(read-1, 0)], "\n")
}

// field is a key of a JSON object, and where its value stands.
type field struct {
	key        string
	start, end int
}

// fieldsOf takes valid JSON. Anything but an object has no fields.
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

// rootsOf finds the root key as encoding/json does: in any letter case, and any number of times.
func rootsOf(text string) []field {
	return slices.DeleteFunc(fieldsOf(text), func(f field) bool { return !strings.EqualFold(f.key, rootKey) })
}

// find explains a missing profile, with the JSON to use if it is under the wrong key.
func (c config) find(name string, gpus int64) (profile, error) {
	if found := c.Profiles[name]; found != nil {
		return *found, nil
	}
	var misplaced map[string]json.RawMessage
	if json.Unmarshal(c.Misspelt, &misplaced) != nil || misplaced[name] == nil {
		return profile{}, fmt.Errorf("has no profile %q under %q, only %q; add it, or correct profileName", name, rootKey, slices.Sorted(maps.Keys(c.Profiles)))
	}
	var corrected profile
	hint := ""
	if json.Unmarshal(misplaced[name], &corrected) != nil || len(corrected.Entries) == 0 {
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
	roots := rootsOf(text)
	if len(roots) == 0 {
		brace := strings.Index(text, "{")
		if brace < 0 {
			return "", errors.New("it is not a JSON object")
		}
		return insertMember(text, brace+1, fmt.Sprintf("%q: {%s}", rootKey, member(name, p))), nil
	}
	switch last := roots[len(roots)-1]; {
	case text[last.start] == '{':
		return insertMember(text, last.start+1, member(name, p)), nil
	case len(roots) == 1:
		return text[:last.start] + "{" + member(name, p) + "}" + text[last.end:], nil // It was null.
	default:
		// This null cancels the profiles before it, and must go on doing so.
		return fmt.Sprintf("%s, %q: {%s}%s", text[:last.end], rootKey, member(name, p), text[last.end:]), nil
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
