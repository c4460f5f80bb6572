// Command frameworks runs the real controllers and webhooks of JobSet, TrainJob, MPIJob and AppWrapper in one process, for the sandbox.
// Their own programs would each take minutes to compile, and MPIJob's listens on every interface.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	mpioptions "github.com/kubeflow/mpi-operator/cmd/mpi-operator/app/options"
	mpiclient "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned"
	mpischeme "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned/scheme"
	mpiinformers "github.com/kubeflow/mpi-operator/pkg/client/informers/externalversions"
	mpicontroller "github.com/kubeflow/mpi-operator/pkg/controller"
	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	trainercontroller "github.com/kubeflow/trainer/v2/pkg/controller"
	trainerruntimes "github.com/kubeflow/trainer/v2/pkg/runtime/core"
	trainerwebhooks "github.com/kubeflow/trainer/v2/pkg/webhooks"
	appwrapper "github.com/project-codeflare/appwrapper/api/v1beta2"
	appwrapperconfig "github.com/project-codeflare/appwrapper/pkg/config"
	appwrappercontroller "github.com/project-codeflare/appwrapper/pkg/controller"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	jobsetcontrollers "sigs.k8s.io/jobset/pkg/controllers"
	jobsetwebhooks "sigs.k8s.io/jobset/pkg/webhooks"
	schedulerplugins "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	volcano "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

const loopback = "127.0.0.1"

func main() {
	port := flag.Int("webhook-port", 0, "The port on loopback at which to serve the webhooks")
	manifests := flag.String("webhook-manifests", "", "A directory of the webhook configurations to install")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler(), *port, *manifests); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, port int, manifests string) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	hooks := envtest.WebhookInstallOptions{Paths: []string{manifests}, LocalServingHost: loopback, LocalServingPort: port}
	if err := errors.Join(
		hooks.Install(config),
		jobset.AddToScheme(scheme.Scheme), trainer.AddToScheme(scheme.Scheme), mpischeme.AddToScheme(scheme.Scheme),
		appwrapper.AddToScheme(scheme.Scheme), schedulerplugins.AddToScheme(scheme.Scheme), volcano.AddToScheme(scheme.Scheme),
	); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:       metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: loopback, Port: port, CertDir: hooks.LocalServingCertDir}),
	})
	if err != nil {
		return err
	}
	if err := errors.Join(addJobSet(ctx, mgr), addTrainJob(ctx, mgr), addMPIJob(ctx, mgr), addAppWrapper(mgr)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func addJobSet(ctx context.Context, mgr ctrl.Manager) error {
	return errors.Join(
		jobsetcontrollers.SetupJobSetIndexes(ctx, mgr.GetFieldIndexer()),
		jobsetcontrollers.NewJobSetReconciler(mgr.GetClient(), mgr.GetScheme(), mgr.GetEventRecorder("jobset")).SetupWithManager(mgr),
		jobsetwebhooks.Setup(mgr),
	)
}

func addTrainJob(ctx context.Context, mgr ctrl.Manager) error {
	runtimes, err := trainerruntimes.New(ctx, mgr.GetClient(), mgr.GetFieldIndexer(), nil)
	if err != nil {
		return err
	}
	if _, err := trainercontroller.SetupControllers(mgr, runtimes, controller.Options{}); err != nil {
		return err
	}
	_, err = trainerwebhooks.Setup(mgr, runtimes)
	return err
}

func addMPIJob(ctx context.Context, mgr ctrl.Manager) error {
	core, mpi := kubernetes.NewForConfigOrDie(mgr.GetConfig()), mpiclient.NewForConfigOrDie(mgr.GetConfig())
	coreInformers, mpiInformers := informers.NewSharedInformerFactory(core, 0), mpiinformers.NewSharedInformerFactory(mpi, 0)
	options := mpioptions.NewServerOption()
	options.AddFlags(flag.NewFlagSet("for the defaults", flag.PanicOnError))
	v1 := coreInformers.Core().V1()
	mpiJobs, err := mpicontroller.NewMPIJobController(ctx, core, mpi, nil, nil,
		v1.ConfigMaps(), v1.Secrets(), v1.Services(), coreInformers.Batch().V1().Jobs(), v1.Pods(),
		coreInformers.Scheduling().V1().PriorityClasses(), mpiInformers.Kubeflow().V2beta1().MPIJobs(), options)
	if err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		coreInformers.Start(ctx.Done())
		mpiInformers.Start(ctx.Done())
		return mpiJobs.Run(options.Threadiness, ctx.Done())
	}))
}

func addAppWrapper(mgr ctrl.Manager) error {
	config := appwrapperconfig.NewAppWrapperConfig()
	return errors.Join(appwrappercontroller.SetupControllers(mgr, config), appwrappercontroller.SetupWebhooks(mgr, config))
}
