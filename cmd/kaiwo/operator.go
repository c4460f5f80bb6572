package main

import (
	"cmp"
	"flag"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/operator"
)

func newOperatorCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	var (
		options      operator.Options
		logging      zap.Options
		settingsFile string
	)
	command := &cobra.Command{
		Use:   "operator",
		Short: "Run the webhooks and all controllers",
		Long:  "Run the webhooks and all controllers. --namespace is the operator's own, " + installation.DefaultNamespace + " by default.",
		Args:  cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&settingsFile, "config", "", "Settings file; the defaults hold without one")
	flags.StringVar(&options.CertDir, "cert-dir", "/var/run/kaiwo/certs", "Where the certificate Secret is mounted")
	flags.StringVar(&options.WebhookAddress, "webhook-bind-address", ":9443", "Address of the webhooks")
	flags.StringVar(&options.ProbeAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "Address of /metrics; 0 turns it off")
	flags.BoolVar(&options.MetricsAuth, "metrics-auth", false, "Serve /metrics over HTTPS, only to bearer tokens that may get it")
	flags.StringVar(&options.PprofAddress, "pprof-bind-address", "0", "Address of Go's profiles at /debug/pprof; 0 turns them off")
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "Let only one replica write at a time")
	flags.BoolVar(&options.ManageCerts, "manage-certs", true, "Make and renew the certificate; false if something else fills --cert-dir")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 0, "How long to go on serving after SIGTERM, while traffic moves away")
	logFlags := flag.NewFlagSet("", flag.ContinueOnError)
	logging.BindFlags(logFlags)
	flags.AddGoFlagSet(logFlags)

	command.RunE = func(*cobra.Command, []string) error {
		log := zap.New(zap.UseFlagOptions(&logging))
		ctrl.SetLogger(log)
		klog.SetLogger(log)
		s, err := loadSettings(settingsFile)
		if err != nil {
			return err
		}
		config, err := kubectl.ToRESTConfig()
		if err != nil {
			return err
		}
		options.Namespace = cmp.Or(*kubectl.Namespace, installation.DefaultNamespace)
		return operator.Run(command.Context(), config, s, options)
	}
	return command
}
