package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("kaiwo partition status", func() {
	// status leaves the exit code for the spec to check.
	status := func(ctx context.Context, args ...string) sandbox.Output {
		output, _ := Box.Kaiwo(ctx, append([]string{"partition", "status"}, args...)...).Run()
		return output
	}
	prints := func(code int, pattern string) OmegaMatcher {
		return And(HaveField("ExitCode", code), HaveField("Stdout", MatchRegexp(pattern)), HaveField("Stderr", ""))
	}
	refuses := func(text string) OmegaMatcher {
		return And(HaveField("ExitCode", 2), HaveField("Stderr", ContainSubstring(text)))
	}
	// watching returns once the command has printed something.
	watching := func(ctx context.Context, args ...string) chan sandbox.Output {
		GinkgoHelper()
		ended, printed := make(chan sandbox.Output, 1), gbytes.NewBuffer()
		go func() {
			output, _ := Box.Kaiwo(ctx, append([]string{"partition", "status", "--watch"}, args...)...).Tee(printed).Run()
			ended <- output
		}()
		Eventually(ctx, printed.Contents).ShouldNot(BeEmpty())
		return ended
	}

	It("shows a dry run, and follows the real one to its end", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		nodes := AddBusyNodes(ctx, 1)
		plan := NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4")))
		plan.Spec.DryRun = true
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, status).WithArguments().
			Should(prints(0, `(?s)is Pending \(dry run\).*CPX/NPS4 +Pending +DryRun: .*has\s+no\s+controller`))
		Edit(ctx, plan, func() { plan.Spec.Drain.Force = true })
		Eventually(ctx, status).WithArguments("split", "-o", "json").Should(prints(0, `"evictions": \[\s+"`+Namespace+"/"+nodes[0].Name))

		lines, documents := watching(ctx, "split"), watching(ctx, "gpuplan/split", "-o", "yaml")
		Edit(ctx, plan, func() { plan.Spec.DryRun = false })
		Eventually(ctx, lines).Should(
			Receive(prints(0, `(?s)  Draining\..*  Applying\..*  WaitingOperator\..*  Succeeded\. .*split  Completed\. 1 of 1[^\n]*\n$`)))
		Eventually(ctx, documents).Should(Receive(prints(0, `(?s)^---\n.*\n---\n.*phase: Completed`)))
	})

	It("ends with 1 once a failed node holds up the rest", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		nodes := []*corev1.Node{AMDNode(fleet.MI300X("a"), amd.UnsupportedMode), AMDNode(fleet.MI300X("b"), amd.UnsupportedMode)}
		AddAMDNodes(ctx, nodes...)
		plan := NewPlan("split", InlineRule(DCMProfile("cpx_nps4_all")))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, watching(ctx, "split")).
			Should(Receive(prints(1, `Failed\. InvalidProfileInfo: .*stays cordoned\. To retry: kubectl delete nodepartition split-`)))
		Expect(Latest(ctx, plan)()).To(HaveField("Status.Summary", infra.Summary{TotalNodes: 2, Failed: 1, Pending: 1}))
	})

	It("says why it cannot show a plan", func(ctx context.Context) {
		Expect(status(ctx)).To(prints(0, "no PartitioningPlans"))
		plan := NewPlan("empty", InlineRule(DCMProfile("default")))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Expect(status(ctx, "typo", "--watch")).To(refuses(`no PartitioningPlan or PartitioningPolicy "typo"; the cluster has ["empty"]`))
		Expect(status(ctx, "--watch", "--as=nobody")).To(refuses("forbidden"))

		ended := watching(ctx, "empty")
		Expect(K8s.Delete(ctx, plan)).To(Succeed())
		Eventually(ctx, ended).Should(Receive(refuses("empty was deleted")))
	})
})
