package plain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// JSON encodes a value with JSON's own escapes for all that is not printable, so that Writer changes nothing and nothing is lost.
func JSON(value any) ([]byte, error) {
	return encode(value, func(text []byte, character rune) []byte {
		for _, unit := range utf16.AppendRune(nil, character) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
		return text
	})
}

// YAML does the same with YAML's escapes.
func YAML(value any) ([]byte, error) {
	flow, err := encode(value, func(text []byte, character rune) []byte { return fmt.Appendf(text, `\U%08x`, character) })
	if err != nil {
		return nil, err
	}
	block, err := yaml.JSONToYAML(flow)
	// The YAML encoder leaves a few invisible characters as they are, such as the one that reverses the direction of text.
	// The flow style, which looks like JSON, is YAML too.
	if bytes.ContainsFunc(block, needsEscape) {
		return flow, nil
	}
	return block, err
}

// encode returns indented JSON in which escape has written each character that is not printable. Those can only be inside strings.
func encode(value any, escape func(text []byte, character rune) []byte) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := make([]byte, 0, encoded.Len())
	for _, character := range encoded.String() {
		if needsEscape(character) {
			text = escape(text, character)
		} else {
			text = append(text, string(character)...)
		}
	}
	return text, nil
}

func needsEscape(character rune) bool {
	return character != '\n' && character != '\t' && !unicode.IsGraphic(character)
}
