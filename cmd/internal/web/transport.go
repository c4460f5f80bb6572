package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// maxReply bounds a reply that is read whole, such as a page of a listing.
	maxReply = 64 << 20
	// maxWaits is how many rate limits in a row one request waits for.
	maxWaits = 12
)

// passingStatuses are those after which the same request may succeed.
var passingStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

var errTooLarge = fmt.Errorf("its reply is over the limit of %d MiB", maxReply>>20)

// transport sends a request until it gets a lasting answer.
type transport struct {
	Patience

	direct http.RoundTripper
	say    func(string)

	lock sync.Mutex
	// quietUntil has the end of each host's rate limit, which holds for every request and not only the one that met it.
	quietUntil map[string]time.Time
}

func newTransport(direct http.RoundTripper, patience Patience, say func(string)) *transport {
	return &transport{Patience: patience, direct: direct, say: say, quietUntil: map[string]time.Time{}}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, host := request.Context(), request.URL.Host
	for failures, waits := 0, 0; ; {
		if err := Sleep(ctx, t.quietFor(host)); err != nil {
			return nil, err
		}
		reply, err := t.attempt(request, failures+waits > 0)
		if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
			return nil, fmt.Errorf("%w; for a private CA, set SSL_CERT_FILE to a file with its certificate", err)
		}
		if err == nil && !slices.Contains(passingStatuses, reply.StatusCode) || ctx.Err() != nil || isLasting(err) {
			return reply, err
		}
		var wait time.Duration
		if err == nil {
			reply.Body.Close()
			wait, err = statedWait(reply), errors.New(reply.Status)
		}
		if wait > 0 {
			if waits++; wait > t.LongestWait || waits > maxWaits {
				return nil, fmt.Errorf("%w: %s limits the rate of requests, and asks for a wait of %s", ErrUnavailable, host, wait)
			}
			t.beQuiet(host, wait)
			continue
		}
		if failures++; failures >= t.Attempts {
			return nil, fmt.Errorf("%w after %d attempts: %w", ErrUnavailable, failures, err)
		}
		// Requests that failed together come back apart.
		pause := t.Pause(failures)
		if err := Sleep(ctx, pause+rand.N(pause/4+1)); err != nil {
			return nil, err
		}
	}
}

// isLasting says whether another attempt would end in the same error.
func isLasting(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS || errors.Is(err, errTooLarge)
}

// attempt sends a request once.
func (t *transport) attempt(request *http.Request, again bool) (reply *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, stall: t.Stall}
	body.timer = time.AfterFunc(t.Stall, func() { cancel(fmt.Errorf("nothing came for %s", t.Stall)) })
	sent := request.WithContext(ctx)
	if again && request.GetBody != nil {
		sent.Body, err = request.GetBody()
	}
	if err == nil {
		reply, err = t.direct.RoundTrip(sent)
	}
	if body.timer.Stop(); err != nil {
		err = body.cause(err)
		cancel(nil)
		return nil, err
	}
	body.ReadCloser, reply.Body = reply.Body, body
	if ctx.Value(streamingKey{}) != nil && reply.StatusCode < http.StatusMultipleChoices {
		return reply, nil
	}
	defer body.Close()
	whole, err := io.ReadAll(io.LimitReader(body, maxReply+1))
	if len(whole) > maxReply {
		err = errTooLarge
	}
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(whole))
	return reply, nil
}

func (t *transport) quietFor(host string) time.Duration {
	t.lock.Lock()
	defer t.lock.Unlock()
	return time.Until(t.quietUntil[host])
}

func (t *transport) beQuiet(host string, wait time.Duration) {
	t.lock.Lock()
	defer t.lock.Unlock()
	left := time.Until(t.quietUntil[host])
	if left <= 0 {
		t.say(fmt.Sprintf("%s limits the rate of requests; waiting %s", host, wait))
	}
	t.quietUntil[host] = time.Now().Add(max(left, wait))
}

// resetSeconds finds the seconds until the limit ends in a RateLimit header, such as `"api";r=0;t=55`.
var resetSeconds = regexp.MustCompile(`\bt=(\d+)`)

// statedWait returns how long a server asks to be left alone, or 0.
func statedWait(reply *http.Response) time.Duration {
	text := reply.Header.Get("Retry-After")
	// The Hub sends this header with every reply.
	match := resetSeconds.FindStringSubmatch(reply.Header.Get("RateLimit"))
	if match != nil && reply.StatusCode == http.StatusTooManyRequests {
		text = match[1]
	}
	if moment, err := http.ParseTime(text); err == nil {
		return time.Until(moment).Round(time.Second)
	}
	seconds, _ := strconv.ParseInt(text, 10, 32) // What is no number states no wait.
	return time.Duration(seconds) * time.Second
}

// watchedBody ends a read for which the server sends nothing for too long. The time between reads does not count.
type watchedBody struct {
	io.ReadCloser

	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(into []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.ReadCloser.Read(into)
	if b.timer.Stop(); err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrCut, b.cause(err))
	}
	return n, err
}

func (b *watchedBody) cause(err error) error {
	if cause := context.Cause(b.ctx); cause != nil {
		return cause
	}
	return err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
