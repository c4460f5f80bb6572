package transport

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/transport"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

const (
	// The pause before a refused write is sent again doubles each time. The longest is just below the controllers' own, so that a
	// controller that has waited is not held up a second time.
	firstPause   = 250 * time.Millisecond
	longestPause = 8 * time.Second
	// forgottenAfter is how long after its pause a write that comes again counts as a new one.
	forgottenAfter = time.Minute
	// maxRefusals and maxRefusalSize bound the memory that is used. Of a larger answer only the status is kept.
	maxRefusals    = 4096
	maxRefusalSize = 16 << 10
)

// refusal is the API server's last answer to one write.
type refusal struct {
	response *http.Response
	body     []byte
	pause    time.Duration
	until    time.Time
}

// BackOff answers a write that the API server has just refused with that same refusal, and sends it again only after a pause that
// grows. A write that differs in anything, as after a user's edit, is sent at once.
//
// A work queue's rate limiter cannot promise that, because any event starts a new pass. A refusal whose text differs each time, for
// example by a UID, changes the status, and that is an event.
func BackOff(clock clock.PassiveClock) transport.WrapperFunc {
	refusals := lru.New(maxRefusals)
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			key, isWrite := keyOf(request)
			if !isWrite {
				return next.RoundTrip(request)
			}
			stored, _ := refusals.Get(key)
			last, _ := stored.(refusal)
			if clock.Now().Before(last.until) {
				_ = request.Body.Close() // It is in memory, so closing it cannot fail.
				return withBody(last.response, last.body), nil
			}
			response, err := next.RoundTrip(request)
			if err != nil || !isRefusal(response) {
				refusals.Remove(key)
				return response, err
			}
			body, err := takeBody(response)
			if err != nil {
				return nil, err
			}
			pause := firstPause
			if clock.Since(last.until) < forgottenAfter {
				pause = min(2*last.pause, longestPause)
			}
			refusals.Add(key, newRefusal(response, body, pause, clock.Now()))
			return withBody(response, body), nil
		})
	}
}

func newRefusal(response *http.Response, body []byte, pause time.Duration, now time.Time) refusal {
	// The request is not kept, since its body may be megabytes.
	kept := &http.Response{Status: response.Status, StatusCode: response.StatusCode, Header: response.Header}
	if len(body) > maxRefusalSize {
		body = nil
	}
	return refusal{response: kept, body: body, pause: pause, until: now.Add(pause)}
}

// keyOf returns a digest that is equal for equal writes. A dry run is a question and no write, and must get a fresh answer.
func keyOf(request *http.Request) (key [sha256.Size]byte, isWrite bool) {
	if request.Method == http.MethodGet || request.GetBody == nil || request.URL.Query().Has("dryRun") {
		return key, false
	}
	body, err := request.GetBody()
	if err != nil {
		return key, false
	}
	defer body.Close()
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, request.Method, request.URL) // Writing to a hash never fails.
	_, err = io.Copy(hash, body)
	return [sha256.Size]byte(hash.Sum(nil)), err == nil
}

// isRefusal leaves out the answer "too many requests", with which the API server and a PodDisruptionBudget set their own pace.
func isRefusal(response *http.Response) bool {
	return response.StatusCode >= http.StatusBadRequest && response.StatusCode != http.StatusTooManyRequests
}
