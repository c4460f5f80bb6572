package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
)

// Object is one Kubernetes object, still as JSON.
type Object struct {
	metav1.TypeMeta

	// Origin says where it is from, for messages.
	Origin string
	JSON   []byte
}

// Read returns the objects of the files in order, with lists taken apart.
func Read(names []string, stdin io.Reader) ([]Object, error) {
	var objects []Object
	for _, name := range names {
		var text []byte
		var err error
		if name == Stdin {
			name = "standard input"
			text, err = readText(name, stdin)
		} else {
			text, err = ReadText(name)
		}
		if err != nil {
			return nil, err
		}
		found, err := parse(name, text)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func parse(name string, text []byte) ([]Object, error) {
	documents := Documents(text)
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty; it should hold Kubernetes objects as YAML or JSON", name)
	}
	var objects []Object
	room := maxGrowth*len(text) + freeGrowth
	for i, document := range documents {
		origin := fmt.Sprintf("%s, document %d (from line %d)", name, i+1, document.Line)
		values, err := document.values()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		for _, value := range values {
			room -= len(value)
			if room < 0 {
				return nil, fmt.Errorf("%s: aliases make the file more than %d times as large; use fewer of them", origin, maxGrowth)
			}
			if objects, err = appendObjects(objects, Object{Origin: origin, JSON: value}, 0); err != nil {
				return nil, err
			}
		}
	}
	return objects, nil
}

// appendObjects adds an object, or the items of a list, to objects. An item of a typed list, such as a NodeList, may leave out its
// type, so the caller passes that in the object's TypeMeta. The depth is the number of lists around the object.
func appendObjects(objects []Object, object Object, depth int) ([]Object, error) {
	header := struct {
		metav1.TypeMeta `json:",inline"`

		Items json.RawMessage `json:"items"`
	}{TypeMeta: object.TypeMeta}
	switch object.JSON[0] {
	case 'n': // null
		return objects, nil
	case '[':
		header.Kind, header.Items = "List", object.JSON
	case '{':
		if err := kjson.UnmarshalCaseSensitivePreserveInts(object.JSON, &header); err != nil {
			return nil, fmt.Errorf("%s: apiVersion and kind must be strings: %w", object.Origin, err)
		}
	default:
		return nil, fmt.Errorf("%s: this is not a Kubernetes object; if it is from kubectl get, add -o yaml", object.Origin)
	}

	if len(header.APIVersion) > maxTypeLength || len(header.Kind) > maxTypeLength {
		return nil, fmt.Errorf("%s: apiVersion and kind must have at most %d characters", object.Origin, maxTypeLength)
	}
	itemKind, isList := strings.CutSuffix(header.Kind, "List")
	if !isList || header.Items == nil {
		if err := checkType(header.TypeMeta); err != nil {
			return nil, fmt.Errorf("%s: %w", object.Origin, err)
		}
		object.TypeMeta = header.TypeMeta
		return append(objects, object), nil
	}
	if depth == maxListDepth {
		return nil, fmt.Errorf("%s: Lists are nested more than %d deep", object.Origin, maxListDepth)
	}
	var items []json.RawMessage
	err := json.Unmarshal(header.Items, &items)
	if err != nil {
		return nil, fmt.Errorf("%s: items must be a list of objects", object.Origin)
	}
	for i, item := range items {
		implied := metav1.TypeMeta{APIVersion: header.APIVersion, Kind: itemKind}
		origin := fmt.Sprintf("%s, item %d", object.Origin, i+1)
		if objects, err = appendObjects(objects, Object{implied, origin, item}, depth+1); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

var kindPattern = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)

// checkType refuses a missing or mistyped kind, which would otherwise be skipped as one that does not matter.
func checkType(given metav1.TypeMeta) error {
	if given.Kind == "" || given.APIVersion == "" {
		return errors.New("an object needs both apiVersion and kind; add them, and check that the file is whole")
	}
	if !kindPattern.MatchString(given.Kind) {
		return fmt.Errorf("kind %q must be one word in ASCII letters, such as Node", given.Kind)
	}
	if scheme.Scheme.Recognizes(given.GroupVersionKind()) {
		return nil
	}
	for kind := range scheme.Scheme.KnownTypes(given.GroupVersionKind().GroupVersion()) {
		if strings.EqualFold(kind, given.Kind) {
			return fmt.Errorf("kind %s must be written %s", given.Kind, kind)
		}
	}
	return nil
}
