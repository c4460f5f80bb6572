package limits

import (
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	// maxMessages is how many errors or warnings one answer has.
	maxMessages = 10
	// maxQuoted is how many bytes of a user's key or value an error repeats.
	maxQuoted = 128
	// maxSentence is the length of a warning, and of the explanation in an error.
	maxSentence = 1024
	// maxRefusal is the length of all that a refusal says.
	maxRefusal = 4096
)

// Errors returns the first few errors, each made short and safe to print. Call it before ToAggregate, whose message takes time that
// grows with the square of the number of errors.
func Errors(errs field.ErrorList) field.ErrorList {
	var kept field.ErrorList
	for _, err := range errs[:min(len(errs), maxMessages)] {
		short := *err
		short.Field, short.Detail, short.BadValue = Text(err.Field, 2*maxQuoted), Text(err.Detail, maxSentence), shortValue(err.BadValue)
		kept = append(kept, &short)
	}
	return kept
}

// shortValue returns the value if it prints briefly and safely, and otherwise the start of its text.
func shortValue(value any) any {
	var text string
	if reflected := reflect.ValueOf(value); reflected.Kind() == reflect.String {
		text = reflected.String()
	} else if encoded, err := json.Marshal(value); err == nil {
		text = string(encoded)
	}
	if safe := Text(text, maxQuoted); safe != text {
		return safe
	}
	return value
}

// Refusal makes the whole message of a refusal short and safe to print.
func Refusal(message string) string {
	return Text(message, maxRefusal)
}

// Warnings returns the first few warnings, each made short and safe to print. If there are too many, the last says how many it stands for.
func Warnings(warnings []string) []string {
	var kept []string
	for i, warning := range warnings {
		if i == maxMessages-1 && len(warnings) > maxMessages {
			return append(kept, fmt.Sprintf("kaiwo: there are %d more warnings", len(warnings)-i))
		}
		kept = append(kept, Text(warning, maxSentence))
	}
	return kept
}
