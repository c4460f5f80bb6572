// Package web is the HTTP client for servers outside the cluster. It tries again after a failure that may pass, honours rate limits,
// notices a stalled connection, and lets no credential follow a redirect to another server.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Patience says how long to keep trying.
type Patience struct {
	// Attempts is how many failures in a row end it.
	Attempts int
	// FirstPause follows the first failure. Each later one is twice as long.
	FirstPause time.Duration
	// LongestWait is the longest rate limit that is waited for.
	LongestWait time.Duration
	// Stall is how long a server may send nothing.
	Stall time.Duration
}

// Pause returns how long to wait after so many failures in a row.
func (p Patience) Pause(failures int) time.Duration {
	return p.FirstPause << (failures - 1)
}

// ErrUnavailable is in the error of a request that was given up, although it may succeed later.
var ErrUnavailable = errors.New("the server is unavailable")

// ErrCut is in the error of a stream that ended early or stalled. The caller can ask for the rest.
var ErrCut = errors.New("the connection was cut")

const (
	maxRedirects = 10
	// maxIdle is above the number of files that are fetched at once, so that no connection is opened twice.
	maxIdle = 64
)

// NewClient returns a client that reads each reply whole, as part of the attempt, unless the request's context is Streaming.
// say tells the user of a wait.
func NewClient(patience Patience, say func(string)) *http.Client {
	direct := &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: time.Minute,
		// A hash is of the bytes as they are stored.
		DisableCompression: true,
		// HTTP/2 would put all files on one connection, which is slower than several.
		TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{},
	}
	return &http.Client{Transport: newTransport(direct, patience, say), CheckRedirect: checkRedirect}
}

// checkRedirect is stricter than Go's own rule, which passes credentials to subdomains, to other ports and from https to http.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("it redirects too often")
	}
	if SameServer(next.URL, via[0].URL) {
		return nil
	}
	if next.Method != http.MethodGet && next.Method != http.MethodHead {
		return fmt.Errorf("it redirects to another server, %s", next.URL.Host)
	}
	next.Header.Del("Authorization")
	next.Header.Del("Referer") // The query of the last URL may be a signature.
	return nil
}

// SameServer says whether credentials for one URL may go to another.
func SameServer(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

type streamingKey struct{}

// Streaming marks the requests of a context as having replies too large to hold. Their readers must deal with ErrCut.
func Streaming(ctx context.Context) context.Context {
	return context.WithValue(ctx, streamingKey{}, true)
}

// AskFrom has a request ask for a file from some byte on. A reply that has no Content-Range starts at 0 all the same.
func AskFrom(request *http.Request, offset int64) {
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
}

// StartOf returns the offset of a reply's first byte, from its Content-Range.
func StartOf(contentRange string) (offset int64) {
	_, _ = fmt.Sscanf(contentRange, "bytes %d-", &offset) // Without a range it is 0.
	return offset
}

// Sleep waits for some time, or returns the context's error.
func Sleep(ctx context.Context, duration time.Duration) error {
	if duration > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(duration):
		}
	}
	return ctx.Err()
}
