package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
)

// SkipUndecodable returns a client whose lists and watches leave out the objects that cannot be decoded, and tell note of each once.
// A CRD's schema may admit what its Go type cannot hold, and an ordinary client fails the whole list for one such object.
func SkipUndecodable(api client.WithWatch, note func(string)) client.WithWatch {
	return &skippingClient{WithWatch: api, note: note}
}

type skippingClient struct {
	client.WithWatch

	note  func(string)
	noted sync.Map
}

func (c *skippingClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	raw, kind := c.rawList(list)
	if raw == nil {
		return c.WithWatch.List(ctx, list, options...)
	}
	if err := c.WithWatch.List(ctx, raw, options...); err != nil {
		return err
	}
	var items []runtime.Object
	for i := range raw.Items {
		if item, ok := c.decode(&raw.Items[i], kind); ok {
			items = append(items, item)
		}
	}
	list.SetResourceVersion(raw.GetResourceVersion())
	list.SetContinue(raw.GetContinue())
	return meta.SetList(list, items)
}

func (c *skippingClient) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	raw, kind := c.rawList(list)
	if raw == nil {
		return c.WithWatch.Watch(ctx, list, options...)
	}
	events, err := c.WithWatch.Watch(ctx, raw, options...)
	if err != nil {
		return nil, err
	}
	return watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
		stored, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			return event, true
		}
		if object, ok := c.decode(stored, kind); ok {
			return watch.Event{Type: event.Type, Object: object}, true
		}
		// The watcher may hold an earlier version, which it has to forget.
		identity, ok := c.decode(&unstructured.Unstructured{Object: map[string]any{"metadata": stored.Object["metadata"]}}, kind)
		return watch.Event{Type: watch.Deleted, Object: identity}, ok && event.Type != watch.Added
	}), nil
}

// rawList returns an untyped list to read in place of a typed one, and the kind of its items. It returns nil for a built-in kind,
// whose objects the API server has decoded itself.
func (c *skippingClient) rawList(list client.ObjectList) (*unstructured.UnstructuredList, schema.GroupVersionKind) {
	kind, err := c.GroupVersionKindFor(list)
	if err != nil || scheme.Scheme.Recognizes(kind) {
		return nil, kind
	}
	raw := &unstructured.UnstructuredList{}
	raw.SetGroupVersionKind(kind)
	return raw, kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List"))
}

func (c *skippingClient) decode(stored *unstructured.Unstructured, kind schema.GroupVersionKind) (runtime.Object, bool) {
	object, err := c.Scheme().New(kind)
	if err == nil {
		err = manifest.Convert(stored.Object, object)
	}
	if err == nil {
		return object, true
	}
	name := strings.TrimPrefix(stored.GetNamespace()+"/"+stored.GetName(), "/")
	text := fmt.Sprintf("skipped the %s %s, which cannot be read: %v; correct it or delete it", kind.Kind, name, err)
	if _, repeated := c.noted.LoadOrStore(text, true); !repeated {
		c.note(text)
	}
	return nil, false
}
