// Package table lays out text for a terminal of 100 columns.
package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

const (
	width = 100
	gap   = "  "
	// narrowest is the least room in which the last column is still good to read.
	narrowest = 30
	// widest bounds a cell that is not wrapped, since every row is padded to it. It holds any object's name.
	widest = 256
)

// Column is a heading, and how the cells under it are aligned.
type Column struct {
	Heading string
	Right   bool
}

// Format aligns rows under their columns, with a dash in each empty cell. The last column is wrapped.
func Format(columns []Column, rows [][]string) string {
	return format(columns, rows, withHeadings(columns, rows), true)
}

// FormatUnwrapped is Format with one line for each row, for a table that people search and sort.
func FormatUnwrapped(columns []Column, rows [][]string) string {
	return format(columns, rows, withHeadings(columns, rows), false)
}

// Continue adds rows to a table of FormatUnwrapped that has been printed. They have no headings, and line up with the rows above if
// they are no wider.
func Continue(columns []Column, above, rows [][]string) string {
	return format(columns, slices.Concat(above, rows), rows, false)
}

func withHeadings(columns []Column, rows [][]string) [][]string {
	headings := make([]string, len(columns))
	for i, column := range columns {
		headings[i] = column.Heading
	}
	return append([][]string{headings}, rows...)
}

// format lays out the rows to print, in columns that are wide enough for the measured ones.
func format(columns []Column, measured, printed [][]string, wrap bool) string {
	widths := make([]int, len(columns))
	for i, column := range columns {
		widths[i] = length(column.Heading)
		for _, row := range measured {
			widths[i] = max(widths[i], length(limits.Text(row[i], widest)))
		}
	}
	var text strings.Builder
	for _, row := range printed {
		var line string
		for i, column := range columns {
			cell := limits.Text(cmp.Or(row[i], "-"), widest)
			switch {
			case column.Right:
				line += fmt.Sprintf("%*s%s", widths[i], cell, gap)
			case i < len(columns)-1 || !wrap:
				line += fmt.Sprintf("%-*s%s", widths[i], cell, gap)
			case width-length(line) >= min(narrowest, length(cell)):
				line = Wrap(line, cmp.Or(row[i], cell))
			default:
				line = strings.TrimRight(line, " ") + "\n" + Wrap(gap+gap, cmp.Or(row[i], cell))
			}
		}
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// Wrap breaks text into lines that follow a lead, and are indented as far as it reaches. Text that is too long for a message is cut.
func Wrap(lead, text string) string {
	var lines strings.Builder
	line, space := lead, ""
	for word := range strings.FieldsSeq(plain.Message(strings.Join(strings.Fields(text), " "))) {
		if space != "" && length(line+space+word) > width {
			lines.WriteString(line + "\n")
			line, space = strings.Repeat(" ", length(lead)), ""
		}
		line, space = line+space+word, " "
	}
	return lines.String() + line + "\n"
}

func length(text string) int {
	return utf8.RuneCountInString(text)
}
