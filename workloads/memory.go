package workloads

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// waitingList holds the workloads to solve again when the inventory changes.
type waitingList struct {
	lock    sync.Mutex
	created map[key]time.Time
}

func (l *waitingList) add(k key, created time.Time) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.created == nil {
		l.created = map[key]time.Time{}
	}
	l.created[k] = created
}

func (l *waitingList) remove(k key) {
	l.lock.Lock()
	defer l.lock.Unlock()
	delete(l.created, k)
}

// oldestFirst gives freed room to those that have waited longest.
func (l *waitingList) oldestFirst() []key {
	l.lock.Lock()
	defer l.lock.Unlock()
	return slices.SortedFunc(maps.Keys(l.created), func(a, b key) int { return l.created[a].Compare(l.created[b]) })
}

// deletionEventLag is how long after a child is found missing its deletion event may still arrive.
const deletionEventLag = 5 * time.Second

// graveyard keeps the last state of deleted children, so that a Job that finishes
// and is cleaned up between two passes still gives its result. A finalizer would do
// that too, but would keep a deleted Job's pods on their GPUs while Kaiwo is down.
type graveyard struct {
	lock   sync.Mutex
	graves map[key]grave
}

type grave struct {
	uid types.UID
	// last is nil if the child was found missing and its deletion has not been seen.
	last   *observation
	missed time.Time
}

func (g *graveyard) bury(k key, uid types.UID, last observation) {
	g.lock.Lock()
	defer g.lock.Unlock()
	g.put(k, grave{uid: uid, last: &last})
}

// find returns a child's last state, or else how long ago it was first looked for.
func (g *graveyard) find(k key, uid types.UID) (last *observation, waited time.Duration) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.graves[k].uid != uid {
		g.put(k, grave{uid: uid, missed: time.Now()})
	}
	return g.graves[k].last, time.Since(g.graves[k].missed)
}

func (g *graveyard) put(k key, entry grave) {
	if g.graves == nil {
		g.graves = map[key]grave{}
	}
	g.graves[k] = entry
}

func (g *graveyard) forget(k key) {
	g.lock.Lock()
	defer g.lock.Unlock()
	delete(g.graves, k)
}
