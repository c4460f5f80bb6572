package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// quotaKeys are the annotations that an admin may give a ClusterQueue, and recordKeys those that Kaiwo does.
var (
	quotaKeys  = []string{keys.QuotaGPUs, keys.QuotaShare, keys.QuotaFlavors, keys.QuotaBorrow, keys.QuotaLend}
	recordKeys = []string{keys.QuotaApplied, keys.Problem, keys.Access}
)

// IgnoredAnnotations has a sentence for each annotation of a ClusterQueue that is meant for Kaiwo and has no effect.
func (s *State) IgnoredAnnotations() []string {
	var sentences []string
	for _, queue := range s.Found.Queues {
		for _, key := range slices.Sorted(maps.Keys(queue.Annotations)) {
			if fix := fixFor(key, queue.Annotations); fix != "" {
				sentences = append(sentences, fmt.Sprintf("ClusterQueue %s: the annotation %.100s has no effect; %s", queue.Name, key, fix))
			}
		}
	}
	return sentences
}

// fixFor returns the likely fix for one of a queue's annotations, or "" if it needs none or is somebody else's.
func fixFor(key string, all map[string]string) string {
	if key == keys.QuotaFlavors && all[keys.QuotaGPUs] == "" && all[keys.QuotaShare] == "" {
		return fmt.Sprintf("add %s or %s.", keys.QuotaGPUs, keys.QuotaShare)
	}
	prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
	if !strings.Contains(prefix, keys.Kaiwo) || slices.Contains(quotaKeys, key) || slices.Contains(recordKeys, key) {
		return ""
	}
	typos := func(known string) int { return editDistance(keys.Prefix+name[:min(len(name), 63)], known) }
	const mostTypos = 3
	if nearest := slices.MinFunc(quotaKeys, func(a, b string) int { return cmp.Compare(typos(a), typos(b)) }); typos(nearest) <= mostTypos {
		return "did you mean " + nearest + "?"
	}
	if prefix+"/" != keys.Prefix {
		return ""
	}
	return "a queue takes " + strings.ReplaceAll(strings.Join(quotaKeys, ", "), keys.Prefix, "") + "."
}

// editDistance counts the letters that must be added, dropped or replaced to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
