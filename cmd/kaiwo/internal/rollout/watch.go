package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watchedKind keeps a copy of the objects of one kind. Its informer sends each change to Follow as a function to apply, one at a
// time, so that no short phase goes unseen.
type watchedKind[T any] struct {
	source  Source
	changes chan<- func()
	stop    context.CancelCauseFunc

	objects map[string]T
	synced  bool
}

func (w *watchedKind[T]) list() []T {
	return slices.Collect(maps.Values(w.objects))
}

// run watches the kind until the context ends.
func (w *watchedKind[T]) run(ctx context.Context, kind client.Object, empty client.ObjectList, selection ...client.ListOption) {
	send := func(change func()) {
		select {
		case w.changes <- change:
		case <-ctx.Done():
		}
	}
	send(func() { w.objects = map[string]T{} })
	nameOf := func(object any) string {
		name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // Every kind has metadata.
		return name
	}
	put := func(object any) { send(func() { w.objects[nameOf(object)] = *object.(*T) }) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: w.listWatch(empty, selection),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    put,
			UpdateFunc: func(_, object any) { put(object) },
			DeleteFunc: func(object any) { send(func() { delete(w.objects, nameOf(object)) }) },
		},
	})
	var syncing sync.WaitGroup
	syncing.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			send(func() { w.synced = true })
		}
	})
	informer.RunWithContext(ctx)
	syncing.Wait()
}

func (w *watchedKind[T]) listWatch(empty client.ObjectList, selection []client.ListOption) *cache.ListWatch {
	with := func(raw metav1.ListOptions) []client.ListOption {
		return append([]client.ListOption{&client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}}, selection...)
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := empty.DeepCopyObject().(client.ObjectList)
			return list, w.check(ctx, w.source.API.List(ctx, list, with(raw)...))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			watcher, err := w.source.API.Watch(ctx, empty, with(raw)...)
			return watcher, w.check(ctx, err)
		},
	}
}

// check ends the watch on an error that no retry cures, and tells the user of a broken connection. Other errors are left to the
// informer.
func (w *watchedKind[T]) check(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil:
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err):
		w.stop(err)
	case apierrors.ReasonForError(err) == metav1.StatusReasonUnknown:
		w.source.Note(fmt.Sprintf("the watch is broken, and is tried again: %v", err))
	}
	return err
}
