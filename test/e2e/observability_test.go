package e2e

import (
	"context"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Observability", func() {
	It("serves metrics that follow the cluster, and every series that the alerts and the dashboard ask for", func(ctx context.Context) {
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("split"))
		AddAMDNodes(ctx, node)
		AddNodes(ctx, fleet.MI300A("small").Node())
		Expect(K8s.Create(ctx, fleet.MI300XStale("stale").Node())).To(Succeed())
		plan := NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4"), node))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		RunJob(ctx, "train", "gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "wide", "gpus: 16"))).Should(BeIn(kaiwo.StateError, "TooFewDevices"))
		_, err := Box.Kubectl(ctx, "run", "huge", "--namespace", Namespace,
			"--image=x", "--annotations", keys.GPUResources+"=totalVram: 9Ti").Run()
		Expect(err).To(HaveOccurred())

		var lines []string
		Eventually(func() ([]string, error) {
			text, err := Fetch(ctx, Box.OperatorURL("metrics"))
			lines = strings.Split(text, "\n")
			return lines, err
		}).Should(ContainElements(
			`kaiwo_decisions_total{reason="Fits",source="workload"} 1`,
			`kaiwo_decisions_total{reason="TooFewDevices",source="workload"} 1`,
			`kaiwo_decisions_total{reason="TooFewDevices",source="webhook"} 1`,
			`kaiwo_wasted_vram_bytes_sum 2.7917287424e+10`,
			`kaiwo_pool_devices{flavor="mi300a-8x128gi-128c-1536gi",resource="amd.com/gpu",state="free"} 6`,
			`kaiwo_pool_devices{flavor="mi300x-64x24gi-128c-1536gi",resource="amd.com/gpu",state="usable"} 64`,
			`kaiwo_allocated_gpus{cluster_queue="kaiwo",model="mi300a",namespace="`+Namespace+`"} 2`,
			`kaiwo_unreadable_nodes 1`,
			`kaiwo_partition_nodes{phase="Succeeded"} 1`,
			`kaiwo_partition_phase_duration_seconds_count{phase="Applying"} 1`,
			`kaiwo_admission_duration_seconds_count{webhook="validate"} 2`,
		))
		Expect(lines).NotTo(ContainElement(ContainSubstring("8x192gi")), "a retired flavor should leave no series")

		selector, grouping := regexp.MustCompile(`\b((?:kaiwo|leader)_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`by \((.*?)\)`)
		Expect(ShippedQueries()).To(HaveLen(22))
		for _, query := range ShippedQueries() {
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
})
