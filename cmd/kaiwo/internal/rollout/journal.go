package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Journal turns a series of reports into one line for each change.
type Journal struct {
	// said is the last line about each plan and node.
	said   map[string]string
	warned map[string]bool
}

// Next returns the lines for what differs from the report before.
func (j *Journal) Next(report Report, now time.Time) string {
	var text strings.Builder
	write := func(subject, news string) {
		fmt.Fprintf(&text, "%s  %s  %s\n", now.Format(time.TimeOnly), subject, strings.Join(strings.Fields(news), " "))
	}
	said, warned := map[string]string{}, map[string]bool{}
	say := func(subject, news string) {
		if said[subject] = news; j.said[subject] != news {
			write(subject, news)
		}
	}
	for _, plan := range report {
		for _, row := range plan.Policy.rows() {
			subject, why := plan.Name+"/"+row[1], row[2]+". "+row[4]
			if row[0] == "" {
				why = "Recommended: " + why
			}
			if warned[row[0]+subject+why] = true; !j.warned[row[0]+subject+why] {
				write(subject, why)
			}
		}
		for _, node := range plan.Nodes {
			subject := plan.Name + "/" + node.Name
			say(subject, string(node.Phase)+". "+node.detail())
			for _, warning := range node.Warnings {
				if warned[subject+warning] = true; !j.warned[subject+warning] {
					write(subject, "Warning: "+warning)
				}
			}
		}
		say(plan.Name, plan.standing())
	}
	for _, subject := range slices.Sorted(maps.Keys(j.said)) {
		if _, exists := said[subject]; !exists {
			write(subject, "Deleted.")
		}
	}
	j.said, j.warned = said, warned
	return text.String()
}
