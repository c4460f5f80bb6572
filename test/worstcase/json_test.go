package worstcase

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

const (
	// nearlyAll is the length of a text that nearly fills a request.
	nearlyAll = maxObjectBytes - 4096
	// nearlyAllowed is the length of one that nearly fills the largest workload that Kaiwo takes.
	nearlyAllowed = 1<<20 - 4096
)

// repeated joins n copies of an item with commas. In each, # stands for its index.
func repeated(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return strings.Join(items, ",")
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// text returns a JSON string of n bytes.
func text(n int) string {
	return quoted(strings.Repeat("x", n))
}

// padded fills an object up to the size that Kaiwo takes, with one long annotation.
func padded(object string) string {
	return strings.Replace(object, `"annotations":{`, `"annotations":{"padding":`+text(nearlyAllowed-len(object))+",", 1)
}

// aliases returns YAML in which each of the levels repeats the one before it ten times.
func aliases(levels int) string {
	var yaml strings.Builder
	yaml.WriteString("a0: &a0 {x: x}\n")
	for i := range levels {
		fmt.Fprintf(&yaml, "a%d: &a%[1]d [%s]\n", i+1, repeated(10, fmt.Sprint("*a", i)))
	}
	return yaml.String()
}

// These return the fields of a pod spec.

const oneContainer = `"containers":[{"name":"main"}]`

func container(fields string) string {
	return `"containers":[{"name":"main",` + fields + `}]`
}

func affinity(terms string) string {
	return oneContainer + `,"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[` +
		terms + `]}}}`
}

// costlyPods holds pod specs that are within the limits, and fill one or more of them.
func costlyPods() []struct{ name, spec string } {
	resources := `"resources":{"limits":{` + repeated(28, `"example.com/r#":"1e-99"`) + `}}`
	notNode := func(values int) string {
		return `{"key":"kubernetes.io/hostname","operator":"NotIn","values":[` + repeated(values, `"nodx-1000"`) + `]}`
	}
	return []struct{ name, spec string }{
		{"6600 variables", container(`"env":[` + repeated(6600, `{"name":"V#","value":"#"}`) + `]`)},
		{"19900 empty variables", container(`"env":[` + repeated(19900, `{}`) + `]`)},
		{"19900 empty volumes", oneContainer + `,"volumes":[` + repeated(19900, `{}`) + `]`},
		{"9900 claims", oneContainer + `,"resourceClaims":[` + repeated(9900, `{"name":"c#"}`) + `]`},
		{"125 sidecars of 28 resources", oneContainer + `,"initContainers":[` +
			repeated(125, `{"name":"c#","restartPolicy":"Always",`+resources+`}`) + `]`},
		{"1024 tolerations", oneContainer + `,"tolerations":[` + repeated(1024, `{"key":"k#","operator":"Exists"}`) + `]`},
		{"2000 node selectors", oneContainer + `,"nodeSelector":{` + repeated(2000, `"k#":"v"`) + `}`},
		{"512 match expressions", affinity(`{"matchExpressions":[` + repeated(512, notNode(2)) + `]}`)},
		{"64 terms that fail late", affinity(repeated(64,
			`{"matchExpressions":[`+repeated(7, notNode(2))+`,{"key":"k#","operator":"Exists"}]}`))},
		{"an affinity that is just small enough to search", affinity(repeated(16, `{"matchExpressions":[`+notNode(1)+`]}`))},
		{"a long image", container(`"image":` + text(nearlyAllowed-4096))},
	}
}
