package limits

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	maxYAMLDepth = 200
	// With its aliases written out, YAML may have maxExpansion times its own size, plus freeExpansion bytes.
	maxExpansion  = 32
	freeExpansion = 512 << 10
	// valueOverhead is what each value counts for beside its text, since many small values cost more than one long one.
	valueOverhead = 8
)

// CheckYAML refuses YAML that would cost far more to convert than its size suggests, because of its aliases or its nesting.
// It covers every document in text. A syntax error is left for the converter to report, unless an alias could hide behind it.
func CheckYAML(text []byte) error {
	return CheckYAMLWithin(text, maxExpansion*len(text)+freeExpansion)
}

// CheckYAMLWithin is CheckYAML for text that is known to be small. With its aliases written out it may have maxSize bytes, counting
// 8 more for each value.
func CheckYAMLWithin(text []byte, maxSize int) error {
	sizer := yamlSizer{maxSize: maxSize, anchors: map[*yaml.Node]extent{}}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		// Decoding into a Node leaves aliases as pointers.
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			if errors.Is(err, io.EOF) || !bytes.ContainsRune(text, '*') {
				return nil
			}
			return errors.New(Text(err.Error(), maxQuoted))
		}
		if _, err := sizer.add(&document); err != nil {
			return err
		}
	}
}

// extent is the size and the depth of a value whose aliases are written out.
type extent struct{ size, depth int }

// yamlSizer adds up the size that YAML would have with its aliases written out, without writing them out.
type yamlSizer struct {
	size, maxSize int
	// anchors holds the anchored values that have been measured to their end.
	anchors map[*yaml.Node]extent
}

// add measures a value and returns its depth.
func (s *yamlSizer) add(node *yaml.Node) (int, error) {
	start, depth := s.size, 0
	s.size += valueOverhead + len(node.Value)
	if node.Kind == yaml.AliasNode {
		target, complete := s.anchors[node.Alias]
		if !complete {
			return 0, fmt.Errorf("line %d: an alias is inside the value that it stands for", node.Line)
		}
		s.size, depth = start+target.size, target.depth
	}
	for _, item := range node.Content {
		below, err := s.add(item)
		if err != nil {
			return 0, err
		}
		depth = max(depth, below+1)
	}
	switch {
	case s.size > s.maxSize:
		return 0, fmt.Errorf("line %d: with any aliases written out, its values take more than %d bytes", node.Line, s.maxSize)
	case depth > maxYAMLDepth && node.Kind != yaml.DocumentNode:
		return 0, fmt.Errorf("line %d: values are nested more than %d deep", node.Line, maxYAMLDepth)
	case node.Anchor != "":
		s.anchors[node] = extent{size: s.size - start, depth: depth}
	}
	return depth, nil
}
