package webhooks

import (
	"context"
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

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
	return admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: raw}}}
}

// BenchmarkAdmission takes turns between the two fleets, so that noise falls on both alike.
func BenchmarkAdmission(b *testing.B) {
	handlers := []Handler{handlerFor(50), handlerFor(5000)}
	request := creation(b, deployment, "totalVram: 230Gi")
	var spent [2]time.Duration
	for b.Loop() {
		for i, handler := range handlers {
			started := time.Now()
			if response := handler.Handle(b.Context(), request); len(response.Patches) == 0 {
				b.Fatalf("not expanded: %+v", response.Result)
			}
			spent[i] += time.Since(started)
		}
	}
	b.ReportMetric(float64(spent[0].Microseconds())/float64(b.N), "µs/50-nodes")
	b.ReportMetric(float64(spent[1].Microseconds())/float64(b.N), "µs/5000-nodes")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}
