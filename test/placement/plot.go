package main

import (
	"fmt"
	"strings"
)

const (
	panelWidth, panelHeight = 300, 240
	legendHeight            = 40
	barWidth, tallestBar    = 28, 160
)

// colors go with policies, and stay apart for colour-blind readers.
var colors = []string{"#0072b2", "#e69f00", "#999999"}

type panel struct {
	title   string
	results results
	metric  metric
}

// plot draws bar charts in SVG: a row for each pod list.
func plot(untied, tied results) string {
	const columns = 3
	panels := []panel{
		{"No ties: mean wait, minutes", untied, meanWait},
		{"No ties: wasted vRAM, %", untied, waste},
		{"No ties: GPUs allocated, %", untied, allocation},
		{"With ties: mean wait, minutes", tied, meanWait},
		{"With ties: wasted vRAM, %", tied, waste},
		{"With ties: tied jobs' mean wait, minutes", tied, tiedMean},
	}
	width, height := columns*panelWidth, legendHeight+len(panels)/columns*panelHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif">`+"\n", width, height)
	rectangle(&svg, 0, 0, width, height, "#ffffff")
	for i, p := range policies {
		x := panelWidth/2 + i*panelWidth
		rectangle(&svg, x-90, 12, 14, 14, colors[i])
		fmt.Fprintf(&svg, `<text x="%d" y="24" font-size="13">%s</text>`+"\n", x-70, p.name)
	}
	for i, p := range panels {
		p.draw(&svg, i%columns*panelWidth, legendHeight+i/columns*panelHeight)
	}
	return svg.String() + "</svg>\n"
}

func (p panel) draw(svg *strings.Builder, left, top int) {
	const margin = 12
	largest := 1.0
	for _, load := range loads {
		for _, policy := range policies {
			largest = max(largest, p.results[setting{load, policy.name}].mean(p.metric))
		}
	}
	centered(svg, left+panelWidth/2, top+20, 13, p.title)
	base, groupWidth := top+tallestBar+45, (panelWidth-2*margin)/len(loads)
	for group, load := range loads {
		start := left + margin + group*groupWidth
		for i, policy := range policies {
			s := p.results[setting{load, policy.name}]
			x, height := start+i*barWidth, max(1, int(tallestBar*s.mean(p.metric)/largest))
			rectangle(svg, x, base-height, barWidth-2, height, colors[i])
			centered(svg, x+barWidth/2-1, base-height-4, 9, s.format(p.metric))
		}
		centered(svg, start+len(policies)*barWidth/2, base+16, 11, fmt.Sprintf("%d%% load", load))
	}
}

func rectangle(svg *strings.Builder, x, y, width, height int, color string) {
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, color)
}

func centered(svg *strings.Builder, x, y, size int, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" font-size="%d" text-anchor="middle">%s</text>`+"\n", x, y, size, text)
}
