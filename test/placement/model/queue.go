package model

import (
	"fmt"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// slot is a number of devices on one node of a flavor.
type slot struct {
	*flavor

	count int64
}

func (s slot) isFree() bool {
	return s.fits(s.count)
}

// choices are all that a job waits for.
type choices struct {
	key string
	// list has the child's own choice, and then those of its standbys.
	list []kaiwo.Choice
	// slots has what each choice allows, in the queue's order of flavors.
	slots [][]slot
	// complete is set if no other choice could ever fit.
	complete bool
}

func newChoices(list []kaiwo.Choice, flavors []*flavor) *choices {
	var key strings.Builder
	c := &choices{list: list, slots: make([][]slot, len(list))}
	for at, choice := range list {
		fmt.Fprint(&key, choice.Count, choice.Affinity)
		for _, f := range flavors {
			if vram.Covers(choice, f.pool) {
				c.slots[at] = append(c.slots[at], slot{f, int64(choice.Count)})
			}
		}
	}
	c.key = key.String()
	return c
}

// choiceGroup holds the waiting jobs that have the same choices, in queue order. What stops its first job stops them all, so a pass
// over the queue need not look at the rest.
type choiceGroup struct {
	*choices

	// pending has indexes into the replay's jobs, which are in order of arrival.
	pending []int
}

// admissible reports whether the group's first job could start now.
func (g *choiceGroup) admissible() bool {
	return slices.ContainsFunc(g.slots, func(slots []slot) bool { return slices.ContainsFunc(slots, slot.isFree) })
}

// queue is one ClusterQueue's pending work, in groups that are sorted by key.
type queue []*choiceGroup

// push puts a job in the group for its choices. It must be younger than the jobs there.
func (q *queue) push(job int, c *choices) {
	i, found := slices.BinarySearchFunc(*q, c.key, func(group *choiceGroup, key string) int { return strings.Compare(group.key, key) })
	if !found {
		*q = slices.Insert(*q, i, &choiceGroup{choices: c})
	}
	(*q)[i].pending = append((*q)[i].pending, job)
}

// pop takes the first job out of a group, and drops the group if that leaves it empty.
func (q *queue) pop(group *choiceGroup) int {
	job := group.pending[0]
	group.pending = group.pending[1:]
	if len(group.pending) == 0 {
		*q = slices.DeleteFunc(*q, func(other *choiceGroup) bool { return other == group })
	}
	return job
}

// oldest returns, of the groups for which wanted is true, the one whose first job is furthest ahead. It returns nil if
// there is none.
func (q *queue) oldest(wanted func(*choiceGroup) bool) *choiceGroup {
	var oldest *choiceGroup
	for _, group := range *q {
		if (oldest == nil || group.pending[0] < oldest.pending[0]) && wanted(group) {
			oldest = group
		}
	}
	return oldest
}
