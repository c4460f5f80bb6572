package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("A user with a shipped role in one namespace", func() {
	const request = "gpuResources: {totalVram: 230Gi}"

	It("gets the operator's own answers, which tell only counts of other namespaces", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("big").Node())
		own, other := Namespace, NewNamespace(ctx, nil)
		Namespace = other
		RunJob(ctx, "confidential", "gpus: 8")
		Namespace = own
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "train", request))).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		for _, role := range []string{"view", "edit"} {
			Kubectl(ctx, "create", "rolebinding", role, "--clusterrole", role, "--user", role)
		}
		file := KaiwoManifest("KaiwoJob", "next", request)
		run := func(args ...string) (sandbox.Output, error) {
			return Box.Kaiwo(ctx, append(args, "--namespace", own)...).Stdin(file).Run()
		}

		for _, args := range [][]string{{"gpus"}, {"explain", "-f", "-"}} {
			Eventually(func(g Gomega) {
				admins, err := run(args...)
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(run(append(args, "--as", "view")...)).To(Equal(sandbox.Output{Stdout: admins.Stdout}))
			}).Should(Succeed())
		}
		elsewhere, _ := Box.Kaiwo(ctx, "gpus", "--as", "view").Run()
		Expect(elsewhere).To(And(HaveField("ExitCode", 2), HaveField("Stderr", ContainSubstring("name it with -n"))))
		Expect(run("explain", "kaiwojob/train")).To(HaveField("Stdout", ContainSubstring("confidential")))
		Expect(run("explain", "kaiwojob/train", "--as", "view")).
			To(HaveField("Stdout", And(ContainSubstring("first in line"), ContainSubstring("work in other namespaces (8)"))))
		Expect(run("explain", "kaiwojob/train", "--as", "view", "-o", "json")).
			To(HaveField("Stdout", Not(Or(ContainSubstring("confidential"), ContainSubstring(other)))))
		Eventually(run).WithArguments("doctor", "--as", "edit").Should(HaveField("Stdout", MatchRegexp("webhook +ok(?s:.*)nodes +unknown")))

		By("asking about a kind that is not expanded")
		spark := "# YAML\n{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: a}, " +
			"spec: {executor: {annotations: {" + keys.GPUResources + ": 'count: 1'}}}}"
		Expect(Box.Kaiwo(ctx, "explain", "-f", "-", "--namespace", own, "--as", "view").Stdin(spark).Run()).
			To(HaveField("Stdout", ContainSubstring("does not expand the kind SparkApplication")))

		By("asking about another namespace, and storing a query")
		file = strings.Replace(file, "name: next", "name: next, namespace: "+other, 1)
		_, err := run("explain", "-f", "-", "--as", "view")
		Expect(err).To(MatchError(ContainSubstring("forbidden")))
		query := KaiwoManifest("KaiwoQuery", "a", "origin: a, explain: "+strings.TrimPrefix(file, "# YAML\n"))
		create := func(flags ...string) (sandbox.Output, error) {
			return Box.Kubectl(ctx, append([]string{"create", "-n", own, "-f", "-", "-o", "yaml"}, flags...)...).Stdin(query).Run()
		}
		Expect(create("--dry-run=server")).To(HaveField("Stdout", ContainSubstring("problem: KaiwoJob next is not in namespace")))
		_, err = create()
		Expect(err).To(MatchError(ContainSubstring("never stored")))

		SubmitService(ctx, "replicas: 0")
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=1", "--as", "edit")
	})
})
