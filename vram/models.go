package vram

import (
	"maps"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// brandWords say who made a GPU and not which it is.
var brandWords = []string{"amd", "instinct", "radeon", "pro", "nvidia", "tesla", "geforce", "intel"}

// canonicalModel turns a name as people type it into the form of a model
// label: "AMD Instinct MI300X" is mi300x, and "teslak80" is k80.
func canonicalModel(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	var tokens []string
	for _, word := range words {
		for _, brand := range brandWords {
			word = strings.TrimPrefix(word, brand)
		}
		if word != "" {
			tokens = append(tokens, word)
		}
	}
	return strings.Join(tokens, "-")
}

// modelMatches compares whole tokens, so that a100 matches a100-sxm4 and l4 does not match l40s.
func modelMatches(wanted, model string) bool {
	return strings.Contains("-"+model+"-", "-"+wanted+"-")
}

// vendorsOf lists the makers of those wanted models that the catalogue knows.
func vendorsOf(wanted []string, catalogue map[string]kaiwo.Vendor) []kaiwo.Vendor {
	vendors := map[kaiwo.Vendor]bool{}
	for _, name := range wanted {
		for model, vendor := range catalogue {
			if modelMatches(name, model) {
				vendors[vendor] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(vendors))
}
