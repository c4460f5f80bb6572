package inventory

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

var (
	decisions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kaiwo_decisions_total",
		Help: "Requests solved, by what asked and by outcome: Fits, why there was no room, or why it was refused.",
	}, []string{"source", "reason"})
	wasted = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "kaiwo_wasted_vram_bytes",
		Help:    "GPU memory per replica beyond what was asked for, in each choice made. It is zero for a plain count.",
		Buckets: append([]float64{0}, prometheus.ExponentialBuckets(4<<30, 2, 8)...),
	})
	poolDevices = prometheus.NewDesc("kaiwo_pool_devices",
		"Devices in a pool: the total, those that are usable, and those of them that are free.",
		[]string{"flavor", "resource", "state"}, nil)

	accountLabels = []string{"cluster_queue", "namespace", "model"}
	allocatedGPUs = prometheus.NewDesc("kaiwo_allocated_gpus",
		"Physical GPUs that Kueue has admitted work to. A partition or a share counts as its fraction of one.", accountLabels, nil)
	allocatedVRAM = prometheus.NewDesc("kaiwo_allocated_vram_bytes",
		"The memory of the devices that Kueue has admitted work to.", accountLabels, nil)
	waitingGPUs = prometheus.NewDesc("kaiwo_waiting_gpus",
		"Physical GPUs that queued work waits for. A job counts once, however many standbys it has.", accountLabels, nil)
)

// Source is what asked for a decision.
type Source string

// The sources of decisions.
const (
	FromWebhook  Source = "webhook"
	FromWorkload Source = "workload"
)

// Count adds a decision that was acted on to the metrics.
func (s Source) Count(result vram.Result) {
	reason := vram.Reason("Fits")
	if result.Refusal != nil {
		reason = result.Refusal.Reason
	} else if result.Shortage != nil {
		reason = result.Shortage.Reason
	}
	decisions.WithLabelValues(string(s), string(reason)).Inc()
	if result.Refusal == nil && result.Choice != nil {
		if waste, err := resource.ParseQuantity(result.Choice.Waste); err == nil {
			wasted.Observe(waste.AsApproximateFloat64())
		}
	}
}

// Describe makes the inventory a prometheus.Collector.
func (*Inventory) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- poolDevices
	descriptions <- allocatedGPUs
	descriptions <- allocatedVRAM
	descriptions <- waitingGPUs
}

// Collect reads the latest snapshot, so a retired flavor or an idle namespace leaves no series behind.
func (inv *Inventory) Collect(samples chan<- prometheus.Metric) {
	snapshot := inv.latest.Load()
	if snapshot == nil {
		return
	}
	for _, pool := range snapshot.Stock() {
		for state, devices := range map[string]int64{"total": pool.Total, "usable": pool.Usable, "free": pool.Free} {
			if pool.Device.Resource != "" {
				samples <- prometheus.MustNewConstMetric(poolDevices, prometheus.GaugeValue, float64(devices),
					pool.Flavor, string(pool.Device.Resource), state)
			}
		}
	}
	for account, usage := range snapshot.model().Usage() {
		for gauge, value := range map[*prometheus.Desc]float64{
			allocatedGPUs: usage.GPUs, allocatedVRAM: usage.VRAMBytes, waitingGPUs: usage.WaitingGPUs,
		} {
			samples <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value,
				account.ClusterQueue, account.Namespace, account.Model)
		}
	}
}
