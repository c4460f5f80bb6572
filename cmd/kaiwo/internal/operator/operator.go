// Package operator runs Kaiwo's webhooks and controllers in one controller-runtime manager, with its probes, metrics,
// certificate and leader election.
package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/query"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/transport"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/queueguard"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

// Options are the operator's command-line flags.
type Options struct {
	// Namespace is the operator's own. Its Lease and its certificate are kept there.
	Namespace string
	// CertDir is where the certificate's Secret is mounted.
	CertDir string
	// ManageCerts has the operator make and renew that certificate.
	ManageCerts bool
	// LeaderElect lets only one replica run the controllers. All replicas serve the webhooks.
	LeaderElect bool
	// MetricsAuth serves the metrics over HTTPS, to those whom the API server allows.
	MetricsAuth bool
	// ShutdownDelay is how long the operator goes on working after the context has ended.
	ShutdownDelay time.Duration

	WebhookAddress, ProbeAddress, MetricsAddress, PprofAddress string
}

// gcPercent is how much the heap may grow between collections. Most of it is the cache, which lasts, and Go's default would double that.
const gcPercent = 25

// Run waits for Kueue's kinds, and then runs the operator until the context ends.
func Run(ctx context.Context, config *rest.Config, s settings.Settings, options Options) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	if err := awaitKueue(ctx, config, options.ProbeAddress); errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	server, err := newWebhookServer(options.WebhookAddress, options.CertDir)
	if err != nil {
		return err
	}
	skipped := newSkippedObjects()
	config.Wrap(transport.SkipUndecodable(installation.NewScheme(), skipped.report))
	config.Wrap(transport.BackOff(clock.RealClock{}))
	mgr, err := newManager(config, options)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	skipped.recorder = mgr.GetEventRecorder("kaiwo")
	if s.DownloadImage == "" {
		if s.DownloadImage, err = ownImage(ctx, mgr.GetAPIReader(), options.Namespace); err != nil {
			return err
		}
	}

	inv := inventory.New(mgr.GetCache(), mgr.GetRESTMapper(), s)
	templates := claims.NewKeeper(mgr, s)
	validator := workloads.Validator{Settings: s, Snapshot: inv.Snapshot}
	server.Register(webhooks.Path, closingAfter(ctx, timed("expand", webhooks.NewHandler(inv.Snapshot))))
	server.Register(workloads.ValidationPath, closingAfter(ctx, timed("validate", validator)))
	guard := queueguard.Handler{Snapshot: inv.Snapshot, Recorder: mgr.GetEventRecorder("kaiwo")}
	server.Register(queueguard.Path, closingAfter(ctx, timed("guard", guard)))
	answers := query.NewHandler(func(ctx context.Context, namespace string) (*cluster.State, error) {
		return cluster.FromCache(ctx, mgr.GetCache(), mgr.GetAPIReader(), s, namespace)
	}, clock.RealClock{})
	// It is not timed, since its answers would hide the latency of admissions.
	server.Register(webhooks.QueryPath, closingAfter(ctx, &admission.Webhook{Handler: answers}))
	if err := errors.Join(
		mgr.Add(inv),
		addWebhookServer(mgr, server, options),
		metrics.Registry.Register(inv),
		metrics.Registry.Register(nodeCounts{mgr.GetCache()}),
		flavors.Setup(ctx, mgr, s),
		templates.Setup(ctx, mgr),
		workloads.Setup(ctx, mgr, s, inv, templates),
		addPartitioning(ctx, mgr, s, inv, options.Namespace),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("inventory", inv.Ready),
		mgr.AddReadyzCheck("webhooks", server.StartedChecker()),
	); err != nil {
		return err
	}
	return mgr.Start(endingLater(ctx, clock.RealClock{}, options.ShutdownDelay))
}

// newManager makes a manager whose cache holds only the objects, and the parts of them, that the controllers read.
func newManager(config *rest.Config, options Options) (ctrl.Manager, error) {
	filters := workloads.CachedChildren()
	maps.Copy(filters, partitioning.CachedEvents())
	return ctrl.NewManager(config, ctrl.Options{
		Scheme:                        installation.NewScheme(),
		Cache:                         cache.Options{DefaultTransform: inventory.StripAndShare, ByObject: filters},
		Metrics:                       metricsServer(options),
		HealthProbeBindAddress:        options.ProbeAddress,
		PprofBindAddress:              options.PprofAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              installation.OperatorName,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}
