package transport

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

// clientOf returns a real client, whose wrapped connection leads to a handler.
func clientOf(t *testing.T, wrapper transport.WrapperFunc, handler http.HandlerFunc) client.WithWatch {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(infra.GroupVersion.WithKind("PartitioningPlan"), meta.RESTScopeRoot)
	api, err := client.NewWithWatch(&rest.Config{Host: server.URL, WrapTransport: wrapper, QPS: -1},
		client.Options{Scheme: installation.NewScheme(), Mapper: mapper})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return api
}

func plan(name, spec string) string {
	return fmt.Sprintf(`{"apiVersion": %q, "kind": "PartitioningPlan", "metadata": {"name": %q}, "spec": %s}`,
		infra.GroupVersion, name, spec)
}

const (
	overflows = `{"rollout": {"maxParallel": 2147483648}}`
	costly    = `{"rules": [{"profile": {"expectedResources": {"amd.com/gpu": "1e-999999999"}}}]}`
)

// answering returns a client that always gets one answer, and the reports that it leads to.
func answering(t *testing.T, answer string) (client.WithWatch, chan string) {
	t.Helper()
	reports := make(chan string, 10)
	skip := SkipUndecodable(installation.NewScheme(), func(object corev1.ObjectReference, problem string) {
		reports <- object.Kind + " " + object.Name + ": " + problem
	})
	return clientOf(t, skip, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, answer) }), reports
}

func TestAListLosesOnlyItsUndecodableItems(t *testing.T) {
	g := NewWithT(t)
	api, reports := answering(t, fmt.Sprintf(`{"apiVersion": %q, "kind": "PartitioningPlanList", "metadata": {"continue": "more"},
		"items": [%s, %s, %s]}`, infra.GroupVersion, plan("large", overflows), plan("good", "{}"), plan("costly", costly)))
	var plans infra.PartitioningPlanList
	g.Expect(api.List(t.Context(), &plans)).To(Succeed())
	g.Expect(plans.Items).To(ConsistOf(HaveField("Name", "good")))
	g.Expect(plans.Continue).To(Equal("more"))
	g.Expect(reports).To(Receive(MatchRegexp(`^PartitioningPlan large: .*maxParallel`)))
	g.Expect(reports).To(Receive(MatchRegexp(`^PartitioningPlan costly: .*expectedResources\[amd.com/gpu\]`)))
}

func TestAWatchGoesOnPastUndecodableObjects(t *testing.T) {
	g := NewWithT(t)
	var stream strings.Builder
	for _, event := range [][2]string{
		{"ADDED", plan("bad", costly)}, {"ADDED", plan("spoilt", "{}")}, {"MODIFIED", plan("spoilt", overflows)},
		{"MODIFIED", plan("bad", "{}")}, {"DELETED", plan("gone", overflows)}, {"BOOKMARK", plan("", "{}")},
		{"ERROR", `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410}`},
	} {
		fmt.Fprintf(&stream, "{\"type\": %q, \"object\": %s}\n", event[0], event[1])
	}
	api, reports := answering(t, stream.String())
	watcher, err := api.Watch(t.Context(), &infra.PartitioningPlanList{})
	g.Expect(err).NotTo(HaveOccurred())
	var seen []string
	for event := range watcher.ResultChan() {
		if plan, ok := event.Object.(*infra.PartitioningPlan); ok {
			seen = append(seen, string(event.Type)+" "+plan.Name)
		} else {
			g.Expect(event.Object).To(HaveField("Code", int32(410)))
		}
	}
	g.Expect(seen).To(Equal([]string{"ADDED spoilt", "DELETED spoilt", "MODIFIED bad", "DELETED gone", "BOOKMARK "}))
	g.Expect(reports).To(HaveLen(2))
}

// Otherwise its reader would take it for missing, and might make it again.
func TestReadingAnUndecodableObjectByNameFails(t *testing.T) {
	api, _ := answering(t, plan("costly", costly))
	err := api.Get(t.Context(), client.ObjectKey{Name: "costly"}, &infra.PartitioningPlan{})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("the PartitioningPlan cannot be read: spec.rules[0]")))
}
