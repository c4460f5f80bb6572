package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

var (
	documentMarker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	// filler is a line that says nothing: blank, a comment, a directive or a bare marker.
	filler = regexp.MustCompile(`^(%(YAML|TAG) .*|(---|\.\.\.)?\s*(#.*)?)\s*$`)
)

// Document is a part of a file that is not empty.
type Document struct {
	// Line is where it starts, from 1.
	Line int
	text []byte
}

// Documents splits text at YAML's markers. Unlike Kubernetes' own reader, it keeps track of lines.
func Documents(text []byte) []Document {
	var documents []Document
	number, open := 0, false
	for line := range bytes.Lines(text) {
		number++
		if documentMarker.Match(line) {
			open = false
		}
		if !open && !filler.Match(line) {
			documents, open = append(documents, Document{Line: number}), true
		}
		if open {
			last := &documents[len(documents)-1]
			last.text = append(last.text, line...)
		}
	}
	return documents
}

// InPlace returns the document after as many blank lines as precede it in its file, so that a parser's line numbers are those of the
// file.
func (d Document) InPlace() []byte {
	return slices.Concat(bytes.Repeat([]byte("\n"), d.Line-1), d.text)
}

// values returns the document as JSON. There are several if JSON files were joined.
func (d Document) values() ([]json.RawMessage, error) {
	if d.text[0] != '{' && d.text[0] != '[' {
		return d.yamlValue()
	}
	values, jsonErr := d.jsonValues()
	if jsonErr == nil {
		return values, nil
	}
	// YAML also takes comments and trailing commas. Without the brackets it would silently stop after the first value.
	list, err := Document{Line: d.Line, text: slices.Concat([]byte("["), d.text, []byte("\n]"))}.yamlValue()
	switch {
	case errors.Is(err, errTooCostly):
		return nil, err
	case err != nil:
		return nil, jsonErr
	}
	err = json.Unmarshal(list[0], &values)
	return values, err
}

func (d Document) jsonValues() ([]json.RawMessage, error) {
	var values []json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(d.text))
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := d.Line + bytes.Count(d.text[:min(int(syntax.Offset), len(d.text))], []byte("\n"))
			return nil, fmt.Errorf("not valid JSON at line %d: %w", line, err)
		}
		switch {
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return nil, fmt.Errorf("the JSON is cut short; save the file again: %w", err)
		}
		values = append(values, value)
	}
}

func (d Document) yamlValue() ([]json.RawMessage, error) {
	value, err := convert(d.text)
	if err == nil {
		return []json.RawMessage{value}, nil
	}
	if _, inPlace := convert(d.InPlace()); inPlace != nil {
		err = inPlace
	}
	if errors.Is(err, errTooCostly) {
		return nil, err
	}
	problem := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
	problem, _, _ = strings.Cut(problem, "\n")
	return nil, fmt.Errorf("not valid YAML: %s; %s", problem, d.likelyFix(problem))
}

// errTooCostly marks YAML that is valid, and over a limit.
var errTooCostly = errors.New("too costly to read")

// convert turns one YAML document into JSON.
func convert(text []byte) ([]byte, error) {
	// The check parses the text a second time, which a large file without any alias is spared.
	if bytes.ContainsRune(text, '*') {
		if err := limits.CheckYAML(text); err != nil && strings.HasPrefix(err.Error(), "yaml: ") {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", errTooCostly, err)
		}
	}
	if bytes.Contains(text, []byte("<<:")) {
		// The strict parser takes a key that overrides a merged one for a duplicate.
		return yaml.YAMLToJSON(text)
	}
	return yaml.YAMLToJSONStrict(text)
}

// likelyFix suggests a cure for a YAML syntax error, from the mistakes that are common in pasted text.
func (d Document) likelyFix(problem string) string {
	switch {
	case strings.Contains(problem, "already set"):
		return "remove one, or put --- between objects"
	case bytes.HasPrefix(d.text, []byte("```")):
		return "remove the ``` lines"
	case bytes.HasPrefix(d.text, []byte("//")):
		return "start comments with #"
	case bytes.ContainsRune(d.text, '\u00A0'):
		return "replace its no-break spaces, which come with text copied from web pages, by plain ones"
	}
	return "check the quotes there, and that it is indented with spaces"
}
