// Package transport wraps the connection to the API server, so that one object cannot harm the work on the others. Every client and
// informer goes through that connection, so no controller has to remember these rules.
package transport

import (
	"bytes"
	"io"
	"net/http"
)

// roundTripperFunc makes an http.RoundTripper of a function.
type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) {
	return f(request)
}

// takeBody reads a response's body to its end, and closes it.
func takeBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// withBody returns a copy of a response that has another body.
func withBody(response *http.Response, body []byte) *http.Response {
	copied := *response
	copied.Body, copied.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return &copied
}
