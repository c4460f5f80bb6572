package webhooks

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

const sweptJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: team, labels: {kueue.x-k8s.io/queue-name: kaiwo}}
spec:
  parallelism: 1
  template:
    spec:
      nodeSelector: {}
      containers: [{name: main, image: rocm/pytorch, args: [one], resources: {requests: {cpu: 1}}}]
`

// outcome is a response with its patch in a fixed order.
func outcome(response admission.Response) []string {
	whole, _ := json.Marshal(response.AdmissionResponse)
	lines := []string{string(whole)}
	for _, operation := range response.Patches {
		lines = append(lines, operation.Json())
	}
	slices.Sort(lines)
	return lines
}

func TestRememberedAnswersAreThoseOfAFreshHandler(t *testing.T) {
	var current *inventory.Snapshot
	snapshot := func(context.Context) (*inventory.Snapshot, error) { return current, nil }
	remembering, fresh := NewHandler(snapshot), Handler{Snapshot: snapshot}
	edits := [][2]string{
		{"one", "two"}, {"rocm/pytorch", "nvcr.io/nvidia/pytorch"}, {"cpu: 1", "cpu: 9000"}, {"parallelism: 1", "parallelism: 9"},
		{"queue-name: kaiwo", "queue-name: missing"}, {"nodeSelector: {}", "nodeSelector: {kubernetes.io/hostname: big}"},
		{"nodeSelector: {}", "runtimeClassName: kata"}, {"one", "three"},
	}
	for _, current = range []*inventory.Snapshot{twoSizes, onlyBig, twoSizes} {
		for _, annotation := range []string{"totalVram: 230Gi", "{count: 1, models: [mi300x, mi300a]}", "totalVram: 9Ti", "gpus: 1"} {
			for _, edit := range edits {
				request := creation(t, strings.Replace(sweptJob, edit[0], edit[1], 1), annotation)
				want, got := fresh.Handle(t.Context(), request), remembering.Handle(t.Context(), request)
				if diff := cmp.Diff(outcome(want), outcome(got)); diff != "" {
					t.Errorf("%s with %s (-want +got):\n%s", annotation, edit[1], diff)
				}
			}
		}
	}
}

func TestTheJobsOfASweepAreParsedAndSolvedOnce(t *testing.T) {
	handler := NewHandler(func(context.Context) (*inventory.Snapshot, error) { return twoSizes, nil })
	for _, argument := range []string{"one", "two", "three"} {
		handler.Handle(t.Context(), creation(t, strings.Replace(sweptJob, "one", argument, 1), "totalVram: 230Gi"))
	}
	if kept := handler.answers.recent.Len(); kept != 2 {
		t.Errorf("%d answers are kept; want one request and one solution", kept)
	}
}
