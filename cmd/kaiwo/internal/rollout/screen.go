package rollout

import (
	"fmt"
	"slices"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

// Screen draws each report over the one before.
type Screen struct {
	drawn []string
}

// Next returns what to send to a terminal of this size. The cursor cannot go back
// over lines that have scrolled away, so a tall report is cut, the quiet nodes first.
func (s *Screen) Next(report Report, width, height int) string {
	room := max(height-1, 1)
	lines := fold(report.String(), width)
	if len(lines) > room {
		lines = fold(report.withoutQuietNodes().String(), width)
		lines = append(lines[:min(len(lines), room-1)], fold("More without --watch.", width)[0])
	}
	if slices.Equal(lines, s.drawn) {
		return ""
	}
	var erase string
	if len(s.drawn) > 0 {
		erase = fmt.Sprintf("\x1b[%dA\r\x1b[J", len(s.drawn))
	}
	s.drawn = lines
	return erase + strings.Join(lines, "\n") + "\n"
}

// fold breaks lines as the terminal would, so that they can be counted. The screen is written to directly, so it also makes
// them plain text.
func fold(text string, width int) []string {
	var lines []string
	for line := range strings.SplitSeq(strings.TrimSuffix(plain.Text(text), "\n"), "\n") {
		rest := []rune(line)
		for ; len(rest) > width; rest = rest[width:] {
			lines = append(lines, string(rest[:width]))
		}
		lines = append(lines, string(rest))
	}
	return lines
}

// withoutQuietNodes leaves out the nodes that are done, skipped or only waiting for their turn.
func (r Report) withoutQuietNodes() Report {
	r = slices.Clone(r)
	for i := range r {
		r[i].Nodes = slices.DeleteFunc(slices.Clone(r[i].Nodes), func(node Node) bool {
			return node.Phase == infra.NodeSucceeded && node.Drift == "" ||
				node.Phase == infra.NodeSkipped || node.Reason == reasonWaitingForSlot
		})
	}
	return r
}
