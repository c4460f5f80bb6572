package policy_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// fixture is a cluster with idle, whole nodes, and a policy that chooses between the profiles whole and split.
type fixture struct {
	*Cluster

	nodes []*corev1.Node
	// policy has short delays, and is not created until start.
	policy *infra.PartitioningPolicy
}

func newFixture(c *Cluster, whole, split infra.ProfileSpec, nodes ...*corev1.Node) *fixture {
	c.Create(NewProfile("whole", whole), NewProfile("split", split))
	return &fixture{Cluster: c, nodes: nodes, policy: &infra.PartitioningPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "follow"},
		Spec: infra.PolicySpec{DemandFor: "1s", IdleFor: "1s", Cooldown: "1s", Profiles: []infra.PolicyProfile{
			{ProfileRef: infra.Reference{Name: "whole"}}, {ProfileRef: infra.Reference{Name: "split"}},
		}},
	}}
}

// run gives a test so many MI300X nodes, called gpu-0 and so on.
func run(t *testing.T, nodeCount int, test func(*fixture)) {
	t.Helper()
	Run(t, func(c *Cluster) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"))
		for i := range nodeCount {
			f.nodes = append(f.nodes, c.AddAMDNode(fleet.MI300X(fmt.Sprint("gpu-", i))))
		}
		test(f)
	})
}

// start creates the policy, and lets the cluster settle.
func (f *fixture) start() {
	f.Create(f.policy)
	f.Settle()
}

// decisions gives each decision as node>profile:outcome.
func (f *fixture) decisions() []string {
	f.Get(f.policy)
	var decisions []string
	for _, d := range f.policy.Status.Decisions {
		decisions = append(decisions, fmt.Sprintf("%s>%s:%s", d.Node, d.To, d.Outcome))
	}
	return decisions
}

// submit adds a Workload whose pods each want so many AMD partitions, or else whole GPUs. It stays pending until it is deleted.
func (f *fixture) submit(name string, pods int32, devices int64, partitioned bool) *kueue.Workload {
	return f.submitFor(fleet.GPU, name, pods, devices, partitioned)
}

func (f *fixture) submitFor(device corev1.ResourceName, name string, pods int32, devices int64, partitioned bool) *kueue.Workload {
	requests := corev1.ResourceList{device: *resource.NewQuantity(devices, resource.DecimalSI)}
	pod := corev1.PodSpec{
		Containers:  []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{
				{MatchExpressions: []corev1.NodeSelectorRequirement{vram.In(keys.NodePartitioned, strconv.FormatBool(partitioned))}},
			},
		}}},
	}
	workload := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Spec: kueue.WorkloadSpec{
			QueueName: "kaiwo", PodSets: []kueue.PodSet{{Count: pods, Template: corev1.PodTemplateSpec{Spec: pod}}},
		},
	}
	f.Create(workload)
	return workload
}

// expectDecisionAfter checks that the number of decisions stays as it is until shortly before a duration is up, and then grows by one.
func (f *fixture) expectDecisionAfter(duration time.Duration) {
	const margin = 3 * time.Second
	before := len(f.decisions())
	f.Wait(duration - margin)
	f.Expect(f.decisions()).To(HaveLen(before))
	f.Wait(2 * margin)
	f.Expect(f.decisions()).To(HaveLen(before + 1))
}
