package work

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rewatchInterval is the pause after a watch has ended or failed.
const rewatchInterval = 2 * time.Second

// Changes signals whenever the workload or one of its pods may have changed, until ctx ends.
func (w Workload) Changes(ctx context.Context, api client.WithWatch) <-chan struct{} {
	changed := make(chan struct{}, 1)
	own := emptyLists()[0]
	if w.Kind == ServiceKind {
		own = emptyLists()[1]
	}
	go signalChanges(ctx, api, changed, own, client.InNamespace(w.GetNamespace()), client.MatchingFields{"metadata.name": w.GetName()})
	go signalChanges(ctx, api, changed, &corev1.PodList{}, w.podOptions()...)
	return changed
}

// Changes signals whenever a workload that List would return may have changed, until ctx ends.
func Changes(ctx context.Context, api client.WithWatch, options ...client.ListOption) <-chan struct{} {
	changed := make(chan struct{}, 1)
	for _, kind := range emptyLists() {
		go signalChanges(ctx, api, changed, kind, options...)
	}
	return changed
}

// signalChanges signals each event of a watch, and each attempt to begin one. So a reader misses nothing in a gap, and meets any error
// for itself.
func signalChanges(
	ctx context.Context, api client.WithWatch, changed chan<- struct{}, kind client.ObjectList, options ...client.ListOption,
) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		watcher, err := api.Watch(ctx, kind, options...)
		if signal(); err != nil {
			return
		}
		defer watcher.Stop()
		for range watcher.ResultChan() {
			signal()
		}
	}, rewatchInterval)
}
