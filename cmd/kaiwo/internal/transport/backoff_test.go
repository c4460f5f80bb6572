package transport

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// refuser is a client whose every request is refused with a status code, and a text that is new each time.
type refuser struct {
	client.Client

	clock    *clocktesting.FakeClock
	requests atomic.Int32
}

func newRefuser(t *testing.T, code int) *refuser {
	t.Helper()
	r := &refuser{clock: clocktesting.NewFakeClock(time.Now())}
	r.Client = clientOf(t, BackOff(r.clock), func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": "attempt %d"}`,
			code, r.requests.Add(1))
	})
	return r
}

func named(name string) *infra.PartitioningPlan {
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestARefusedWriteIsSentAgainOnlyAfterAPauseThatGrows(t *testing.T) {
	g, r := NewWithT(t), newRefuser(t, http.StatusUnprocessableEntity)
	var sentAt []time.Duration
	for start := r.clock.Now(); r.clock.Since(start) < 25*time.Second; r.clock.Step(50 * time.Millisecond) {
		err := r.Create(t.Context(), named("a"))
		if int(r.requests.Load()) > len(sentAt) {
			sentAt = append(sentAt, r.clock.Since(start)/time.Millisecond)
		}
		g.Expect(err).To(And(MatchError(fmt.Sprint("attempt ", len(sentAt))), MatchError(apierrors.IsInvalid, "IsInvalid")))
	}
	g.Expect(sentAt).To(Equal([]time.Duration{0, 250, 750, 1750, 3750, 7750, 15750, 23750}))

	r.clock.Step(time.Hour)
	g.Expect(r.Create(t.Context(), named("a"))).To(MatchError("attempt 9"))
	r.clock.Step(firstPause)
	g.Expect(r.Create(t.Context(), named("a"))).To(MatchError("attempt 10"), "an old refusal does not lengthen the pause")
}

func TestOnlyTheSameWriteIsHeldBack(t *testing.T) {
	g, r := NewWithT(t), newRefuser(t, http.StatusForbidden)
	edited := named("a")
	edited.Spec.Paused = true
	for i, err := range []error{
		r.Create(t.Context(), named("a")), r.Create(t.Context(), named("b")), r.Create(t.Context(), edited),
		r.Update(t.Context(), named("a")),
		r.Create(t.Context(), named("a"), client.DryRunAll), r.Create(t.Context(), named("a"), client.DryRunAll),
		r.Get(t.Context(), client.ObjectKey{Name: "a"}, named("a")), r.Get(t.Context(), client.ObjectKey{Name: "a"}, named("a")),
	} {
		g.Expect(err).To(MatchError(fmt.Sprint("attempt ", i+1)))
	}
}

// An eviction that a PodDisruptionBudget has refused is tried again as soon as the budget changes.
func TestTooManyRequestsIsNotHeldBack(t *testing.T) {
	g, r := NewWithT(t), newRefuser(t, http.StatusTooManyRequests)
	g.Expect(r.Create(t.Context(), named("a"))).To(MatchError("attempt 1"))
	g.Expect(r.Create(t.Context(), named("a"))).To(MatchError("attempt 2"))
}
