package e2e

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// shippedQueries returns the PromQL of the alerts and the dashboard.
func shippedQueries() []string {
	GinkgoHelper()
	type query struct{ Expr string }
	var shipped struct {
		Panels []struct{ Targets []query }
		Spec   struct{ Groups []struct{ Rules []query } }
	}
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../../config/observability/" + file)
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.Unmarshal(text, &shipped)).To(Succeed())
	}
	all := shipped.Spec.Groups[0].Rules
	for _, panel := range shipped.Panels {
		all = append(all, panel.Targets...)
	}
	queries := make([]string, len(all))
	for i, q := range all {
		queries[i] = q.Expr
	}
	return queries
}

var _ = Describe("Observability", func() {
	It("serves metrics that follow the cluster, and every series that the alerts and the dashboard ask for", func(ctx context.Context) {
		Expect(box.StopOperator(ctx)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("split"))
		addAMDNodes(ctx, node)
		addNodes(ctx, fleet.MI300A("small").Node())
		Expect(k8s.Create(ctx, fleet.MI300XStale("stale").Node())).To(Succeed())
		plan := newPlan("split", inlineRule(layout("CPX", "NPS4"), node))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		runJob(ctx, "train", "gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, latest(ctx, submitJob(ctx, "wide", "gpus: 16"))).Should(beIn(kaiwo.StateError, "TooFewDevices"))
		_, err := box.Kubectl(ctx, "run", "huge", "--namespace", namespace, "--image=x", "--annotations", keys.GPUResources+"=totalVram: 9Ti").Run()
		Expect(err).To(HaveOccurred())

		var lines []string
		Eventually(func() ([]string, error) {
			text, err := fetch(ctx, box.OperatorURL("metrics"))
			lines = strings.Split(text, "\n")
			return lines, err
		}).Should(ContainElements(
			`kaiwo_decisions_total{reason="Fits",source="workload"} 1`,
			`kaiwo_decisions_total{reason="TooFewDevices",source="workload"} 1`,
			`kaiwo_decisions_total{reason="TooFewDevices",source="webhook"} 1`,
			`kaiwo_wasted_vram_bytes_sum 2.7917287424e+10`,
			`kaiwo_pool_devices{flavor="mi300a-8x128gi-128c-1536gi",resource="amd.com/gpu",state="free"} 6`,
			`kaiwo_pool_devices{flavor="mi300x-64x24gi-128c-1536gi",resource="amd.com/gpu",state="usable"} 64`,
			`kaiwo_unreadable_nodes 1`,
			`kaiwo_partition_nodes{phase="Succeeded"} 1`,
			`kaiwo_partition_phase_duration_seconds_count{phase="Applying"} 1`,
			`kaiwo_admission_duration_seconds_count{webhook="validate"} 2`,
		))
		Expect(lines).NotTo(ContainElement(ContainSubstring("8x192gi")), "a retired flavor should leave no series")

		selector, grouping := regexp.MustCompile(`\b((?:kaiwo|leader)_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`by \((.*?)\)`)
		Expect(shippedQueries()).To(HaveLen(14))
		for _, query := range shippedQueries() {
			var labels []string
			for _, by := range grouping.FindAllStringSubmatch(query, -1) {
				labels = append(labels, strings.Split(by[1], ", ")...)
			}
			selectors := selector.FindAllStringSubmatch(query, -1)
			Expect(selectors).NotTo(BeEmpty(), query)
			for _, s := range selectors {
				Expect(slices.ContainsFunc(lines, func(line string) bool {
					return regexp.MustCompile("^"+s[1]+"[ {]").MatchString(line) && strings.Contains(line, s[2]) &&
						!slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label+`="`) })
				})).To(BeTrue(), "no series is served for %s in %s", s[0], query)
			}
		}
	})

	It("has kaiwo doctor find what is wrong, and nothing when all is well", func(ctx context.Context) {
		doctor := func(flags ...string) sandbox.Output {
			output, _ := box.Kaiwo(ctx, append([]string{"doctor", "--namespace", namespace}, flags...)...).Run()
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
		addNodes(ctx, fleet.MI300X("node").Node())
		Expect(doctor()).To(And(finds(0, "integrations ok", "webhook ok", "ray ok KubeRay is installed"), HaveField("Stdout", Not(MatchRegexp("warning|failed|unknown")))))
		Expect(kubectl(ctx, "get", "jobs,pods,deployments,rayjobs", "-o", "name")).To(BeEmpty())

		Expect(k8s.Create(ctx, fleet.MI300XStale("stale").Node())).To(Succeed())
		Expect(k8s.Create(ctx, queueOnFlavor("team", "absent"))).To(Succeed())
		Expect(k8s.Create(ctx, newPlan("split", referenceRule("absent")))).To(Succeed())
		Eventually(doctor).Should(finds(0, "nodes warning Node stale", "queues warning ClusterQueue team", "partitioning warning Plan split"))
		Expect(doctor("--namespace", "kube-system")).To(finds(1, "integrations failed", "manages namespace kube-system"))

		Expect(box.StopOperator(ctx)).To(Succeed())
		Expect(doctor()).To(finds(1, "webhook failed", "leader failed"))
		Expect(doctor("-o", "json")).To(finds(1, `"check": "webhook", "result": "failed"`))
	})
})
