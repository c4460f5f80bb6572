//go:build linux

package node_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
)

var cluster *node.Cluster

func TestMain(m *testing.M) {
	if node.Confined() {
		os.Exit(m.Run())
	}
	// This flag names a file of go test's, to which the node may not write.
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := node.RunConfined(ctx, args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestNode(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "A real node")
}

var _ = BeforeSuite(func(ctx context.Context) {
	var err error
	cluster, err = node.Start(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	Connect(cluster.Sandbox)
})

var _ = BeforeEach(func(ctx context.Context) {
	Namespace = NewNamespace(ctx, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	DeferCleanup(func(ctx context.Context) {
		Kubectl(ctx, "delete", "kaiwojobs", "--all")
		Eventually(ctx, podsIn(ctx, Namespace)).Should(BeEmpty())
	})
})

var _ = JustAfterEach(func(ctx context.Context) {
	if !CurrentSpecReport().Failed() {
		return
	}
	for _, args := range [][]string{
		{"logs", "--namespace", OperatorNamespace, "--selector=app.kubernetes.io/name=kaiwo", "--prefix", "--tail=20"},
		{"get", "--namespace", OperatorNamespace, "pods,events"},
		{"logs", "--namespace", Namespace, "--selector=batch.kubernetes.io/job-name", "--prefix"},
		{"get", "--namespace", Namespace, "--output=wide", "kaiwojobs,workloads,pods,events"},
	} {
		output, _ := cluster.Kubectl(ctx, args...).Run()
		GinkgoWriter.Println(output.Stdout, output.Stderr)
	}
})

// install puts a version of Kaiwo in place, and waits until it admits a request for the node's GPUs.
func install(ctx context.Context, version node.Version) {
	GinkgoHelper()
	Expect(cluster.InstallKaiwo(ctx, version)).To(Succeed())
	Eventually(ctx, func() error { return admitOnce(ctx) }).Should(Succeed())
}

// podsIn returns a function for Eventually that lists a namespace's pods.
func podsIn(ctx context.Context, namespace string) func() ([]corev1.Pod, error) {
	return func() ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := K8s.List(ctx, &pods, client.InNamespace(namespace))
		return pods.Items, err
	}
}

// submit makes the KaiwoJob train, which runs a script in busybox. The other fields of its spec are in YAML's flow style.
func submit(ctx context.Context, script, fields string) *kaiwo.KaiwoJob {
	GinkgoHelper()
	ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "train", fmt.Sprintf("image: %q, entrypoint: %q, %s", node.Busybox, script, fields)))
	return &kaiwo.KaiwoJob{ObjectMeta: Named("train")}
}
