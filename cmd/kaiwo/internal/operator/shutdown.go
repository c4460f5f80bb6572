package operator

import (
	"context"
	"net/http"
	"time"

	"k8s.io/utils/clock"
)

// endingLater returns a context that ends some time after ctx does. A pod gets SIGTERM as it is taken out of its Service, so the
// API server goes on calling it until kube-proxy has caught up, and would fail those admissions if the operator stopped at once.
func endingLater(ctx context.Context, clock clock.Clock, delay time.Duration) context.Context {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		<-clock.After(delay)
		cancel()
	})
	return later
}

// closingAfter has the handler close each connection with its answer, once ctx has ended. The API server then connects to another
// replica. Otherwise it would keep the connection until the operator stops, and lose an admission that it sent at that moment.
func closingAfter(ctx context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}
