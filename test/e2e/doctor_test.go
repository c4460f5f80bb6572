package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("kaiwo doctor", DependsOnKueue, func() {
	It("finds what is wrong, and nothing when all is well", func(ctx context.Context) {
		doctor := func(flags ...string) sandbox.Output {
			output, _ := Box.Kaiwo(ctx, append([]string{"doctor", "--namespace", Namespace}, flags...)...).Run()
			output.Stdout = strings.Join(strings.Fields(output.Stdout), " ")
			return output
		}
		finds := func(code int, texts ...string) OmegaMatcher {
			matchers := []OmegaMatcher{HaveField("ExitCode", code)}
			for _, text := range texts {
				matchers = append(matchers, HaveField("Stdout", ContainSubstring(text)))
			}
			return And(matchers...)
		}
		AddNodes(ctx, fleet.MI300X("node").Node())
		version := "Kaiwo is tested with " + Box.KueueVersion()
		Expect(doctor()).To(And(finds(0, "version ok", version, "integrations ok", "webhook ok", "ray ok KubeRay 1.6 is installed"),
			HaveField("Stdout", Not(MatchRegexp("warning|failed|unknown")))))
		Expect(Kubectl(ctx, "get", "jobs,pods,deployments,rayjobs", "-o", "name")).To(BeEmpty())

		Expect(K8s.Create(ctx, fleet.MI300XStale("stale").Node())).To(Succeed())
		Expect(K8s.Create(ctx, QueueOnFlavor("team", "absent"))).To(Succeed())
		Expect(K8s.Create(ctx, NewPlan("split", ReferenceRule("absent")))).To(Succeed())
		Eventually(doctor).
			Should(finds(0, "nodes warning Node stale", "queues warning ClusterQueue team", "partitioning warning Plan split"))
		Expect(doctor("--namespace", "kube-system")).To(finds(1, "integrations failed", "manages namespace kube-system"))

		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(doctor()).To(finds(1, "webhook failed", "leader failed"))
		Expect(doctor("-o", "json")).To(finds(1, `"check": "webhook", "result": "failed"`))
	})
})
