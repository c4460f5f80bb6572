// Package plot draws the benchmarks' bar charts in SVG.
package plot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	columns                 = 3
	panelWidth, panelHeight = 300, 240
	legendHeight            = 40
	tallestBar              = 160
)

// colors are those of the series, chosen so that colour-blind readers can tell them apart.
var colors = []string{"#0072b2", "#e69f00", "#999999", "#009e73"}

// Chart is a bar chart of up to four series, drawn as panels in rows of three.
type Chart struct {
	Series []string
	Panels []Panel
}

// Panel is one plot in a Chart, with a title and a scale of its own.
type Panel struct {
	Title  string
	Groups []Group
}

// Group is a cluster of bars, one for each series. Values beyond the number of series are left out.
type Group struct {
	Name   string
	Values []float64
}

// Write saves the chart as an SVG file, and creates the file's folder if needed.
func (c Chart) Write(file string) error {
	width, height := columns*panelWidth, legendHeight+len(c.Panels)/columns*panelHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif">`+"\n", width, height)
	rectangle(&svg, 0, 0, width, height, "#ffffff")
	for i, name := range c.Series {
		x := 110 + i*width/len(c.Series)
		rectangle(&svg, x-90, 12, 14, 14, colors[i])
		fmt.Fprintf(&svg, `<text x="%d" y="24" font-size="13">%s</text>`+"\n", x-70, name)
	}
	for i, p := range c.Panels {
		p.draw(&svg, len(c.Series), i%columns*panelWidth, legendHeight+i/columns*panelHeight)
	}
	fmt.Fprintln(os.Stderr, "Writing", file)
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(svg.String()+"</svg>\n"), 0o644))
}

// draw writes the panel with its top left corner at the given position.
func (p Panel) draw(svg *strings.Builder, series, left, top int) {
	const margin = 12
	largest := 1.0
	for _, group := range p.Groups {
		largest = max(largest, slices.Max(group.Values[:series]))
	}
	centered(svg, left+panelWidth/2, top+20, 13, p.Title)
	base, groupWidth := top+tallestBar+45, (panelWidth-2*margin)/len(p.Groups)
	barWidth := min(28, (groupWidth-8)/series)
	for g, group := range p.Groups {
		start := left + margin + g*groupWidth + (groupWidth-series*barWidth)/2
		for i, value := range group.Values[:series] {
			x, height := start+i*barWidth, max(1, int(tallestBar*value/largest))
			rectangle(svg, x, base-height, barWidth-2, height, colors[i])
			centered(svg, x+barWidth/2-1, base-height-4, 8, label(value))
		}
		centered(svg, start+series*barWidth/2, base+16, 11, group.Name)
	}
}

// label prints a value short enough to stand above its bar.
func label(value float64) string {
	if value >= 1000 {
		return fmt.Sprintf("%.0fk", value/1000)
	}
	return fmt.Sprintf("%.1f", value)
}

func rectangle(svg *strings.Builder, x, y, width, height int, color string) {
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, color)
}

// centered writes text that is centred on x.
func centered(svg *strings.Builder, x, y, size int, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" font-size="%d" text-anchor="middle">%s</text>`+"\n", x, y, size, text)
}
