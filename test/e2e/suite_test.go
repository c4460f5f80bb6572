// Package e2e tests Kaiwo as its users meet it, in a sandbox. Every spec starts with no nodes, no workloads,
// a namespace of its own and the operator running with its default settings.
package e2e

import (
	"context"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const defaultQueue = "kaiwo"

var (
	box *sandbox.Sandbox
	// k8s is an administrator's client, with no cache.
	k8s client.Client
	// namespace belongs to the current spec, or to its Ordered container.
	namespace string

	// anySpecFailed keeps the sandbox's logs after the run.
	anySpecFailed bool
)

func TestEndToEnd(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	// Otherwise an Eventually that is given a context waits for as long as the suite may run.
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Kaiwo end to end")
}

var _ = BeforeSuite(func(ctx context.Context) {
	log.SetLogger(GinkgoLogr)
	dir, err := os.MkdirTemp("", "kaiwo-e2e-")
	Expect(err).NotTo(HaveOccurred())
	box, err = sandbox.Start(ctx, sandbox.Options{Dir: dir, KubeRay: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		Expect(box.Stop()).To(Succeed())
		if !anySpecFailed {
			Expect(os.RemoveAll(dir)).To(Succeed())
		}
	})

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, kueue.AddToScheme, kaiwo.AddToScheme, infra.AddToScheme)
	Expect(kinds.AddToScheme(scheme)).To(Succeed())
	k8s, err = client.New(box.Config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(OncePerOrdered, func(ctx context.Context) {
	DeferCleanup(resetCluster)
	namespace = newNamespace(ctx, nil)
})

var _ = JustAfterEach(func(ctx context.Context) {
	if !CurrentSpecReport().Failed() {
		return
	}
	GinkgoWriter.Println(box.OperatorLogTail())
	output, _ := box.Kubectl(ctx, "get", "--namespace", namespace,
		"nodes,resourceflavors,clusterqueues,kaiwojobs,kaiwoservices,workloads,pods,events").Run()
	GinkgoWriter.Println(output.Stdout, output.Stderr)
	output, _ = box.Kubectl(ctx, "get", "--output=wide", "partitioningplans,partitioningpolicies,nodepartitionings").Run()
	GinkgoWriter.Println(output.Stdout, output.Stderr)
})

var _ = ReportAfterEach(func(report SpecReport) {
	anySpecFailed = anySpecFailed || report.Failed()
})

// newNamespace makes a namespace that is ready for pods, and is emptied and deleted after the spec.
func newNamespace(ctx context.Context, labels map[string]string) string {
	GinkgoHelper()
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "spec-", Labels: labels}}
	Expect(k8s.Create(ctx, created)).To(Succeed())
	specNamespaces = append(specNamespaces, created.Name)
	Eventually(ctx, func() error {
		return k8s.Get(ctx, client.ObjectKey{Namespace: created.Name, Name: "default"}, &corev1.ServiceAccount{})
	}).Should(Succeed())
	return created.Name
}
