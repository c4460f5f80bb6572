package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Accounting", func() {
	const (
		scrapeInterval = 500 * time.Millisecond
		// minute is how long a minute of the documented queries lasts here, so that an hour of work takes 15 seconds.
		minute      = 250 * time.Millisecond
		scaledRange = "[10m:250ms]"
	)
	var prometheus *sandbox.Prometheus

	startPrometheus := func(ctx context.Context) {
		var shipped struct {
			Spec struct {
				Groups              json.RawMessage
				PodMetricsEndpoints []struct{ HonorLabels bool }
			}
		}
		for _, file := range []string{"alerts.yaml", "podmonitor.yaml"} {
			text, err := os.ReadFile("../../config/observability/" + file)
			Expect(err).NotTo(HaveOccurred())
			Expect(yaml.Unmarshal(text, &shipped)).To(Succeed())
		}
		var err error
		prometheus, err = Box.StartPrometheus(ctx, sandbox.PrometheusOptions{
			Interval: scrapeInterval, HonorLabels: shipped.Spec.PodMetricsEndpoints[0].HonorLabels,
			Rules: fmt.Appendf(nil, "groups: %s", shipped.Spec.Groups),
		})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(prometheus.Stop)
	}
	// valuesOf keys the result of a query by the values of one label.
	valuesOf := func(ctx context.Context, query, label string) map[string]float64 {
		GinkgoHelper()
		samples, err := prometheus.Query(ctx, query)
		Expect(err).NotTo(HaveOccurred())
		values := map[string]float64{}
		for _, sample := range samples {
			values[sample.Labels[label]] = sample.Value
		}
		return values
	}
	// awaitAllocated waits until the latest scrape of each replica has succeeded, and has shown so many GPUs.
	awaitAllocated := func(ctx context.Context, gpus float64) {
		GinkgoHelper()
		const byReplica = "(sum by (instance) (kaiwo_allocated_gpus) or on (instance) up * 0) and on (instance) up == 1"
		Eventually(ctx, valuesOf).WithArguments(byReplica, "instance").Should(And(HaveLen(2), HaveEach(gpus)))
	}
	// documentedQueries returns the manual's queries for GPU-hours, scaled down, by the label that they group by.
	documentedQueries := func() map[string]string {
		manual, err := os.ReadFile("../../docs/operations.md")
		Expect(err).NotTo(HaveOccurred())
		queries := map[string]string{}
		for _, match := range regexp.MustCompile(`(?m)^sum by \((\w+)\) .*\[30d:1m\].*$`).FindAllStringSubmatch(string(manual), -1) {
			queries[match[1]] = strings.Replace(match[0], "[30d:1m]", scaledRange, 1)
		}
		Expect(queries).To(And(HaveKey("cluster_queue"), HaveKey("namespace"), HaveKey("model")))
		return queries
	}

	It("gives in a real Prometheus, from two replicas, the GPU-hours that the jobs report", Slow, func(ctx context.Context) {
		Expect(Box.StartStandby(ctx)).To(Succeed())
		DeferCleanup(Box.StopStandby)
		startPrometheus(ctx)
		queries, first, second := documentedQueries(), Namespace, NewNamespace(ctx, nil)
		AddNodes(ctx, fleet.MI300A("whole").Node(), fleet.MI300XCPX("split").Node())
		Kubectl(ctx, "apply", "--filename", "../../config/samples/more/team-queue.yaml")
		Expect(K8s.Create(ctx, fleet.MI300XStale("stale").Node())).To(Succeed())
		work := []struct {
			queue, namespace, model, request string
			gpus                             float64
			job                              *kaiwo.KaiwoJob
		}{
			{queue: "research", namespace: first, model: "mi300x", request: "count: 4, partitioned: true", gpus: 0.5},
			{queue: "research", namespace: second, model: "mi300a", request: "count: 2", gpus: 2},
			{queue: DefaultQueue, namespace: second, model: "mi300a", request: "count: 5", gpus: 5},
		}
		awaitAllocated(ctx, 0)

		By("starting the work")
		var total float64
		starting := time.Now()
		for i, w := range work {
			Namespace, total = w.namespace, total+w.gpus
			work[i].job = SubmitJob(ctx, fmt.Sprint("job-", i), fmt.Sprintf("clusterQueue: %s, gpuResources: {%s}", w.queue, w.request))
		}
		awaitAllocated(ctx, total)
		startLag := time.Since(starting)

		By("counting a waiter once, and running the alerts and the dashboard's queries")
		waiter := SubmitJob(ctx, "waiter", "gpus: 4")
		Eventually(ctx, valuesOf).WithArguments("max by (model) (kaiwo_waiting_gpus) > 0", "model").
			Should(Equal(map[string]float64{"mi300a": 4}))
		Eventually(ctx, prometheus.Alerts).Should(And(HaveLen(8), HaveEach(HaveField("Health", "ok")), ContainElements(
			sandbox.Alert{Name: "KaiwoNodesAreUnreadable", Health: "ok", State: "pending"},
			sandbox.Alert{Name: "KaiwoHasNoLeader", Health: "ok", State: "inactive"},
		)))
		for _, query := range ShippedQueries() {
			Expect(prometheus.Query(ctx, strings.ReplaceAll(query, "$__range", "1h"))).Error().NotTo(HaveOccurred())
		}
		Kubectl(ctx, "delete", "kaiwojob", waiter.Name, "--namespace", Namespace, "--cascade=foreground")

		By("ending the work after an hour")
		for _, w := range work {
			Eventually(ctx, Latest(ctx, w.job)).Should(BeRunning())
		}
		Eventually(ctx, func() time.Duration { return time.Since(starting) }).Should(BeNumerically(">=", 60*minute))
		ending := time.Now()
		for _, w := range work {
			Namespace = w.namespace
			EndPods(ctx, w.job, "0")
		}
		awaitAllocated(ctx, 0)
		endLag := time.Since(ending)
		for _, w := range work {
			Eventually(ctx, Latest(ctx, w.job)).Should(HaveField("Status.Status", kaiwo.StateComplete))
		}

		// Prometheus sees a start or an end late by at most the lag that was measured, and early by at most a scrape, whose samples
		// bear the time at which it began. The query rounds to its step, and Kubernetes to seconds.
		slack := (max(startLag, endLag) + scrapeInterval + minute + time.Second).Seconds()
		// A scrape that is late loses nothing, as the last value holds. One that fails does, if that of the other replica fails too.
		blind := valuesOf(ctx, "sum_over_time((max(up) == bool 0)"+scaledRange+")", "")[""] * minute.Seconds()
		for label, query := range queries {
			gpus, reported := map[string]float64{}, map[string]float64{}
			rounding := map[string]float64{}
			for _, w := range work {
				group := map[string]string{"cluster_queue": w.queue, "namespace": w.namespace, "model": w.model}[label]
				gpus[group] += w.gpus
				reported[group] += float64(w.job.Status.GPUSeconds)
				rounding[group] += 0.5
			}
			hours := valuesOf(ctx, query, label)
			Expect(hours).To(HaveLen(len(reported)), query)
			for group, want := range reported {
				got, tolerance := hours[group]*60*minute.Seconds(), gpus[group]*slack+rounding[group]
				GinkgoWriter.Printf("%s %s: %.1f GPU-seconds, and %.0f in the status, within %.1f\n", label, group, got, want, tolerance)
				Expect(got).To(BeNumerically("<=", want+tolerance), "%s %s", label, group)
				Expect(got).To(BeNumerically(">=", want-tolerance-gpus[group]*blind), "%s %s", label, group)
			}
		}
	})
})
