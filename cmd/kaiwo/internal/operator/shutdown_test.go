package operator

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	testclock "k8s.io/utils/clock/testing"
)

func TestTheOperatorStopsOnlyAfterTheDelay(t *testing.T) {
	g := NewWithT(t)
	clock := testclock.NewFakeClock(time.Now())
	signalled, signal := context.WithCancel(t.Context())
	running := endingLater(signalled, clock, 5*time.Second)

	clock.Step(time.Hour)
	signal()
	g.Eventually(clock.HasWaiters).Should(BeTrue())
	clock.Step(4 * time.Second)
	g.Expect(running.Err()).To(Succeed())

	clock.Step(time.Second)
	g.Eventually(running.Done()).Should(BeClosed())
}

func TestConnectionsAreClosedOnlyAfterTheSignal(t *testing.T) {
	g := NewWithT(t)
	signalled, signal := context.WithCancel(t.Context())
	server := httptest.NewServer(closingAfter(signalled, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer server.Close()
	answerCloses := func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		g.Expect(err).NotTo(HaveOccurred())
		response, err := server.Client().Do(request)
		g.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		g.Expect(response).To(HaveHTTPStatus(http.StatusOK))
		return response.Close
	}

	g.Expect(answerCloses()).To(BeFalse())
	signal()
	g.Expect(answerCloses()).To(BeTrue())
}
