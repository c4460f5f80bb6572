// Package autoscaling tests elastic pools, with the real Karpenter and a stand-in for Cluster Autoscaler.
// Specs start as those of test/e2e do, and with no NodePool. Run them with `make test-autoscaling`.
package autoscaling

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

func TestAutoscaling(t *testing.T) {
	RegisterFailHandler(Fail)
	// Karpenter's fixed waits add up to most of a minute before it removes an empty node.
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Elastic pools")
}

var _ = BeforeSuite(StartAutoscaledSandbox)

var _ = BeforeEach(OncePerOrdered, func(ctx context.Context) {
	DeferCleanup(ResetAutoscaledCluster)
	Namespace = NewNamespace(ctx, nil)
})

var _ = JustAfterEach(func(ctx context.Context) {
	PrintClusterIfFailed(ctx)
	if CurrentSpecReport().Failed() {
		output, _ := Box.Kubectl(ctx, "get", "--namespace", Namespace, "nodepools,nodeclaims,provisioningrequests").Run()
		GinkgoWriter.Println(output.Stdout, output.Stderr)
	}
})

var _ = ReportAfterEach(KeepLogsIfFailed)
