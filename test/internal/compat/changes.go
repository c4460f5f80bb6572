package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// changeList collects incompatible changes, each as one line that names the place and then the change.
type changeList []string

func (c *changeList) add(where, format string, args ...any) {
	*c = append(*c, strings.TrimSpace(where)+": "+fmt.Sprintf(format, args...))
}

// mustStay records any difference in a property. It compares the values as JSON.
func (c *changeList) mustStay(where, property string, before, after any) {
	if from, to := show(before), show(after); from != to {
		c.add(where, "%s changed from %s to %s", property, from, to)
	}
}

// show prints a value as JSON, and an unset one as "none".
func show(value any) string {
	text, err := json.Marshal(value)
	switch {
	case err != nil:
		return fmt.Sprint(value)
	case string(text) == "null" || string(text) == `""`:
		return "none"
	default:
		return strings.Trim(string(text), `"`)
	}
}

// missing returns the elements of want that have lacks.
func missing[T comparable](want, have []T) []T {
	return slices.DeleteFunc(slices.Clone(want), func(element T) bool { return slices.Contains(have, element) })
}
