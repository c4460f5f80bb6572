// Package manifest reads Kubernetes objects from files as people save them.
package manifest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

// MaxBytes is the size limit of one file.
const MaxBytes = 256 << 20

// ReadText returns a file as UTF-8 with Unix line ends.
func ReadText(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory; name the files in it", name)
	case info.Size() > MaxBytes:
		return nil, tooLarge(name)
	}
	return readText(name, file)
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is over the limit of %d MiB; split it, or leave out the objects that do not matter", name, MaxBytes>>20)
}

func readText(name string, source io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(source, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(text) > MaxBytes {
		return nil, tooLarge(name)
	}
	if order, wide := utf16Order(text); wide {
		if text, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(text); err != nil {
			return nil, fmt.Errorf("reading %s as UTF-16: %w", name, err)
		}
	}
	// Files that were joined have a byte-order mark at the start of each.
	unixLines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	text = []byte(strings.ReplaceAll("\n"+unixLines, "\n\uFEFF", "\n")[1:])

	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s: line %d is neither UTF-8 nor UTF-16 text; save the file as UTF-8", name, number)
		}
	}
	return text, nil
}

// utf16Order says whether text is UTF-16, and in which byte order. It goes by the byte-order mark, or else by the zero byte of an
// ASCII character.
func utf16Order(text []byte) (order unicode.Endianness, isUTF16 bool) {
	switch {
	case len(text) < 2:
		return order, false
	case text[0] == 0xFF && text[1] == 0xFE, text[0] != 0 && text[1] == 0:
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, text[0] == 0xFE && text[1] == 0xFF || text[0] == 0 && text[1] != 0
}
