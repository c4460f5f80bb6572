package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

const defaultOperatorNamespace = "kaiwo-system"

type operatorOptions struct {
	kubectl *genericclioptions.ConfigFlags
	logging zap.Options

	settingsFile, certDir                                      string
	webhookAddress, probeAddress, metricsAddress, pprofAddress string
	manageCerts, leaderElect                                   bool
}

func newOperatorCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	o := &operatorOptions{kubectl: kubectl}
	command := &cobra.Command{
		Use:   "operator",
		Short: "Run the webhooks and all controllers",
		Long:  "Run the webhooks and all controllers. --namespace is the operator's own, " + defaultOperatorNamespace + " by default.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&o.settingsFile, "config", "", "Settings file; the defaults hold without one")
	flags.StringVar(&o.certDir, "cert-dir", "/var/run/kaiwo/certs", "Where the certificate Secret is mounted")
	flags.StringVar(&o.webhookAddress, "webhook-bind-address", ":9443", "Address of the webhooks")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "Address of /metrics; 0 turns it off")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0", "Address of Go's profiles at /debug/pprof; 0 turns them off")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Let only one replica write at a time")
	flags.BoolVar(&o.manageCerts, "manage-certs", true, "Make and renew the certificate; false if something else fills --cert-dir")
	logFlags := flag.NewFlagSet("", flag.ContinueOnError)
	o.logging.BindFlags(logFlags)
	flags.AddGoFlagSet(logFlags)
	return command
}

func (o *operatorOptions) namespace() string {
	if given := *o.kubectl.Namespace; given != "" {
		return given
	}
	return defaultOperatorNamespace
}

func (o *operatorOptions) run(ctx context.Context) error {
	log := zap.New(zap.UseFlagOptions(&o.logging))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if os.Getenv("GOGC") == "" {
		go paceCollector(ctx)
	}

	s, err := loadSettings(o.settingsFile)
	if err != nil {
		return err
	}
	config, err := o.kubectl.ToRESTConfig()
	if err != nil {
		return err
	}
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	if err := awaitKueue(ctx, config, o.probeAddress); errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	server, err := newWebhookServer(o.webhookAddress, o.certDir)
	if err != nil {
		return err
	}
	lease, err := newLease(config, o.namespace())
	if err != nil {
		return err
	}
	filters := workloads.CachedChildren()
	maps.Copy(filters, partitioning.CachedEvents())
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                              newScheme(),
		Cache:                               cache.Options{DefaultTransform: inventory.Strip, ByObject: filters},
		Metrics:                             metricsserver.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress:              o.probeAddress,
		LeaderElection:                      o.leaderElect,
		LeaderElectionID:                    leaseName,
		LeaderElectionResourceLockInterface: lease,
		PprofBindAddress:                    o.pprofAddress,
		LeaderElectionReleaseOnCancel:       true,
	})
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}

	inv := inventory.New(mgr.GetCache(), mgr.GetRESTMapper(), s)
	templates := claims.NewKeeper(mgr, s)
	server.Register(webhooks.Path, timed("expand", webhooks.Handler{Snapshot: inv.Snapshot}))
	server.Register(workloads.ValidationPath, timed("validate", workloads.Validator{Settings: s, Snapshot: inv.Snapshot}))
	if err := errors.Join(
		mgr.Add(inv),
		o.serve(mgr, server),
		metrics.Registry.Register(inv),
		metrics.Registry.Register(census{mgr.GetCache()}),
		flavors.Setup(ctx, mgr, s),
		templates.Setup(ctx, mgr),
		workloads.Setup(ctx, mgr, s, inv, templates),
		partitioning.Setup(ctx, mgr, s, inv, o.namespace()),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("inventory", inv.Ready),
		mgr.AddReadyzCheck("webhooks", server.StartedChecker()),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
