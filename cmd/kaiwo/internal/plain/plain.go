// Package plain keeps users' text from acting on a terminal. Names and messages come from files and from objects that anyone may have
// made, and can hold escape sequences or be megabytes long.
package plain

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const (
	maxMessageBytes = 4096
	maxErrorLines   = 20
)

// Text writes what is not printable as in a Go string, such as \x1b. Line breaks and tabs stay.
func Text(text string) string {
	var safe strings.Builder
	for {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			return safe.String() + limits.Text(text, math.MaxInt)
		}
		safe.WriteString(limits.Text(text[:end], math.MaxInt))
		safe.WriteByte(text[end])
		text = text[end+1:]
	}
}

// Message makes one printable line of bounded length.
func Message(text string) string {
	return limits.Text(text, maxMessageBytes)
}

// Error gives the first lines of an error, each of bounded length. All but the first are indented, so that a line break in a name
// cannot pass for the start of another message.
func Error(err error) string {
	lines := strings.SplitN(strings.TrimRight(err.Error(), "\n"), "\n", maxErrorLines+1)
	for i, line := range lines {
		if i == maxErrorLines {
			line = fmt.Sprintf("and %d more lines", strings.Count(line, "\n")+1)
		}
		lines[i] = Message(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}

// Writer passes all that is written through Text. Each write must hold whole characters.
type Writer struct {
	// Raw is where the text goes. Only the program's own control sequences may be written to it directly.
	Raw io.Writer
}

func (w Writer) Write(text []byte) (int, error) {
	if _, err := io.WriteString(w.Raw, Text(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}
