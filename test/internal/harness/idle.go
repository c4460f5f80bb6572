package harness

import (
	"context"
	"regexp"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// AwaitOperatorIdle waits until the operator has reconciled every object that existed when it started, and has nothing left to do.
// A controller's workers start only when all those objects are in its queue. So it has been through them once it has
// reconciled anything, its queue is empty and no worker is active. The named controllers must all have reconciled something.
func AwaitOperatorIdle(ctx context.Context, controllers ...string) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		// A scrape is not atomic, and can miss an object on its way from the queue to a worker. Two equal ones cannot.
		first, second := readProgress(ctx, g), readProgress(ctx, g)
		g.Expect(second).To(Equal(first))
		for _, name := range controllers {
			g.Expect(first[name].Reconciles).To(BeNumerically(">", 0), "reconciles of %s", name)
		}
		g.Expect(first).To(HaveEach(And(HaveField("Queued", BeZero()), HaveField("Active", BeZero()))))
	}).Should(Succeed())
}

// progress is what the operator's metrics say of one controller.
type progress struct {
	Reconciles, Queued, Active float64
}

func readProgress(ctx context.Context, g Gomega) map[string]progress {
	answer, err := Fetch(ctx, Box.OperatorURL("metrics"))
	g.Expect(err).NotTo(HaveOccurred())
	sum := func(metric string) map[string]float64 {
		samples := regexp.MustCompile(`(?m)^`+metric+`\{controller="([^"]+)".*\} (\S+)$`).FindAllStringSubmatch(answer, -1)
		g.Expect(samples).NotTo(BeEmpty(), "samples of %s", metric)
		byController := map[string]float64{}
		for _, sample := range samples {
			value, err := strconv.ParseFloat(sample[2], 64)
			g.Expect(err).NotTo(HaveOccurred())
			byController[sample[1]] += value
		}
		return byController
	}
	queued, active := sum("workqueue_depth"), sum("controller_runtime_active_workers")
	all := map[string]progress{}
	for name, reconciles := range sum("controller_runtime_reconcile_total") {
		all[name] = progress{Reconciles: reconciles, Queued: queued[name], Active: active[name]}
	}
	return all
}
