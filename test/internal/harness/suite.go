// Package harness has the helpers and matchers of the end-to-end specs, which import it with a dot, as they do Ginkgo.
// The helpers act on one sandbox, Box, and fail the current spec instead of returning errors.
package harness

import (
	"context"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	autoscaling "k8s.io/autoscaler/cluster-autoscaler/apis/provisioningrequest/autoscaling.x-k8s.io/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	// DefaultQueue is the ClusterQueue that the operator makes with its default settings.
	DefaultQueue = "kaiwo"
	// OperatorNamespace is where config/default installs the operator.
	OperatorNamespace = "kaiwo-system"
)

// Slow decorates a spec or container that takes much longer than most, such as one with a cluster of its own. It gives the
// label slow, and a priority with which it starts first, so that the parallel processes end at about the same time.
var Slow = []any{Label("slow"), SpecPriority(1)}

// DependsOnKueue labels the specs that rely on how Kueue behaves. They also run against the newest Kueue that Kaiwo supports.
var DependsOnKueue = Label("kueue")

// Each Ginkgo process runs one spec at a time, so these need no lock.
var (
	// Box is the cluster that the current spec uses.
	Box *sandbox.Sandbox
	// K8s is an administrator's client of that cluster, with no cache.
	K8s client.Client
	// Namespace belongs to the current spec, or to its Ordered container.
	Namespace string

	anySpecFailed bool
)

// StartSharedSandbox starts the cluster that the specs of this process share. Call it in BeforeSuite.
func StartSharedSandbox(ctx context.Context) {
	useSandbox(ctx, sandbox.Options{KubeRay: true})
}

// UseOwnSandbox starts a cluster for the current spec alone. Box and K8s point to it until the spec ends, and Namespace is default.
func UseOwnSandbox(ctx context.Context, options sandbox.Options) {
	GinkgoHelper()
	sharedBox, sharedClient, sharedNamespace := Box, K8s, Namespace
	DeferCleanup(func() { Box, K8s, Namespace = sharedBox, sharedClient, sharedNamespace })
	useSandbox(ctx, options)
	Namespace = metav1.NamespaceDefault
}

func useSandbox(ctx context.Context, options sandbox.Options) {
	GinkgoHelper()
	options.SingleThreaded = true
	var err error
	options.Dir, err = os.MkdirTemp("", "kaiwo-e2e-")
	Expect(err).NotTo(HaveOccurred())
	started, err := sandbox.Start(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		Expect(started.Stop()).To(Succeed())
		if !anySpecFailed && !CurrentSpecReport().Failed() {
			Expect(os.RemoveAll(options.Dir)).To(Succeed())
		}
	})
	Connect(started)
}

// Connect points Box and K8s to a cluster that runs already.
func Connect(started *sandbox.Sandbox) {
	GinkgoHelper()
	log.SetLogger(GinkgoLogr)
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, kueue.AddToScheme, kaiwo.AddToScheme, infra.AddToScheme, rayv1.AddToScheme, autoscaling.AddToScheme)
	Expect(kinds.AddToScheme(scheme)).To(Succeed())
	connected, err := client.New(started.Config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	Box, K8s = started, connected
}

// PrintClusterIfFailed adds the cluster's objects and the end of the operator's log to a failed spec. Call it in JustAfterEach.
func PrintClusterIfFailed(ctx context.Context) {
	if !CurrentSpecReport().Failed() {
		return
	}
	GinkgoWriter.Println(Box.OperatorLogTail())
	output, _ := Box.Kubectl(ctx, "get", "--namespace", Namespace,
		"nodes,resourceflavors,clusterqueues,kaiwojobs,kaiwoservices,workloads,pods,events").Run()
	GinkgoWriter.Println(output.Stdout, output.Stderr)
	output, _ = Box.Kubectl(ctx, "get", "--output=wide", "partitioningplans,partitioningpolicies,nodepartitionings").Run()
	GinkgoWriter.Println(output.Stdout, output.Stderr)
}

// KeepLogsIfFailed keeps the shared sandbox's logs after the run, once a spec has failed. Call it in ReportAfterEach.
func KeepLogsIfFailed(report SpecReport) {
	anySpecFailed = anySpecFailed || report.Failed()
}

// NewNamespace makes a namespace that is ready for pods, and is emptied and deleted after the spec.
func NewNamespace(ctx context.Context, labels map[string]string) string {
	GinkgoHelper()
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "spec-", Labels: labels}}
	Expect(K8s.Create(ctx, created)).To(Succeed())
	specNamespaces = append(specNamespaces, created.Name)
	Eventually(ctx, func() error {
		return K8s.Get(ctx, client.ObjectKey{Namespace: created.Name, Name: "default"}, &corev1.ServiceAccount{})
	}).Should(Succeed())
	return created.Name
}
