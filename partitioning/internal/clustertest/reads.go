package clustertest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// read answers a get, a list or a watch.
func (c *Cluster) read(request *http.Request, r Request) (*http.Response, error) {
	k, query := kinds[r.Resource], request.URL.Query()
	if r.Name != "" {
		return respond(c.store.Get(k.resource, r.Namespace, r.Name))
	}
	byLabels, labelsErr := labels.Parse(query.Get("labelSelector"))
	byFields, fieldsErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(labelsErr, fieldsErr); err != nil {
		return nil, err
	}
	selected := func(v version) bool {
		return v.kind == k && (r.Namespace == "" || r.Namespace == v.object.GetNamespace()) &&
			byLabels.Matches(labels.Set(v.object.GetLabels())) && byFields.Matches(selectableFields(v.object))
	}
	present := slices.DeleteFunc(c.store.versions(k), func(v version) bool { return !selected(v) })
	now := strconv.Itoa(len(c.store.history))

	if query.Get("watch") != "true" {
		listKind := k.GroupVersion().WithKind(k.Kind + "List")
		made, _ := scheme.New(listKind) // Every kind has a list.
		list, _ := made.(client.ObjectList)
		list.GetObjectKind().SetGroupVersionKind(listKind)
		list.SetResourceVersion(now)
		var items []runtime.Object
		for _, v := range present {
			items = append(items, v.object)
		}
		return respond(list, meta.SetList(list, items))
	}
	bookmark := k.newObject()
	bookmark.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	ctx, cancel := context.WithCancel(request.Context())
	stream := &watchStream{cluster: c, format: formatOf(bookmark), selected: selected, done: ctx.Done(), cancel: cancel}
	stream.next, _ = strconv.Atoi(query.Get("resourceVersion"))
	if query.Get("sendInitialEvents") == "true" {
		for _, v := range present {
			stream.send(watch.Added, v.encoded)
		}
		bookmark.SetResourceVersion(now)
		bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		stream.send(watch.Bookmark, encode(bookmark))
		stream.next = len(c.store.history)
	}
	return response(http.StatusOK, stream.format, stream), nil
}

// selectableFields returns the fields by which partitioning and the simulators list objects.
func selectableFields(object client.Object) fields.Set {
	switch o := object.(type) {
	case *corev1.Pod:
		return fields.Set{"spec.nodeName": o.Spec.NodeName}
	case *resourcev1.ResourceSlice:
		return fields.Set{"spec.nodeName": ptr.Deref(o.Spec.NodeName, "")}
	case *corev1.Event:
		return fields.Set{"source": o.Source.Component}
	}
	return nil
}

// watchStream is the body of the response to a watch. It replays the store's history, and waits when it has caught up.
type watchStream struct {
	cluster  *Cluster
	format   runtime.SerializerInfo
	selected func(version) bool
	// next is the index in the history of the first version that has not been looked at.
	next   int
	unread bytes.Buffer
	done   <-chan struct{}
	cancel context.CancelFunc
}

func (w *watchStream) send(eventType watch.EventType, encoded []byte) {
	stream := w.format.StreamSerializer
	frame, _ := runtime.Encode(stream, &metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: encoded}})
	_, _ = stream.NewFrameWriter(&w.unread).Write(frame) // A buffer takes any write.
}

func (w *watchStream) Read(buffer []byte) (int, error) {
	for w.unread.Len() == 0 {
		w.cluster.lock.Lock()
		versions, changed := w.cluster.store.history[w.next:], w.cluster.store.changed
		w.cluster.lock.Unlock()
		w.next += len(versions)
		for _, v := range versions {
			if w.selected(v) {
				w.send(v.event, v.encoded)
			}
		}
		if w.unread.Len() == 0 {
			select {
			case <-changed:
			case <-w.done:
				return 0, io.EOF
			}
		}
	}
	return w.unread.Read(buffer)
}

func (w *watchStream) Close() error {
	w.cancel()
	return nil
}
