package harness

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

// CrashWorkloadsAtEachWrite runs the controller of KaiwoJobs in this process until stop is called. It crashes at its first write, after
// the API server has accepted that and before it hears so, and then starts afresh.
func CrashWorkloadsAtEachWrite() (stop func()) {
	return InBackground(func(ctx context.Context) {
		for ctx.Err() == nil {
			life, die := context.WithCancel(ctx)
			connection := rest.CopyConfig(Box.Config)
			connection.Wrap(func(next http.RoundTripper) http.RoundTripper { return &oneWrite{next: next, life: life, die: die} })
			RunInProcess(life, connection, func(mgr ctrl.Manager) error {
				s := settings.Default()
				inv := inventory.New(mgr.GetCache(), mgr.GetRESTMapper(), s)
				return errors.Join(mgr.Add(inv), workloads.Setup(life, mgr, s, inv, claims.NewKeeper(mgr, s)))
			})
			die()
		}
	})
}

// oneWrite is a connection that ends a life with the first write that succeeds.
type oneWrite struct {
	next http.RoundTripper
	life context.Context
	die  context.CancelFunc

	writing sync.Mutex
}

func (w *oneWrite) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || strings.Contains(request.URL.Path, "/events") {
		return w.next.RoundTrip(request)
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	if w.life.Err() != nil {
		return nil, errCrashed
	}
	response, err := w.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		return response, err
	}
	w.die()
	return nil, errors.Join(errCrashed, response.Body.Close())
}
