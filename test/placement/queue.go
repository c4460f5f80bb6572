package main

import (
	"cmp"
	"fmt"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// slot is a number of devices on one node of a pool.
type slot struct {
	pool  int
	count int64
}

// pendingJob is a job that waits in the queue.
type pendingJob struct {
	// job is an index into the replay's jobs. A lower position is further ahead. moves counts the job's changes of choice.
	job, position, moves int
	queuedAt             seconds
}

// choiceGroup holds the waiting jobs that have the same choice and the same alternatives, in queue order. What stops
// its first job stops them all, so a pass over the queue need not look at the rest.
type choiceGroup struct {
	key    string
	choice kaiwo.Choice
	// own are the slots that the choice allows, and alternatives those that a move to another choice could give.
	own, alternatives []slot
	pending           []pendingJob
}

// queue is one ClusterQueue's pending work.
type queue struct {
	// groups are sorted by choice, which is the order in which the operator reserves devices for pending work.
	groups []*choiceGroup
	// pushed counts the jobs that were ever put in the queue.
	pushed int
}

// push puts a job at the back of the queue, in the group for its choice.
func (q *queue) push(t pendingJob, choice kaiwo.Choice, alternatives []slot, pools []vram.Pool) {
	key := fmt.Sprint(choice.Count, choice.Affinity, alternatives)
	i, found := slices.BinarySearchFunc(q.groups, key, func(group *choiceGroup, key string) int { return cmp.Compare(group.key, key) })
	if !found {
		group := &choiceGroup{key: key, choice: choice, alternatives: alternatives}
		for pool := range pools {
			if vram.Covers(choice, pools[pool]) {
				group.own = append(group.own, slot{pool, int64(choice.Count)})
			}
		}
		q.groups = slices.Insert(q.groups, i, group)
	}
	q.pushed++
	t.position = q.pushed
	q.groups[i].pending = append(q.groups[i].pending, t)
}

// pop takes the first job out of a group, and drops the group if that leaves it empty.
func (q *queue) pop(group *choiceGroup) pendingJob {
	t := group.pending[0]
	group.pending = group.pending[1:]
	if len(group.pending) == 0 {
		q.groups = slices.DeleteFunc(q.groups, func(other *choiceGroup) bool { return other == group })
	}
	return t
}

// oldest returns, of the groups for which wanted is true, the one whose first job is furthest ahead. It returns nil if
// there is none.
func (q *queue) oldest(wanted func(*choiceGroup) bool) *choiceGroup {
	var oldest *choiceGroup
	for _, group := range q.groups {
		if (oldest == nil || group.pending[0].position < oldest.pending[0].position) && wanted(group) {
			oldest = group
		}
	}
	return oldest
}
