package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

// ChangeLog turns a series of reports into one line for each change, for output that cannot be redrawn.
type ChangeLog struct {
	// states has the last line about each plan and node.
	states map[string]string
	// notices has the warnings and decisions of the last report, which are printed once each.
	notices sets.Set[string]
}

// Next returns the lines for what differs from the report before.
func (l *ChangeLog) Next(report Report, now time.Time) string {
	var text strings.Builder
	write := func(subject, message string) {
		line := subject + "  " + strings.Join(strings.Fields(message), " ")
		fmt.Fprintf(&text, "%s  %s\n", now.Format(time.TimeOnly), plain.Message(line))
	}
	states, notices := map[string]string{}, sets.New[string]()
	setState := func(subject, state string) {
		states[subject] = state
		if l.states[subject] != state {
			write(subject, state)
		}
	}
	// A policy may make the same decision twice, so the time of a decision tells them apart.
	addNotice := func(subject, message, when string) {
		notices.Insert(when + subject + message)
		if !l.notices.Has(when + subject + message) {
			write(subject, message)
		}
	}
	for _, plan := range report {
		for _, row := range plan.Policy.rows() {
			when, node, change, why := row[0], row[1], row[2], row[4]
			if when == "" {
				change = "Recommended: " + change
			}
			addNotice(plan.Name+"/"+node, change+". "+why, when)
		}
		for _, node := range plan.Nodes {
			subject := plan.Name + "/" + node.Name
			setState(subject, string(node.Phase)+". "+node.detail())
			for _, warning := range node.Warnings {
				addNotice(subject, "Warning: "+warning, "")
			}
		}
		setState(plan.Name, plan.headline())
	}
	for _, subject := range slices.Sorted(maps.Keys(l.states)) {
		if _, exists := states[subject]; !exists {
			write(subject, "Deleted.")
		}
	}
	l.states, l.notices = states, notices
	return text.String()
}
