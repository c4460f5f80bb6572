package controller

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// waitingList holds the parents that must be looked at again when the inventory changes.
//
// Parents that ask the solver the same question and have the same status form a group, and only the oldest of each group is looked
// at. If nothing changes for it, nothing would for the others. If something does, it leaves the group, and the next is looked at. So a
// job that ends costs the same with 500 alike jobs waiting as with 50.
type waitingList struct {
	lock    sync.Mutex
	waiters map[key]waiter
	// groups and lines sort the same waiters by those fields.
	groups, lines byAge
	// turns has those that have yet to be looked at since the number of pools became what it is, the oldest first.
	turns []waiter
	pools int
	// enqueue has a parent reconciled. It does nothing until the controller has started.
	enqueue func(key)

	// passes is signalled whenever a pass ends.
	passes chan struct{}
}

// waiter is a parent on the waiting list.
type waiter struct {
	key     key
	created time.Time
	// group is equal for parents that ask the solver the same question and have the same status.
	group string
	// line is equal for parents that wait for the same pools in the same queue.
	line string
	// awaitsTurn is set if it would have added a standby, had older parents been looked at.
	awaitsTurn bool
}

func compareWaiters(a, b waiter) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.key.String(), b.key.String()), cmp.Compare(a.key.typ, b.key.typ))
}

func newWaitingList() *waitingList {
	return &waitingList{
		waiters: map[key]waiter{}, groups: byAge{}, lines: byAge{},
		enqueue: func(key) {}, passes: make(chan struct{}, 1),
	}
}

func (l *waitingList) add(w waiter) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if !w.awaitsTurn {
		l.endTurnLocked(w.key)
	}
	if l.waiters[w.key] == w {
		return
	}
	l.removeLocked(w.key)
	l.waiters[w.key] = w
	l.groups.insert(w.group, w)
	l.lines.insert(w.line, w)
}

func (l *waitingList) remove(k key) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.endTurnLocked(k)
	l.removeLocked(k)
}

func (l *waitingList) removeLocked(k key) {
	w, found := l.waiters[k]
	if !found {
		return
	}
	delete(l.waiters, k)
	l.groups.delete(w.group, w, l.enqueue)
	l.lines.delete(w.line, w, l.enqueue)
}

// byAge has named lists of waiters, each with the oldest first.
type byAge map[string][]waiter

func (lists byAge) insert(name string, w waiter) {
	at, _ := slices.BinarySearchFunc(lists[name], w, compareWaiters)
	lists[name] = slices.Insert(lists[name], at, w)
}

// delete removes a waiter. If that was the oldest, it wakes the one that now is.
func (lists byAge) delete(name string, w waiter, wake func(key)) {
	at, _ := slices.BinarySearchFunc(lists[name], w, compareWaiters)
	lists[name] = slices.Delete(lists[name], at, at+1)
	if len(lists[name]) == 0 {
		delete(lists, name)
	} else if at == 0 {
		wake(lists[name][0].key)
	}
}

// isFirstInLine says whether no older parent waits in a waiter's line.
func (l *waitingList) isFirstInLine(w waiter) bool {
	l.lock.Lock()
	defer l.lock.Unlock()
	line := l.lines[w.line]
	return len(line) == 0 || compareWaiters(w, line[0]) <= 0
}

// oldestOfEachGroup lists the oldest waiter of each group by age, so that freed room goes to those that have waited longest.
func (l *waitingList) oldestOfEachGroup() []waiter {
	l.lock.Lock()
	defer l.lock.Unlock()
	oldest := make([]waiter, 0, len(l.groups))
	for _, group := range l.groups {
		oldest = append(oldest, group[0])
	}
	slices.SortFunc(oldest, compareWaiters)
	return oldest
}

// wake has a parent reconciled.
func (l *waitingList) wake(k key) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.enqueue(k)
}

// wakeThrough connects the list to the controller's work queue.
func (l *waitingList) wakeThrough(enqueue func(key)) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.enqueue = enqueue
}

// passEnded tells wakeWaiting that the work queue may have become shorter.
func (l *waitingList) passEnded() {
	select {
	case l.passes <- struct{}{}:
	default:
	}
}

// asWaiter describes the parent as it now is.
func (p *pass) asWaiter() waiter {
	ready := readyOf(p.Status)
	return waiter{
		key: p.key, created: p.GetCreationTimestamp().Time, awaitsTurn: p.awaitsTurn,
		group: parent.Hash(p.waitsFor, p.Status.Status, ready.reason, ready.message),
		line:  p.Spec.ClusterQueue + "/" + strings.Join(ptr.Deref(p.Status.GPU, kaiwo.Choice{}).Flavors, ","),
	}
}

// joinWaitingList has the parent looked at again when the inventory changes.
func (p *pass) joinWaitingList(ctx context.Context) error {
	p.waiting.add(p.asWaiter())
	// The groups may have been woken for a newer snapshot before this parent joined one.
	latest, err := p.Inventory.Snapshot(ctx)
	if latest != p.snapshot {
		p.wakeIn(100 * time.Millisecond)
	}
	return err
}

// wakeWaiting looks at the waiting parents again whenever the inventory changes, until ctx ends.
//
// There may be thousands of groups. They are queued only as fast as the workers take them, so that a job that is new or has finished
// never waits behind them. After each round it rests for as long as that took, which leaves at least half of the time for other work.
func (c *controller) wakeWaiting(ctx context.Context, queued func() int) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.Inventory.Changed():
		}
		started := c.Clock.Now()
		for _, w := range c.waiting.oldestOfEachGroup() {
			for queued() >= workers {
				select {
				case <-ctx.Done():
					return
				case <-c.waiting.passes:
				}
			}
			c.waiting.wake(w.key)
		}
		select {
		case <-ctx.Done():
		case <-c.Clock.After(c.Clock.Since(started)):
		}
	}
}
