// Package e2e tests Kaiwo as its users meet it, in a sandbox. Every spec starts with no nodes, no workloads,
// a namespace of its own and the operator running with its default settings. The helpers are in test/internal/harness.
package e2e

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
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

var _ = BeforeSuite(StartSharedSandbox)

var _ = BeforeEach(OncePerOrdered, func(ctx context.Context) {
	DeferCleanup(ResetCluster)
	Namespace = NewNamespace(ctx, nil)
})

var _ = JustAfterEach(PrintClusterIfFailed)

var _ = ReportAfterEach(KeepLogsIfFailed)
