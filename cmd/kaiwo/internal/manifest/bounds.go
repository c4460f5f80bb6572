package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// With these bounds and MaxBytes, reading a file takes time and memory in proportion to its size.
const (
	// maxListDepth bounds Lists within Lists, since each level reads all that is below it again.
	maxListDepth = 8
	// maxObjectBytes is what an API server accepts.
	maxObjectBytes = 3 << 20
	// maxObjectDepth bounds the nesting of an object that may be printed, since its indentation grows with the square of that.
	maxObjectDepth = 200
	// maxTypeLength bounds apiVersion and kind, which all items of a list may share: a group, a slash and a version.
	maxTypeLength = validation.DNS1123SubdomainMaxLength + 1 + validation.DNS1035LabelMaxLength

	// As JSON, a file may have maxGrowth times its own size, plus freeGrowth bytes. limits.CheckYAML bounds each document, but allows
	// every one of them some growth for free.
	maxGrowth  = 32
	freeGrowth = 1 << 20
)

// checkCost refuses JSON that would be costly to decode into a value of into's type.
func checkCost(data []byte, into any) error {
	if len(data) > maxObjectBytes {
		return fmt.Errorf("the object is over the limit of %d MiB, which is also the API server's", maxObjectBytes>>20)
	}
	return limits.CheckJSON(data, into, nil).ToAggregate()
}

// depthOf returns how many lists and mappings are nested in a JSON value.
func depthOf(value any) int {
	below := 0
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			below = max(below, depthOf(item))
		}
	case map[string]any:
		for _, item := range value {
			below = max(below, depthOf(item))
		}
	default:
		return 0
	}
	return below + 1
}
