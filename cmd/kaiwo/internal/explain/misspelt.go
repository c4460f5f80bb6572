package explain

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

var notLetters = regexp.MustCompile(`[^a-z]`)

// warnOfIdleAnnotations adds a warning for each annotation that looks meant as a request, and for a request in a kind or a
// place that is not expanded. The webhook is never called for those, so this is the only place that can tell. If the subject has no
// explanation, a warning makes one.
func (s Subject) warnOfIdleAnnotations(e *explanation) *explanation {
	_, expandable := webhooks.Templates(s.object)
	expanded := e != nil
	for _, key := range distinct(requestLikeKeys(s.object.Object)) {
		var warning string
		switch {
		case key != keys.GPUResources:
			warning = fmt.Sprintf("the annotation %.100q has no effect; did you mean %s?", key, keys.GPUResources)
		case expanded:
			continue
		case expandable:
			warning = fmt.Sprintf("Kaiwo does not read the annotation %s where it is; put it on the %s itself", key, s.object.GetKind())
		default:
			warning = fmt.Sprintf("Kaiwo does not expand the kind %.100s of %.100s. The annotation %s works only if its controller "+
				"passes it on to its pods, and those are refused if Kueue queues this object itself",
				s.object.GetKind(), s.object.GetAPIVersion(), key)
		}
		if e == nil {
			e = s.explanationOf(vram.Result{})
			e.Reason, e.Object = noRequest, s.object
		}
		e.Warnings = append(e.Warnings, warning)
	}
	return e
}

// requestLikeKeys returns the annotations, at any depth of a JSON value, whose keys are or resemble that of a request.
func requestLikeKeys(value any) []string {
	var found []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, requestLikeKeys(item)...)
		}
	case map[string]any:
		annotations, _ := value["annotations"].(map[string]any)
		for key := range annotations {
			if key == keys.GPUResources || resemblesRequestKey(key) {
				found = append(found, key)
			}
		}
		for _, inner := range value {
			found = append(found, requestLikeKeys(inner)...)
		}
	}
	return found
}

// resemblesRequestKey says whether a key is the request's but for a few letters, its case and punctuation, or a shortened prefix.
func resemblesRequestKey(key string) bool {
	const typos = 2
	near := func(a, b string) bool {
		return within(notLetters.ReplaceAllString(strings.ToLower(a), ""), notLetters.ReplaceAllString(b, ""), typos)
	}
	prefix, name := "", key
	if before, after, found := strings.Cut(key, "/"); found {
		prefix, name = before, after
	}
	ourPrefix := strings.Contains(strings.ToLower(prefix), "kaiwo") || near(prefix, keys.Prefix)
	ourName := near(name, strings.TrimPrefix(keys.GPUResources, keys.Prefix))
	return key != keys.GPUResources &&
		(near(key, keys.GPUResources) || ourName && (ourPrefix || prefix == "") || ourPrefix && (name == "gpu" || name == "gpus"))
}

// within says whether a becomes b by adding, dropping or replacing at most so many letters.
func within(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	return edits > 0 && (within(a[1:], b, edits-1) || within(a, b[1:], edits-1) || within(a[1:], b[1:], edits-1))
}
