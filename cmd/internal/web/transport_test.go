package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

var patience = Patience{Attempts: 4, FirstPause: time.Second, LongestWait: 10 * time.Minute, Stall: time.Minute}

type answer func(*http.Request) *http.Response

// script answers each request with the next of its replies, and with the last from then on.
type script struct {
	replies []answer

	lock  sync.Mutex
	began time.Time
	// times are those of the requests, from the start.
	times []time.Duration
}

func (s *script) RoundTrip(request *http.Request) (*http.Response, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.times = append(s.times, time.Since(s.began))
	return s.replies[min(len(s.times), len(s.replies))-1](request), nil
}

func reply(status int, header ...string) answer {
	return func(*http.Request) *http.Response {
		r := &http.Response{
			StatusCode: status, Status: http.StatusText(status), Header: http.Header{}, Body: io.NopCloser(strings.NewReader("all")),
		}
		if len(header) > 0 {
			r.Header.Set(header[0], header[1])
		}
		return r
	}
}

// stalling is a body that sends nothing until its request is given up.
type stalling struct {
	request *http.Request
}

func (s stalling) Read([]byte) (int, error) {
	<-s.request.Context().Done()
	return 0, context.Canceled
}

func stall(request *http.Request) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(stalling{request})}
}

func cut(*http.Request) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}
}

func get(ctx context.Context, through http.RoundTripper) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://hub.test/", nil)
	got, err := through.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer got.Body.Close()
	body, err := io.ReadAll(got.Body)
	return string(body), err
}

func TestWhenARequestIsSentAgain(t *testing.T) {
	type replies = []answer
	ok, busy := reply(http.StatusOK), reply(http.StatusTooManyRequests, "RateLimit", `"api";r=0;t=55`)
	for name, c := range map[string]struct {
		replies replies
		// seconds are the least times of the requests.
		seconds []int
		err     error
	}{
		"a lasting refusal":                  {replies{reply(http.StatusNotFound)}, []int{0}, nil},
		"a server that recovers":             {replies{reply(http.StatusBadGateway, "RateLimit", "t=300"), cut, ok}, []int{0, 1, 3}, nil},
		"one that does not":                  {replies{reply(http.StatusServiceUnavailable)}, []int{0, 1, 3, 7}, ErrUnavailable},
		"a stalled reply":                    {replies{stall, ok}, []int{0, 61}, nil},
		"rate limits, which are no failures": {replies{busy, busy, busy, busy, ok}, []int{0, 55, 110, 165, 220}, nil},
		"Retry-After":                        {replies{reply(http.StatusServiceUnavailable, "Retry-After", "120"), ok}, []int{0, 120}, nil},
		"too long a wait": {
			replies{reply(http.StatusTooManyRequests, "Retry-After", "86400")}, []int{0}, ErrUnavailable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, server := NewWithT(t), &script{replies: c.replies, began: time.Now()}
				_, err := get(t.Context(), newTransport(server, patience, func(string) {}))
				g.Expect(errors.Is(err, c.err)).To(BeTrue(), "%v", err)
				g.Expect(server.times).To(HaveLen(len(c.seconds)))
				for i, seconds := range c.seconds {
					least := time.Duration(seconds) * time.Second
					g.Expect(server.times[i]).To(And(BeNumerically(">=", least), BeNumerically("<=", least+2*time.Second)))
				}
			})
		})
	}
}

func TestARateLimitHoldsForOtherRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &script{began: time.Now()}
		server.replies = append(server.replies, reply(http.StatusTooManyRequests, "Retry-After", "30"), reply(http.StatusOK))
		var said []string
		through := newTransport(server, patience, func(text string) { said = append(said, text) })
		go func() { g.Expect(get(t.Context(), through)).To(Equal("all")) }()
		synctest.Wait()
		g.Expect(get(t.Context(), through)).To(Equal("all"))
		synctest.Wait()
		g.Expect(server.times).To(Equal([]time.Duration{0, 30 * time.Second, 30 * time.Second}))
		g.Expect(said).To(ConsistOf("hub.test limits the rate of requests; waiting 30s"))
	})
}

func TestAStalledStreamIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{replies: []answer{stall}}
		_, err := get(Streaming(t.Context()), newTransport(server, patience, nil))
		NewWithT(t).Expect(err).To(And(MatchError(ErrCut), MatchError(ContainSubstring("nothing came for 1m0s"))))
	})
}
