package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// apiWrite describes a request that changes the cluster, in terms that are the same each time that it is repeated.
type apiWrite struct {
	// step says what it does, and reason tells the statuses of one step apart.
	step, reason, path string
}

var errCrashed = errors.New("the controller has crashed")

// Crasher runs the partitioning controllers in this process. They crash once at each distinct write, after the API server has
// accepted it and before they hear of that, and then start afresh.
type Crasher struct {
	mutex   sync.Mutex
	crashes []apiWrite
}

// Crashes says how often the controllers have crashed.
func (c *Crasher) Crashes() int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return len(c.crashes)
}

// Start runs the controllers until stop is called.
func (c *Crasher) Start() (stop func()) {
	return InBackground(func(ctx context.Context) {
		for ctx.Err() == nil {
			life, die := context.WithCancel(ctx)
			connection := rest.CopyConfig(Box.Config)
			connection.ContentType = runtime.ContentTypeJSON
			connection.Wrap(func(next http.RoundTripper) http.RoundTripper { return mortalTransport{c, next, life, die} })
			RunInProcess(life, connection, func(mgr ctrl.Manager) error {
				return partitioning.Setup(life, mgr, settings.Default(),
					inventory.New(mgr.GetCache(), mgr.GetRESTMapper(), settings.Default()), OperatorNamespace)
			})
			die()
		}
	})
}

// InBackground runs work in a goroutine that may fail the spec. Calling stop cancels the work and waits for it.
func InBackground(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer GinkgoRecover()
		work(ctx)
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// RunInProcess runs controllers with the operator's cache options, until the context ends.
func RunInProcess(ctx context.Context, connection *rest.Config, setup func(ctrl.Manager) error) {
	mgr, err := ctrl.NewManager(connection, ctrl.Options{
		Scheme:         K8s.Scheme(),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return K8s.RESTMapper(), nil },
		Cache:          cache.Options{DefaultTransform: inventory.Strip, ByObject: partitioning.CachedEvents()},
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	Expect(setup(mgr)).To(Succeed())
	// A manager that is stopped while it starts may report that as an error. One that cannot stop is at fault.
	if err := mgr.Start(ctx); ctx.Err() == nil || errors.Is(err, context.DeadlineExceeded) {
		Expect(err).NotTo(HaveOccurred())
	}
}

// mortalTransport is the connection of one life of the controllers. Nothing passes it after their death.
type mortalTransport struct {
	*Crasher

	next http.RoundTripper
	life context.Context
	die  context.CancelFunc
}

func (t mortalTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	body, err := io.ReadAll(request.Body)
	if err = errors.Join(err, request.Body.Close()); err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Body = io.NopCloser(bytes.NewReader(body))

	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.life.Err() != nil {
		return nil, errCrashed
	}
	if strings.HasSuffix(request.URL.Path, "/events") || strings.Contains(request.URL.Path, "/events/") ||
		bytes.Contains(body, []byte(`"dryRun":["All"]`)) {
		return t.next.RoundTrip(request)
	}
	write := describeWrite(request, body)
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusBadRequest || slices.Contains(t.crashes, write) {
		return response, err
	}
	defer response.Body.Close()
	t.crashes = append(t.crashes, write)
	t.die()
	return nil, errCrashed
}

func describeWrite(request *http.Request, body []byte) apiWrite {
	write := apiWrite{path: request.URL.Path}
	var object struct {
		Kind   string
		Status infra.NodeStatus
	}
	var patch map[string]any
	switch {
	case request.Method == http.MethodPatch && json.Unmarshal(body, &patch) == nil:
		write.step = "PATCH " + path.Base(path.Dir(write.path)) + " " + strings.Join(patchedFields("", patch), " ")
	case json.Unmarshal(body, &object) == nil:
		write.step = strings.TrimSpace(request.Method + " " + object.Kind + " " + string(object.Status.Phase))
		if meta.IsStatusConditionTrue(object.Status.Conditions, infra.ConditionVerified) {
			write.step += " verified"
		}
		if ready := meta.FindStatusCondition(object.Status.Conditions, infra.ConditionReady); ready != nil {
			write.reason = ready.Reason
		}
	}
	return write
}

// patchedFields lists what a merge patch sets and removes. Of the taints only DCM's counts, as Kubernetes adds its own in its own time.
func patchedFields(name string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		var fields []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "resourceVersion" {
				fields = append(fields, patchedFields(path.Base(key), value[key])...)
			}
		}
		return fields
	case []any:
		if text, _ := json.Marshal(value); name == "taints" && !bytes.Contains(text, []byte(amd.Taint)) {
			return []string{"-" + name}
		}
	case nil:
		return []string{"-" + name}
	}
	return []string{"+" + name}
}
