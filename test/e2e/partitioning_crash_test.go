package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A partitioning controller that crashes", func() {
	split := CrashStory{
		Stack: DCMStack, Drain: infra.Drain{Force: true}, LeastSteps: 18,
		Plan: infra.PlanCompleted, Node: infra.NodeSucceeded, Reason: "Partitioned", Text: "64 amd.com/gpu",
		Flavor: "mi300x-64x24gi-128c-1536gi", Devices: 64, Runs: 1,
	}
	// The deadline has passed before the wait is first saved, as after a long outage.
	timeOut := CrashStory{
		Stack: DCMStack, Drain: infra.Drain{Timeout: "0s"}, LeastSteps: 9,
		Plan: infra.PlanDegraded, Node: infra.NodeFailed, Reason: "DrainBlocked", Text: "has no controller",
		Flavor: "mi300x-8x192gi-128c-1536gi", Devices: 8, PodsLeft: 1,
	}
	slice := CrashStory{
		Stack: MIGStack("all-disabled"), Drain: infra.Drain{Force: true}, LeastSteps: 14,
		Plan: infra.PlanCompleted, Node: infra.NodeSucceeded, Reason: "Partitioned", Text: "56 nvidia.com/gpu",
		Flavor: "h100-56x10gi-128c-1536gi", Devices: 56, Runs: 1,
	}
	sliceAgain := slice
	sliceAgain.Stack = MIGStack("all-1g.10gb")

	prepare := func(ctx context.Context, story CrashStory) CrashStack {
		stack := story.Stack(ctx)
		Expect(Box.StopOperator(ctx)).To(Succeed())
		DeferCleanup(InBackground(func(ctx context.Context) {
			RunInProcess(ctx, Box.Config, func(mgr ctrl.Manager) error { return flavors.Setup(ctx, mgr, settings.Default()) })
		}))
		return stack
	}

	DescribeTable("at one write, each in turn, ends as if it had not", func(ctx context.Context, story CrashStory) {
		stack := prepare(ctx, story)
		undisturbed := &Crasher{Fatal: func(APIWrite) bool { return false }}
		story.Play(ctx, stack, undisturbed, 1)
		var steps []string
		for _, write := range undisturbed.Landed {
			// Whether a node is ever seen to wait is up to timing. The specs below crash there too.
			if !slices.Contains(steps, write.Step) && write.Step != "PUT NodePartitioning Pending" {
				steps = append(steps, write.Step)
			}
		}
		Expect(len(steps)).To(BeNumerically(">=", story.LeastSteps), "%q", steps)

		for _, step := range steps {
			for _, mode := range []CrashMode{WriteLost, WriteUnheard} {
				By(fmt.Sprintf("%s %s", step, mode))
				once := &Crasher{Mode: mode}
				once.Fatal = func(write APIWrite) bool { return write.Step == step && len(once.Crashes) == 0 }
				story.Play(ctx, stack, once, 1)
				Expect(once.Crashes).To(HaveLen(1))
			}
		}
	}, Entry("when it splits a node", split), Entry("when the drain times out", timeOut), Entry("when it slices an NVIDIA node", slice))

	DescribeTable("at every write takes two nodes one at a time", func(ctx context.Context, story CrashStory, mode CrashMode) {
		always := &Crasher{Mode: mode, Fatal: func(APIWrite) bool { return true }}
		story.Play(ctx, prepare(ctx, story), always, 2)
		Expect(len(always.Crashes)).To(BeNumerically(">", story.LeastSteps))
	},
		Entry("when it splits them and each write is lost", split, WriteLost),
		Entry("when it splits them and each write lands unheard", split, WriteUnheard),
		Entry("when their drains time out and each write is lost", timeOut, WriteLost),
		Entry("when their drains time out and each write lands unheard", timeOut, WriteUnheard),
		Entry("when NVIDIA's manager must restart and each write is lost", sliceAgain, WriteLost),
		Entry("when NVIDIA's manager must restart and each write lands unheard", sliceAgain, WriteUnheard),
	)
})
