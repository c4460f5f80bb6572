package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// slot is a number of devices on one node of a pool.
type slot struct {
	pool  int
	count int64
}

// choiceGroup holds the waiting jobs that have the same choices, in queue order. What stops its first job stops them all, so a pass
// over the queue need not look at the rest.
type choiceGroup struct {
	key string
	// choices has the child's own choice, and then those of its standbys.
	choices []kaiwo.Choice
	// slots has what each choice allows, in the queue's order of flavors.
	slots [][]slot
	// pending has indexes into the replay's jobs, which are in order of arrival.
	pending []int
}

// queue is one ClusterQueue's pending work, in groups that are sorted by key.
type queue []*choiceGroup

// push puts a job in the group for its choices. It must be younger than the jobs there.
func (q *queue) push(job int, choices []kaiwo.Choice, pools []vram.Pool) {
	var text strings.Builder
	for _, choice := range choices {
		fmt.Fprint(&text, choice.Count, choice.Affinity)
	}
	key := text.String()
	i, found := slices.BinarySearchFunc(*q, key, func(group *choiceGroup, key string) int { return cmp.Compare(group.key, key) })
	if !found {
		group := &choiceGroup{key: key, choices: choices, slots: make([][]slot, len(choices))}
		for at, choice := range choices {
			for pool := range pools {
				if vram.Covers(choice, pools[pool]) {
					group.slots[at] = append(group.slots[at], slot{pool, int64(choice.Count)})
				}
			}
		}
		*q = slices.Insert(*q, i, group)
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
