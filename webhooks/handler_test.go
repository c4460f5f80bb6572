package webhooks

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

func handlerFor(nodes int) Handler {
	shapes := []func(string) fleet.Builder{fleet.MI300X, fleet.MI300A, fleet.MI250X, fleet.MI300XCPX, fleet.CPU}
	builders := make([]fleet.Builder, nodes)
	for i := range builders {
		builders[i] = shapes[i%len(shapes)](fmt.Sprint("node-", i)).CPUs(fmt.Sprint(64 + 32*(i/len(shapes)%5)))
	}
	snapshot := offline.Snapshot(builders...)
	return Handler{Snapshot: func(context.Context) (*inventory.Snapshot, error) { return snapshot, nil }}
}

func creation(tb testing.TB, manifest, request string) admission.Request {
	tb.Helper()
	raw, err := object(tb, manifest, request).MarshalJSON()
	if err != nil {
		tb.Fatal(err)
	}
	var created admission.Request
	created.Operation, created.Object.Raw = admissionv1.Create, raw
	return created
}

// BenchmarkAdmission compares one admission among 5,000 idle nodes with one among 50.
func BenchmarkAdmission(b *testing.B) {
	small, large := handlerFor(50), handlerFor(5000)
	compareFleets(b, "totalVram: 230Gi", func() [2]Handler { return [2]Handler{small, large} })
}

// BenchmarkAdmissionWithPolicy does the same on full clusters, for a request that only a PartitioningPolicy can serve. A busy cluster's
// snapshot is always new, so each is used for only a few admissions.
func BenchmarkAdmissionWithPolicy(b *testing.B) {
	clusters := []inventory.Objects{offline.FullWithPolicy(50), offline.FullWithPolicy(5000)}
	compareFleets(b, "{partitioned: true, totalVram: 20Gi}", func() (handlers [2]Handler) {
		for i, objects := range clusters {
			snapshot := inventory.NewSnapshot(settings.Default(), objects)
			handlers[i].Snapshot = func(context.Context) (*inventory.Snapshot, error) { return snapshot, nil }
		}
		// Otherwise the admissions would pay for collecting what building the snapshots has left.
		runtime.GC()
		return handlers
	})
}

// compareFleets times admissions by the handlers of a small and a large fleet. They take turns, so that noise falls on both alike.
func compareFleets(b *testing.B, annotation string, next func() [2]Handler) {
	b.Helper()
	const perSnapshot = 50
	request := creation(b, deployment, annotation)
	var spent [2]time.Duration
	for b.Loop() {
		handlers := next()
		for range perSnapshot {
			for i, handler := range handlers {
				started := time.Now()
				if response := handler.Handle(b.Context(), request); len(response.Patches) == 0 {
					b.Fatalf("not expanded: %+v", response.Result)
				}
				spent[i] += time.Since(started)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent[0].Microseconds())/float64(b.N*perSnapshot), "µs/50-nodes")
	b.ReportMetric(float64(spent[1].Microseconds())/float64(b.N*perSnapshot), "µs/5000-nodes")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}
