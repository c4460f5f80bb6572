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

// ticket is a job's place in the queue.
type ticket struct {
	job, turn, moves int
	issued           seconds
}

// lane holds the waiting jobs that have the same choice and the same alternatives. What
// stops its first job stops them all, so a pass over the queue costs nothing for the rest.
type lane struct {
	key    string
	choice kaiwo.Choice
	// The choice gives one of own, and a move could give one of alternatives.
	own, alternatives []slot
	tickets           []ticket
}

// queue is one ClusterQueue's pending work.
type queue struct {
	// lanes are sorted by choice, the order in which the operator makes claims.
	lanes []*lane
	turns int
}

// push puts a job at the back.
func (q *queue) push(t ticket, choice kaiwo.Choice, alternatives []slot, pools []vram.Pool) {
	key := fmt.Sprint(choice.Count, choice.Affinity, alternatives)
	i, found := slices.BinarySearchFunc(q.lanes, key, func(l *lane, key string) int { return cmp.Compare(l.key, key) })
	if !found {
		l := &lane{key: key, choice: choice, alternatives: alternatives}
		for pool := range pools {
			if vram.Covers(choice, pools[pool]) {
				l.own = append(l.own, slot{pool, int64(choice.Count)})
			}
		}
		q.lanes = slices.Insert(q.lanes, i, l)
	}
	q.turns++
	t.turn = q.turns
	q.lanes[i].tickets = append(q.lanes[i].tickets, t)
}

func (q *queue) pop(l *lane) ticket {
	t := l.tickets[0]
	if l.tickets = l.tickets[1:]; len(l.tickets) == 0 {
		q.lanes = slices.DeleteFunc(q.lanes, func(other *lane) bool { return other == l })
	}
	return t
}

// oldest returns the wanted lane whose first job is furthest ahead, or nil.
func (q *queue) oldest(wanted func(*lane) bool) *lane {
	var oldest *lane
	for _, l := range q.lanes {
		if (oldest == nil || l.tickets[0].turn < oldest.tickets[0].turn) && wanted(l) {
			oldest = l
		}
	}
	return oldest
}
