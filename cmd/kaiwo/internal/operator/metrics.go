package operator

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

var (
	admissionTime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "kaiwo_admission_duration_seconds",
		Help:    "Time spent on one admission, by webhook.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15),
	}, []string{"webhook"})
	unreadableNodes = prometheus.NewDesc("kaiwo_unreadable_nodes", "Nodes whose GPUs cannot be read.", nil, nil)
	degradedNodes   = prometheus.NewDesc("kaiwo_degraded_nodes", "Nodes that have lost GPUs, CPUs or memory.", nil, nil)
	driftedNodes    = prometheus.NewDesc("kaiwo_drifted_nodes",
		"Nodes that have lost the layout that a plan or policy gave them.", nil, nil)
	policyPhases   = prometheus.NewDesc("kaiwo_partition_policies", "PartitioningPolicies by phase.", []string{"phase"}, nil)
	partitionNodes = prometheus.NewDesc("kaiwo_partition_nodes", "NodePartitionings by phase, dry runs aside.", []string{"phase"}, nil)
)

// timed makes a webhook of a handler, and records how long each admission takes.
func timed(name string, handler admission.Handler) *admission.Webhook {
	durations := admissionTime.WithLabelValues(name)
	return &admission.Webhook{
		Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
			defer prometheus.NewTimer(durations).ObserveDuration()
			return handler.Handle(ctx, request)
		}),
		// The handlers log nothing, and the default would encode a request's fields for the log twice in each admission.
		LogConstructor: func(base logr.Logger, _ *admission.Request) logr.Logger { return base },
	}
}

// These Prometheus collectors count objects in the cache at each scrape, so every replica gives the same figures.
// They leave out the counts of a kind that the cache cannot list yet.
type (
	nodeCounts         struct{ cache client.Reader }
	partitioningCounts struct{ cache client.Reader }
)

func (nodeCounts) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- unreadableNodes
	descriptions <- degradedNodes
}

func (c nodeCounts) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()

	var nodes corev1.NodeList
	if c.cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	for metric, annotation := range map[*prometheus.Desc]string{unreadableNodes: keys.Problem, degradedNodes: keys.Degraded} {
		var count float64
		for i := range nodes.Items {
			if nodes.Items[i].Annotations[annotation] != "" {
				count++
			}
		}
		samples <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, count)
	}
}

func (partitioningCounts) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- partitionNodes
	descriptions <- policyPhases
	descriptions <- driftedNodes
}

func (c partitioningCounts) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()

	var policies infra.PartitioningPolicyList
	if c.cache.List(ctx, &policies, client.UnsafeDisableDeepCopy) == nil {
		counts := map[infra.PolicyPhase]float64{}
		for i := range policies.Items {
			counts[policies.Items[i].Status.Phase]++
		}
		for _, phase := range []infra.PolicyPhase{infra.PolicyActive, infra.PolicyRecommending, infra.PolicyStopped, infra.PolicyInvalid} {
			samples <- prometheus.MustNewConstMetric(policyPhases, prometheus.GaugeValue, counts[phase], string(phase))
		}
	}
	var partitionings infra.NodePartitioningList
	if c.cache.List(ctx, &partitionings, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	counts, drifted := map[infra.NodePhase]float64{}, 0.0
	for i := range partitionings.Items {
		if partitioning := &partitionings.Items[i]; !partitioning.Spec.DryRun {
			counts[partitioning.Status.Phase]++
			if meta.IsStatusConditionTrue(partitioning.Status.Conditions, infra.ConditionDrifted) {
				drifted++
			}
		}
	}
	samples <- prometheus.MustNewConstMetric(driftedNodes, prometheus.GaugeValue, drifted)
	for _, phase := range []infra.NodePhase{
		infra.NodePending, infra.NodeDraining, infra.NodeApplying, infra.NodeWaitingOperator, infra.NodeVerifying,
		infra.NodeSucceeded, infra.NodeFailed, infra.NodeSkipped,
	} {
		samples <- prometheus.MustNewConstMetric(partitionNodes, prometheus.GaugeValue, counts[phase], string(phase))
	}
}
