package dcm

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

func withEntry(fields string) string {
	return "{\"gpu-config-profiles\": {\n\"a\": {\"profiles\": [\n{" + fields + "}]}}}"
}

func TestParseConfigAcceptsWhatDCMDoes(t *testing.T) {
	for text, want := range map[string][]string{
		`{}`:                             nil,
		`{"gpu-config-profiles": null}`:  nil,
		`{"gpu-config-profile": "text"}`: nil,
		`{"note": 1, "note": 2, "gpu-config-profiles": {"a": {"partitions": 8}}}`: {"a"},
		`{"GPU-Config-Profiles": {"a": {}, "A": null}}`:                           {"A", "a"},
		`{"gpu-config-profiles": {"a": {}}, "gpu-config-profiles": {"b": {}}}`:    {"a", "b"},
		withEntry(`"numGPUsAssigned": null, "numGPUsAssigned": 8`):                {"a"},
	} {
		parsed, err := parseConfig(text)
		if got := slices.Sorted(maps.Keys(parsed.Profiles)); err != nil || !slices.Equal(got, want) {
			t.Errorf("parseConfig(%q) has %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestParseConfigNamesWhatDCMRefuses(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                               "it is missing or empty",
		"\uFEFF{}":                          "byte order mark",
		"// profiles\n{}":                   "line 1: invalid character '/'",
		"{\"a\": \"open\n}":                 "line 1: invalid character",
		"[]":                                "line 1: the file has a JSON array where DCM wants an object",
		withEntry(`"numGPUsAssigned": 8,`):  "without comments or trailing commas",
		withEntry(`"numGPUsAssigned": "8"`): "line 3: numGPUsAssigned has a JSON string where DCM wants a whole number",
		withEntry(`"numGPUsAssigned": 8.0`): "line 3: numGPUsAssigned has a JSON number 8.0 where",
		withEntry(`"numGPUsAssigned": -1`):  "line 3: numGPUsAssigned has a JSON number -1 where",
		withEntry(`"memoryPartition": 4`):   "memoryPartition has a JSON number where DCM wants text in quotes",
		`{"gpuClientSystemdServices": {"names": "gpuagent"}}`: "names has a JSON string where DCM wants a list",
		"{\"gpu-config-profiles\": {\"a\": {},\n\"a\": {}}}":  `line 2: the profile "a" stands twice`,
		`{"GPU-CONFIG-PROFILES": {"a": {}, "\u0061": null}}`:  `line 1: the profile "a" stands twice`,
	} {
		if _, err := parseConfig(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseConfig(%q) = %v, want %q in it", text, err, want)
		}
	}
}

func TestFindExplainsAMissingProfile(t *testing.T) {
	const dpx = `{"profiles":[{"computePartition":"DPX","memoryPartition":"NPS2"}]}`
	for text, want := range map[string]string{
		`{"gpu-config-profiles": {"b": {}}}`:               `has no profile "a" under "gpu-config-profiles", only ["b"]`,
		`{"gpu-config-profiles": {"a": null}}`:             `has no profile "a"`,
		`{"gpu-config-profile": ["a"]}`:                    `has no profile "a"`,
		`{"gpu-config-profile": {"a": ` + dpx + `}}`:       `write {"gpu-config-profiles":{"a":` + dpx + `}}`,
		`{"gpu-config-profile": {"a": {"partitions": 8}}}`: `"numGPUsAssigned":4}]}}}, with the modes that you want`,
	} {
		g := NewWithT(t)
		parsed, err := parseConfig(text)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(parsed.find("a", 4)).Error().To(MatchError(ContainSubstring(want)))
	}
}

// Clusters store these names, in DCM's ConfigMap and in node labels.
func TestAddedProfilesKeepTheirNameAndForm(t *testing.T) {
	g := NewWithT(t)
	added := uniformProfile(infra.AMDLayout{Compute: "CPX", Memory: "NPS4"}, 8)
	g.Expect(withProfile("{\"gpu-config-profiles\": {\n  \"a\": {}\n}}", generatedName(added), added)).To(Equal(`{"gpu-config-profiles": {
  "kaiwo-cpx-nps4-8":{"profiles":[{"computePartition":"CPX","memoryPartition":"NPS4","numGPUsAssigned":8}]},
  "a": {}
}}`))
	g.Expect(withProfile("null", "a", added)).Error().To(MatchError("it is not a JSON object"))
}

// anyConfig draws files that DCM can read, with decoys of the root key and of braces.
func anyConfig(t *rapid.T) string {
	space := func() string { return rapid.SampledFrom([]string{"", " ", "\n  ", "\r\n\t"}).Draw(t, "space") }
	object := func(members []string) string {
		return "{" + space() + strings.Join(members, space()+","+space()) + space() + "}"
	}
	var members []string
	for range rapid.IntRange(0, 4).Draw(t, "members") {
		spellings := []string{rootKey, "GPU-config-profiles", `gpu\u002dconfig-profiles`, "gpu-config-profile", "größe {"}
		key := rapid.SampledFrom(spellings).Draw(t, "key")
		value := "null"
		if rapid.IntRange(0, 3).Draw(t, "kind") > 0 {
			var profiles []string
			for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "}", rootKey}), rapid.ID).Draw(t, "names") {
				profiles = append(profiles, `"`+name+`":`+space()+`{"profiles": [{"computePartition": "{\"}"}]}`)
			}
			value = object(profiles)
		}
		members = append(members, `"`+key+`"`+space()+":"+space()+value)
	}
	return space() + object(members) + space()
}

func TestWithProfileOnlyInserts(t *testing.T) {
	added := uniformProfile(infra.AMDLayout{Compute: "DPX", Memory: "NPS2"}, 4)
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		before := anyConfig(t)
		parsed, err := parseConfig(before)
		g.Expect(err).NotTo(HaveOccurred())
		after, err := withProfile(before, "new", added)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Valid([]byte(after))).To(BeTrue(), after)

		want := map[string]*profile{"new": &added}
		maps.Copy(want, parsed.Profiles)
		g.Expect(parseConfig(after)).To(HaveField("Profiles", want))

		same := 0
		for same < len(before) && before[same] == after[same] {
			same++
		}
		g.Expect(after).To(HaveSuffix(strings.TrimPrefix(before[same:], "null")))
	})
}

func TestLargeFilesGetShortErrors(t *testing.T) {
	long := strings.Repeat("1", 100_000)
	for want, text := range map[string]string{
		"over the limit of 1 MiB": strings.Repeat(" ", maxFileBytes) + "{}",
		"exceeded max depth":      strings.Repeat("[", 20_000),
		"stands twice":            `{"gpu-config-profiles": {"` + long + `": {}, "` + long + `": {}}}`,
		"has a JSON number":       `{"gpu-config-profiles": {"a": {"skippedGPUs": {"ids": [` + long + `]}}}}`,
		"has no profile":          `{"gpu-config-profiles": {"` + long + `": {}}}`,
	} {
		c, err := parseConfig(text)
		if err == nil {
			_, err = c.find("missing", 8)
		}
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2*maxQuotedBytes {
			t.Errorf("got %.300v, want a short error with %q in it", err, want)
		}
	}
}
