// Package worstcase sends both admission webhooks the costliest requests that we know of, through their HTTP handlers.
package worstcase

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

const (
	// maxObjectBytes is the most that the API server takes in a request.
	maxObjectBytes = 3 << 20

	maxCPU       = time.Second
	maxAllocated = 100 << 20
)

// request is one admission and its expected outcome.
type request struct {
	name string
	// object is sent as JSON. If stored is set, the request is an update.
	object, stored string
	// refusal is a part of the expected refusal, and empty if the object is admitted.
	refusal string
}

// cluster serves both webhooks from a snapshot of idle nodes.
type cluster struct {
	expand, validate http.Handler
}

func clusterOf(nodes int) cluster {
	log.SetLogger(logr.Discard())
	shapes := []func(string) fleet.Builder{fleet.MI300X, fleet.MI300A, fleet.MI250X, fleet.MI300XCPX, fleet.CPU}
	builders := make([]fleet.Builder, nodes)
	for i := range builders {
		builders[i] = shapes[i%len(shapes)](fmt.Sprint("node-", i)).CPUs(fmt.Sprint(64 + 32*(i/len(shapes)%5)))
	}
	snapshot := offline.Snapshot(builders...)
	current := func(context.Context) (*inventory.Snapshot, error) { return snapshot, nil }
	return cluster{
		expand:   &admission.Webhook{Handler: webhooks.Handler{Snapshot: current}},
		validate: &admission.Webhook{Handler: workloads.Validator{Settings: settings.Default(), Snapshot: current}},
	}
}

// admit sends a request, checks the answer, and returns what the webhook spent on it.
func (c cluster) admit(tb testing.TB, r request) budget.Cost {
	tb.Helper()
	var typeMeta metav1.TypeMeta
	if err := json.Unmarshal([]byte(r.object), &typeMeta); err != nil || max(len(r.object), len(r.stored)) > maxObjectBytes {
		tb.Fatalf("the API server would not pass on these %d bytes: %v", len(r.object), err)
	}
	handler, operation, stored := c.expand, admissionv1.Create, "null"
	if strings.HasPrefix(typeMeta.Kind, "Kaiwo") {
		handler = c.validate
	}
	if r.stored != "" {
		operation, stored = admissionv1.Update, r.stored
	}
	body := fmt.Appendf(nil, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"kind": {"kind": %q}, "operation": %q, "object": %s, "oldObject": %s}}`, typeMeta.Kind, operation, r.object, stored)
	post, recorder := httptest.NewRequestWithContext(tb.Context(), http.MethodPost, "/", bytes.NewReader(body)), httptest.NewRecorder()
	post.Header.Set("Content-Type", "application/json")

	runtime.GC()
	spent := budget.Start()
	handler.ServeHTTP(recorder, post)
	cost := spent()

	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(recorder.Body.Bytes(), &review); err != nil {
		tb.Fatal(err)
	}
	answer := review.Response
	if answer.Allowed != (r.refusal == "") || !strings.Contains(answer.Result.Message, r.refusal) {
		tb.Errorf("got allowed: %t, %.500q, want the refusal %q", answer.Allowed, answer.Result.Message, r.refusal)
	}
	for _, message := range append(answer.Warnings, answer.Result.Message) {
		if len(message) > 4096 || len(answer.Warnings) > 10 || strings.ContainsFunc(message, unicode.IsControl) {
			tb.Errorf("got %d warnings, and a message of %d bytes: %.200q", len(answer.Warnings), len(message), message)
		}
	}
	if cost.Allocated > maxAllocated {
		tb.Errorf("it took %v", cost)
	}
	return cost
}

func TestWorstCases(t *testing.T) {
	c := clusterOf(25)
	for _, r := range append(annotatedRequests(), workloadRequests()...) {
		t.Run(r.name, func(t *testing.T) { c.admit(t, r) })
	}
}

// BenchmarkWorstCases reports the most that each request costs among 5,000 nodes, and fails if that is over the limits. The memory is
// all that is allocated, freed or not, so the heap grows by no more.
func BenchmarkWorstCases(b *testing.B) {
	c := clusterOf(5000)
	for _, r := range append(annotatedRequests(), workloadRequests()...) {
		b.Run(r.name, func(b *testing.B) {
			r.object, r.stored = withFinalizers(r.object), withFinalizers(r.stored)
			var most budget.Cost
			for b.Loop() {
				cost := c.admit(b, r)
				most = budget.Cost{CPU: max(most.CPU, cost.CPU), Allocated: max(most.Allocated, cost.Allocated)}
			}
			if most.CPU > maxCPU {
				b.Errorf("it took %v", most)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(most.CPU.Milliseconds()), "CPU-ms")
			b.ReportMetric(float64(most.Allocated>>20), "MiB")
		})
	}
}
