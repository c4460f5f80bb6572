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

// mirror follows one kind. It hands each change to the reader to apply, so that no short phase goes unseen.
type mirror[T any] struct {
	source  Source
	changes chan<- func()
	stop    context.CancelCauseFunc

	objects map[string]T
	filled  bool
}

func (m *mirror[T]) list() []T {
	return slices.Collect(maps.Values(m.objects))
}

func (m *mirror[T]) run(ctx context.Context, kind client.Object, empty client.ObjectList, selection ...client.ListOption) {
	send := func(change func()) {
		select {
		case m.changes <- change:
		case <-ctx.Done():
		}
	}
	send(func() { m.objects = map[string]T{} })
	nameOf := func(object any) string {
		name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(object) // Every kind has metadata.
		return name
	}
	put := func(object any) { send(func() { m.objects[nameOf(object)] = *object.(*T) }) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: m.listWatch(empty, selection),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    put,
			UpdateFunc: func(_, object any) { put(object) },
			DeleteFunc: func(object any) { send(func() { delete(m.objects, nameOf(object)) }) },
		},
	})
	var filling sync.WaitGroup
	filling.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			send(func() { m.filled = true })
		}
	})
	informer.RunWithContext(ctx)
	filling.Wait()
}

func (m *mirror[T]) listWatch(empty client.ObjectList, selection []client.ListOption) *cache.ListWatch {
	with := func(raw metav1.ListOptions) []client.ListOption {
		return append([]client.ListOption{&client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}}, selection...)
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := empty.DeepCopyObject().(client.ObjectList)
			return list, m.check(ctx, m.source.API.List(ctx, list, with(raw)...))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			watcher, err := m.source.API.Watch(ctx, empty, with(raw)...)
			return watcher, m.check(ctx, err)
		},
	}
}

// check gives up on errors that no retry cures. An API server's refusal of one way of watching is the informer's business.
func (m *mirror[T]) check(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil:
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err):
		m.stop(err)
	case apierrors.ReasonForError(err) == metav1.StatusReasonUnknown:
		m.source.Note(fmt.Sprintf("the watch is broken, and is tried again: %v", err))
	}
	return err
}
