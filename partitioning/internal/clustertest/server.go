package clustertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Request is a call to the API server.
type Request struct {
	Method, Resource, Namespace, Name, Subresource string
	Body                                           []byte
}

// transport hands the requests of a REST client to the fake API server, without any network.
type transport struct {
	cluster *Cluster
	// intercept, if set, stands between each write and the server. It is called with the cluster's lock held.
	intercept func(r Request, write func() error) error
	// writeLatency delays the answer to a write. Any delay at all lets every cache see the write before the writer goes on.
	writeLatency time.Duration
}

func (t transport) config() *rest.Config {
	return &rest.Config{Host: "http://clustertest.invalid", Transport: t, QPS: -1, ContentConfig: rest.ContentConfig{
		ContentType: runtime.ContentTypeJSON,
	}}
}

// apiPath matches a group and version, and then the namespace, resource, name and subresource as far as they are given.
var apiPath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/(v[^/]+)(?:/namespaces/([^/]+))?(?:/([^/]+))?(?:/([^/]+))?(?:/([^/]+))?$`)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	parts := apiPath.FindStringSubmatch(request.URL.Path)
	if parts == nil || parts[4] == "" {
		return respond(discovery(request.URL.Path), nil)
	}
	r := Request{Method: request.Method, Namespace: parts[3], Resource: parts[4], Name: parts[5], Subresource: parts[6]}
	if r.Method != http.MethodGet {
		defer time.Sleep(t.writeLatency)
	}
	c := t.cluster
	c.lock.Lock()
	defer c.lock.Unlock()
	if r.Method == http.MethodGet {
		return c.read(request, r)
	}
	var err error
	if r.Body, err = io.ReadAll(request.Body); err != nil {
		return nil, err
	}
	object := kinds[r.Resource].newObject()
	write := func() error { return c.write(request.Context(), r, object) }
	if t.intercept != nil {
		return respond(object, t.intercept(r, write))
	}
	return respond(object, write())
}

// respond turns an error of the API into its status code, and any other error into a broken connection.
func respond(answer runtime.Object, err error) (*http.Response, error) {
	code := http.StatusOK
	if refusal, answered := errors.AsType[*apierrors.StatusError](err); answered {
		status := refusal.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		answer, code = &status, int(status.Code)
	} else if err != nil {
		return nil, err
	}
	return response(code, formatOf(answer), io.NopCloser(bytes.NewReader(encode(answer)))), nil
}

func response(code int, format runtime.SerializerInfo, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {format.MediaType}}, Body: body}
}

var formats = serializer.NewCodecFactory(scheme).SupportedMediaTypes()

// formatOf picks protobuf for the kinds that are built into Kubernetes, since it is several times as fast, and JSON for the rest.
func formatOf(object runtime.Object) runtime.SerializerInfo {
	mediaType := runtime.ContentTypeJSON
	if gvk := object.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && clientgoscheme.Scheme.Recognizes(gvk) {
		mediaType = runtime.ContentTypeProtobuf
	}
	format, _ := runtime.SerializerInfoForMediaType(formats, mediaType)
	return format
}

func encode(object runtime.Object) []byte {
	encoded, _ := runtime.Encode(formatOf(object).Serializer, object) // API objects always encode.
	return encoded
}

// discovery answers the requests by which a client learns the API's groups and resources.
func discovery(urlPath string) runtime.Object {
	groups, resources := &metav1.APIGroupList{}, &metav1.APIResourceList{}
	for name, k := range kinds {
		groupVersion := k.GroupVersion().String()
		if strings.TrimPrefix(strings.TrimPrefix(urlPath, "/api/"), "/apis/") == groupVersion {
			resources.GroupVersion = groupVersion
			resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: name, Kind: k.Kind, Namespaced: k.namespaced})
		}
		if k.Group != "" && !slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == k.Group }) {
			versions := []metav1.GroupVersionForDiscovery{{GroupVersion: groupVersion, Version: k.Version}}
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: k.Group, Versions: versions})
		}
	}
	switch urlPath {
	case "/api":
		return &metav1.APIVersions{Versions: []string{"v1"}}
	case "/apis":
		return groups
	}
	return resources
}

// write carries a request out with the fake client, and leaves the answer in object.
func (c *Cluster) write(ctx context.Context, r Request, object client.Object) error {
	if r.Subresource != "eviction" && (r.Method == http.MethodPost || r.Method == http.MethodPut) {
		if err := json.Unmarshal(r.Body, object); err != nil {
			return err
		}
	}
	object.SetNamespace(r.Namespace)
	object.SetName(cmp.Or(r.Name, object.GetName()))
	defer object.GetObjectKind().SetGroupVersionKind(kinds[r.Resource].GroupVersionKind)
	switch patch := client.RawPatch(types.MergePatchType, r.Body); r.Method + " " + r.Subresource {
	case "POST ":
		return c.fake.Create(ctx, object)
	case "PUT ":
		return c.fake.Update(ctx, object)
	case "PUT status":
		return c.fake.Status().Update(ctx, object)
	case "PATCH ":
		return c.fake.Patch(ctx, object, patch)
	case "PATCH status":
		return c.fake.Status().Patch(ctx, object, patch)
	case "POST eviction":
		return c.evict(ctx, r, object)
	case "DELETE ":
		var options metav1.DeleteOptions
		if err := json.Unmarshal(r.Body, &options); err != nil {
			return err
		}
		return c.fake.Delete(ctx, object, &client.DeleteOptions{Preconditions: options.Preconditions})
	}
	return apierrors.NewMethodNotSupported(kinds[r.Resource].resource.GroupResource(), r.Method)
}

// evict deletes a pod, unless it is a dry run or a PodDisruptionBudget that selects the pod allows no disruption.
func (c *Cluster) evict(ctx context.Context, r Request, pod client.Object) error {
	var eviction policyv1.Eviction
	if err := cmp.Or(json.Unmarshal(r.Body, &eviction), c.fake.Get(ctx, client.ObjectKeyFromObject(pod), pod)); err != nil {
		return err
	}
	for _, budget := range listOf[policyv1.PodDisruptionBudget](c.store) {
		selector, _ := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if selector.Matches(labels.Set(pod.GetLabels())) && budget.Status.DisruptionsAllowed == 0 {
			refusal := apierrors.NewTooManyRequests("The eviction would violate a budget.", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{
				{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget " + budget.Name + " allows no disruption"},
			}
			return refusal
		}
	}
	if len(eviction.DeleteOptions.DryRun) > 0 {
		return nil
	}
	return c.fake.Delete(ctx, pod)
}
