package limits

import (
	"strconv"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "..."

// Text makes a user's text safe for a message, an event, a log or a terminal. The result is one line of valid UTF-8 of at most maxBytes.
// What is not printable, such as a line break or the start of a terminal escape, is written as in a Go string: \n, \x1b.
// Text that had to be cut ends in "...". Applying Text to its own result changes nothing.
func Text(text string, maxBytes int) string {
	maxBytes = max(maxBytes, 0)
	safe := make([]byte, 0, min(len(text), maxBytes))
	// cut is the last boundary between characters that leaves room for the ellipsis.
	cut := 0
	for text != "" {
		character, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(character) && (character != utf8.RuneError || size > 1) {
			safe = append(safe, text[:size]...)
		} else {
			quoted := strconv.Quote(text[:size])
			safe = append(safe, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
		if len(safe) > maxBytes {
			return string(safe[:cut]) + ellipsis[:min(len(ellipsis), maxBytes)]
		}
		if len(safe)+len(ellipsis) <= maxBytes {
			cut = len(safe)
		}
	}
	return string(safe)
}
