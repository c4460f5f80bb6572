package bench

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// BenchmarkRepartition takes one idle node from SPX to CPX and back, with agents that answer at once.
func BenchmarkRepartition(b *testing.B) {
	const changes = 20
	g, ctx := NewWithT(b), b.Context()
	log.SetLogger(logr.Discard())
	cluster, err := sandbox.Start(ctx, sandbox.Options{Dir: b.TempDir()})
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { g.Expect(cluster.Stop()).To(Succeed()) }()
	simulator, err := amd.Start(ctx, cluster.Config, amd.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	defer simulator.Stop()

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, infra.AddToScheme)
	g.Expect(kinds.AddToScheme(scheme)).To(Succeed())
	api, err := client.NewWithWatch(cluster.Config, client.Options{Scheme: scheme})
	g.Expect(err).NotTo(HaveOccurred())
	nodes, err := api.Watch(ctx, &corev1.NodeList{})
	g.Expect(err).NotTo(HaveOccurred())
	defer nodes.Stop()
	pods, err := api.Watch(ctx, &corev1.PodList{}, client.InNamespace(amd.Namespace))
	g.Expect(err).NotTo(HaveOccurred())
	defer pods.Stop()

	// The first run is not counted, as it also waits for the node's first pods.
	layouts := []infra.ProfileSpec{harness.AMDLayout("CPX", "NPS4"), harness.AMDLayout("SPX", "NPS1")}
	plan := harness.NewPlan("bench", harness.InlineRule(layouts[0]))
	g.Expect(api.Create(ctx, harness.AMDNode(fleet.MI300X("gpu")))).To(Succeed())
	g.Expect(api.Create(ctx, plan)).To(Succeed())
	g.Expect(observeOutage(ctx, nodes, pods)).Error().NotTo(HaveOccurred())

	var wholes, shares []time.Duration
	for range changes {
		slices.Reverse(layouts)
		before := plan.DeepCopy()
		plan.Spec.Rules[0].Profile = new(layouts[0])
		g.Expect(api.Patch(ctx, plan, client.MergeFrom(before))).To(Succeed())
		o, err := observeOutage(ctx, nodes, pods)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect([]time.Time{o.tainted, o.emptied, o.triggered, o.applied, o.untainted, o.published}).NotTo(ContainElement(BeZero()))
		wholes, shares = append(wholes, o.uncordoned.Sub(o.cordoned)), append(shares, o.ownShare())
	}
	slices.Sort(wholes)
	slices.Sort(shares)
	b.ReportMetric(wholes[len(wholes)/2].Seconds(), "s-out-median")
	b.ReportMetric(shares[len(shares)/2].Seconds(), "s-own-median")
	b.ReportMetric(slices.Max(shares).Seconds(), "s-own-max")
}

// outage has the times at which a watcher saw each step of one node's re-partition.
type outage struct {
	cordoned, tainted, emptied, triggered, applied, untainted, published, uncordoned time.Time
}

// ownShare is Kaiwo's part of the time out of service: all but the waits for the old pods to go, for DCM's result, and for the new
// pods to be ready and publish.
func (o outage) ownShare() time.Duration {
	return o.uncordoned.Sub(o.cordoned) - o.emptied.Sub(o.tainted) - o.applied.Sub(o.triggered) - o.published.Sub(o.untainted)
}

func observeOutage(ctx context.Context, nodes, pods watch.Interface) (o outage, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	before, running := &corev1.Node{}, map[string]bool{}
	for o.uncordoned.IsZero() {
		select {
		case <-ctx.Done():
			return o, ctx.Err()
		case event := <-nodes.ResultChan():
			if node, ok := event.Object.(*corev1.Node); ok {
				o.noteNode(before, node)
				before = node
			}
		case event := <-pods.ResultChan():
			pod, ok := event.Object.(*corev1.Pod)
			switch {
			case event.Type == watch.Deleted && o.untainted.IsZero():
				o.emptied = time.Now()
			case ok && pod.Status.Phase == corev1.PodRunning && !running[pod.Name]:
				running[pod.Name], o.published = true, time.Now()
			}
		}
	}
	return o, nil
}

func (o *outage) noteNode(before, node *corev1.Node) {
	first := func(moment *time.Time, after time.Time, reached bool) {
		if moment.IsZero() && !after.IsZero() && reached {
			*moment = time.Now()
		}
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == amd.Taint })
	first(&o.cordoned, time.Now(), node.Spec.Unschedulable)
	first(&o.tainted, o.cordoned, tainted)
	first(&o.triggered, o.tainted, node.Labels[amd.ProfileLabel] != before.Labels[amd.ProfileLabel])
	first(&o.applied, o.triggered, node.Labels[amd.StateLabel] == "success")
	first(&o.untainted, o.triggered, !tainted)
	first(&o.uncordoned, o.cordoned, !node.Spec.Unschedulable)

	labellers := func(node *corev1.Node) map[string]string {
		labels := maps.Clone(node.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.Contains(key, "amd.com/gpu.") })
		return labels
	}
	if !maps.Equal(labellers(before), labellers(node)) || !before.Status.Allocatable[fleet.GPU].Equal(node.Status.Allocatable[fleet.GPU]) {
		o.published = time.Now()
	}
}
