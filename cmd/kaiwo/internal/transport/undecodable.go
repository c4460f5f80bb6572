package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/transport"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// maxProblemLength bounds a decoder's error, which may quote the whole of a user's value.
const maxProblemLength = 512

// SkipUndecodable leaves out of lists and watches every object that the scheme's Go type cannot hold, and calls report for each.
// To a watcher, an object that becomes undecodable seems to be deleted. Reading one by its name fails with the same problem.
//
// A CRD's schema can admit more than its Go type does, and client-go fails a whole list or watch for one such object. Built-in kinds
// need no check, since the API server has decoded them into the same types; they come as protobuf, and pass untouched.
func SkipUndecodable(scheme *runtime.Scheme, report func(object corev1.ObjectReference, problem string)) transport.WrapperFunc {
	filter := filter{scheme, report}
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err != nil || request.Method != http.MethodGet || response.StatusCode != http.StatusOK ||
				!strings.Contains(request.URL.Path, "/apis/") ||
				!strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON) {
				return response, err
			}
			if request.URL.Query().Get("watch") == "true" {
				response.Body = &filteredWatch{filter: filter, Closer: response.Body, events: json.NewDecoder(response.Body)}
				return response, nil
			}
			body, err := takeBody(response)
			if err == nil {
				body, err = filter.answer(body)
			}
			if err != nil {
				return nil, err
			}
			return withBody(response, body), nil
		})
	}
}

// filter tries objects against their Go types.
type filter struct {
	scheme *runtime.Scheme
	report func(corev1.ObjectReference, string)
}

// answer returns a list without its undecodable items, or a single object as it is.
func (f filter) answer(body []byte) ([]byte, error) {
	var list struct {
		metav1.TypeMeta `json:",inline"`

		Metadata json.RawMessage   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("reading the API server's answer: %w", err)
	}
	itemKind, isList := strings.CutSuffix(list.Kind, "List")
	typ := metav1.TypeMeta{APIVersion: list.APIVersion, Kind: itemKind}
	if !isList {
		if problem := f.problemOf(typ, body); problem != "" {
			return nil, fmt.Errorf("the %s cannot be read: %s", list.Kind, problem)
		}
		return body, nil
	}
	all := len(list.Items)
	list.Items = slices.DeleteFunc(list.Items, func(item json.RawMessage) bool { return f.skips(typ, item) })
	if len(list.Items) == all {
		return body, nil
	}
	return json.Marshal(list)
}

// skips says whether an object is undecodable, and reports it if so.
func (f filter) skips(typ metav1.TypeMeta, object []byte) bool {
	problem := f.problemOf(typ, object)
	if problem != "" {
		named := metadataOf(object)
		f.report(corev1.ObjectReference{
			APIVersion: typ.APIVersion, Kind: typ.Kind, Namespace: named.Namespace, Name: named.Name, UID: named.UID,
		}, problem)
	}
	return problem != ""
}

// problemOf says why an object cannot be decoded. It is empty if it can, or if the scheme does not know its kind.
func (f filter) problemOf(typ metav1.TypeMeta, object []byte) string {
	into, unknown := f.scheme.New(typ.GroupVersionKind())
	if unknown != nil {
		return ""
	}
	// This check comes first, because decoding a quantity such as 1e-999999999 takes minutes.
	var err error = limits.CheckJSON(object, into, nil).ToAggregate()
	if err == nil {
		err = utiljson.Unmarshal(object, into)
	}
	if err == nil {
		return ""
	}
	return limits.Text(err.Error(), maxProblemLength)
}

// metadataOf reads an object's kind and metadata, which the API server has checked for every kind.
func metadataOf(object []byte) (named metav1.PartialObjectMetadata) {
	_ = utiljson.Unmarshal(object, &named)
	return named
}

// filteredWatch is the body of a watch, in which each undecodable object is dropped or shown as deleted.
type filteredWatch struct {
	filter
	io.Closer

	events *json.Decoder
	// typ is that of the watched objects, once the first has come.
	typ metav1.TypeMeta
	// unread is what is left of the last event.
	unread bytes.Buffer
}

func (w *filteredWatch) Read(into []byte) (int, error) {
	for w.unread.Len() == 0 {
		if err := w.nextEvent(); err != nil {
			return 0, err
		}
	}
	return w.unread.Read(into)
}

// nextEvent moves one event from the API server to unread, unless it drops it.
func (w *filteredWatch) nextEvent() (err error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := w.events.Decode(&event); err != nil {
		return err
	}
	if event.Type != watch.Error && w.typ.Kind == "" {
		w.typ = metadataOf(event.Object).TypeMeta
	}
	switch {
	case event.Type == watch.Added && w.skips(w.typ, event.Object):
		return nil
	case event.Type == watch.Modified && w.skips(w.typ, event.Object),
		event.Type == watch.Deleted && w.problemOf(w.typ, event.Object) != "":
		event.Type = watch.Deleted
		if event.Object, err = json.Marshal(metadataOf(event.Object)); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(&w.unread, "{\"type\":%q,\"object\":%s}\n", event.Type, []byte(event.Object))
	return err
}
