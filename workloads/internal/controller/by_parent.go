package controller

import (
	"maps"
	"sync"
)

// byParent holds a value for each KaiwoJob or KaiwoService, for event handlers and passes to share. Its zero value is empty.
type byParent[V any] struct {
	lock   sync.Mutex
	values map[key]V
}

// get returns the zero value if there is none.
func (b *byParent[V]) get(k key) V {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.values[k]
}

// update replaces a value in one step, and returns the new one.
func (b *byParent[V]) update(k key, change func(V) V) V {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.values == nil {
		b.values = map[key]V{}
	}
	b.values[k] = change(b.values[k])
	return b.values[k]
}

func (b *byParent[V]) set(k key, value V) {
	b.update(k, func(V) V { return value })
}

func (b *byParent[V]) forget(k key) {
	b.lock.Lock()
	defer b.lock.Unlock()
	delete(b.values, k)
}

// merged returns the union of two maps, in which the second wins.
func merged[V any](first, second map[string]V) map[string]V {
	all := make(map[string]V, len(first)+len(second))
	maps.Copy(all, first)
	maps.Copy(all, second)
	return all
}
