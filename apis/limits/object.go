package limits

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// measure is one thing that is counted in a workload.
type measure int

const (
	values measure = iota
	jsonBytes
	pathBytes
	groups
	containers
	resourceNames
	labels
	tolerations
	terms
	requirements
	requiredValues
	serveConfigBytes
	choiceBytes
	measures
)

// bounds holds the limit of each measure. Together they keep the cost of admitting a workload under a CPU second and 100 MiB.
var bounds = [measures]struct {
	most int
	what string
}{
	values:           {20000, "fields and list items"},
	jsonBytes:        {1 << 20, "bytes as JSON"},
	pathBytes:        {1024, "bytes in the path to one field"},
	groups:           {10, "worker groups or replicated jobs"},
	containers:       {128, "containers"},
	resourceNames:    {32, "different resources in requests and limits"},
	labels:           {2048, "labels, annotations and node selectors"},
	tolerations:      {1024, "tolerations"},
	terms:            {64, "node selector terms"},
	requirements:     {512, "match expressions"},
	requiredValues:   {1024, "values in match expressions"},
	serveConfigBytes: {64 << 10, "bytes of serveConfigV2"},
	choiceBytes:      {64 << 10, "bytes in the annotations " + keys.GPUChoice},
}

// countedUnder says what the items of a list or a mapping, or the bytes of a text, count as, by its key. Kubernetes uses
// these keys alike in all kinds.
var countedUnder = map[string]measure{
	"workerGroupSpecs": groups, "replicatedJobs": groups,
	"containers": containers, "initContainers": containers, "ephemeralContainers": containers,
	"requests": resourceNames, "limits": resourceNames, "overhead": resourceNames,
	"labels": labels, "annotations": labels, "nodeSelector": labels, "matchLabels": labels, "podTemplateSpecLabels": labels,
	"tolerations": tolerations, "nodeSelectorTerms": terms,
	"matchExpressions": requirements, "matchFields": requirements, "values": requiredValues,
	"serveConfigV2": serveConfigBytes, keys.GPUChoice: choiceBytes,
}

// Size counts what a workload of any kind holds, over all its pod templates.
type Size struct {
	counts [measures]int
}

// SizeOf measures a workload's JSON without decoding it, which for three megabytes of empty containers would take gigabytes.
func SizeOf(data []byte) (Size, error) {
	if !json.Valid(data) {
		return Size{}, errors.New("it is not valid JSON")
	}
	c := counter{scanner: scanner{rest: data}, resources: sets.New[string]()}
	c.counts[jsonBytes] = len(data)
	c.value(values, 0)
	return c.Size, nil
}

// Check refuses a workload that is over a limit, unless it is no further over it than before. For a new one, before is the zero Size.
func (s Size) Check(before Size) error {
	// The later measures say more exactly what is wrong.
	for m := measures - 1; m >= 0; m-- {
		if s.counts[m] > max(bounds[m].most, before.counts[m]) {
			return fmt.Errorf("it has %d %s, and Kaiwo takes at most %d", s.counts[m], bounds[m].what, bounds[m].most)
		}
	}
	return nil
}

// counter reads valid JSON into a Size.
type counter struct {
	scanner
	Size

	resources sets.Set[string]
}

// value reads the next value, whose items count as the given measure, and whose path has the given length.
func (c *counter) value(items measure, path int) {
	c.counts[values]++
	c.counts[pathBytes] = max(c.counts[pathBytes], path)
	opening := c.peek()
	if opening != '[' && opening != '{' {
		if text := c.skip(); items == serveConfigBytes || items == choiceBytes {
			c.counts[items] += len(text) - len(`""`)
		}
		return
	}
	for c.nextItem() {
		var key []byte
		if opening == '{' {
			key = c.key()
		}
		c.count(items, key)
		c.value(countedUnder[string(key)], path+len(".")+len(key))
	}
}

// count counts one item of a list or a mapping.
func (c *counter) count(as measure, key []byte) {
	switch {
	case as == values:
	case as != resourceNames:
		c.counts[as]++
	case len(c.resources) < bounds[values].most:
		c.counts[as] = len(c.resources.Insert(string(key)))
	}
}
