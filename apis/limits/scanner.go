package limits

import (
	"bytes"
	"encoding/json"
)

// scanner steps through JSON that is known to be valid. Unlike json.Decoder's Token, it allocates nothing for a value that it passes.
type scanner struct {
	rest []byte
}

// peek returns the first byte of the next token.
func (s *scanner) peek() byte {
	for s.rest[0] <= ' ' {
		s.rest = s.rest[1:]
	}
	return s.rest[0]
}

// take consumes n bytes and returns them.
func (s *scanner) take(n int) []byte {
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

// nextItem moves to the next item of a list or object, from its opening bracket or from the end of an item. If there is none, it
// consumes the closing bracket and returns false.
func (s *scanner) nextItem() bool {
	if !isClosing(s.peek()) {
		s.take(1)
	}
	if isClosing(s.peek()) {
		s.take(1)
		return false
	}
	return true
}

// key consumes an object's key and its colon, and returns the key with its escapes interpreted.
func (s *scanner) key() []byte {
	quoted := s.skip()
	s.peek()
	s.take(1)
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var key string
	_ = json.Unmarshal(quoted, &key) // It is a valid string.
	return []byte(key)
}

// skip consumes the next value and returns its text.
func (s *scanner) skip() []byte {
	if first := s.peek(); first != '"' && first != '[' && first != '{' {
		if end := bytes.IndexAny(s.rest, ",]} \t\r\n"); end >= 0 {
			return s.take(end)
		}
		return s.take(len(s.rest))
	}
	depth, inString := 0, false
	for i := 0; ; i++ {
		switch c := s.rest[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '[' || c == '{':
			depth++
		case isClosing(c):
			depth--
		}
		if depth == 0 && !inString {
			return s.take(i + 1)
		}
	}
}

func isClosing(c byte) bool {
	return c == ']' || c == '}'
}
