package controller

import (
	"maps"
	"slices"
)

// takeTurn says whether a parent may add a standby now, given how many pools the queues have.
//
// Kueue orders standbys by their creation. So when the pools change, waiting parents are looked at one by one, the oldest first, and
// none adds a standby before its turn. One that is refused here is woken when its turn has come.
func (l *waitingList) takeTurn(w waiter, pools int) bool {
	l.lock.Lock()
	defer l.lock.Unlock()
	if pools != l.pools {
		l.pools, l.turns = pools, slices.SortedFunc(maps.Values(l.waiters), compareWaiters)
		if len(l.turns) > 0 && l.turns[0].key != w.key {
			l.enqueue(l.turns[0].key)
		}
	}
	at, found := slices.BinarySearchFunc(l.turns, w, compareWaiters)
	if at > 0 && !found {
		l.turns = slices.Insert(l.turns, at, w)
	}
	return at == 0
}

// endTurnLocked notes that a parent needs no turn, or has had it, and wakes the one whose turn it then is.
func (l *waitingList) endTurnLocked(k key) {
	at := slices.IndexFunc(l.turns, func(w waiter) bool { return w.key == k })
	if at < 0 {
		return
	}
	l.turns = slices.Delete(l.turns, at, at+1)
	if at == 0 && len(l.turns) > 0 {
		l.enqueue(l.turns[0].key)
	}
}
