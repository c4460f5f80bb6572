package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

// accountingCluster has three types of device, an admin's flavor "any" over all of them, and one called "elsewhere" without nodes.
func accountingCluster() Objects {
	cluster, _ := flavors.Preview(settings.Default(), flavors.Cluster{Nodes: []corev1.Node{
		*fleet.MI300A("small").Node(), *fleet.MI300X("big").Node(), *fleet.MI300XCPX("split").Node(),
	}})
	cluster.Flavors = append(cluster.Flavors,
		kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "any"}},
		kueue.ResourceFlavor{
			ObjectMeta: metav1.ObjectMeta{Name: "elsewhere"},
			Spec:       kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"site": "other"}},
		})
	return Objects{Cluster: cluster}
}

// scrapeAccounts returns the GPUs held, their GiB and the GPUs waited for, by queue/model/namespace.
func scrapeAccounts(t *testing.T, objects Objects) map[string][3]float64 {
	t.Helper()
	inv, registry := &Inventory{}, prometheus.NewPedanticRegistry()
	inv.latest.Store(NewSnapshot(settings.Default(), objects))
	registry.MustRegister(inv)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	accounts := map[string][3]float64{}
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			var labels []string
			for _, label := range sample.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			key, value := strings.Join(labels, "/"), sample.GetGauge().GetValue()
			figures := accounts[key]
			switch family.GetName() {
			case "kaiwo_allocated_gpus":
				figures[0] = value
			case "kaiwo_allocated_vram_bytes":
				figures[1] = value / (1 << 30)
			case "kaiwo_waiting_gpus":
				figures[2] = value
			default:
				continue
			}
			accounts[key] = figures
		}
	}
	return accounts
}

func TestAccountingGauges(t *testing.T) {
	const small, big, split = "mi300a-8x128gi-128c-1536gi", "mi300x-8x192gi-128c-1536gi", "mi300x-64x24gi-128c-1536gi"
	type (
		workloads = []kueuetest.Builder
		accounts  = map[string][3]float64
	)
	job := kueuetest.Workload("job", 2, 2).Run("run")
	standby := kueuetest.Workload("standby", 2, 1).Run("run").With(func(w *kueue.Workload) {
		w.Labels = map[string]string{keys.Standby: "run"}
	})
	condition := func(name string, status metav1.ConditionStatus) metav1.Condition {
		return metav1.Condition{Type: name, Status: status, Reason: "Test"}
	}
	partitioned := func(w *kueue.Workload) {
		pod := &w.Spec.PodSets[0].Template.Spec
		pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: keys.NodePartitioned, Operator: corev1.NodeSelectorOpIn, Values: []string{"true"}},
				},
			}}},
		}}
	}
	for name, c := range map[string]struct {
		workloads workloads
		// runsOn are the nodes of the job's pods.
		runsOn []string
		want   accounts
	}{
		"work without GPUs has no series": {
			workloads: workloads{
				kueuetest.Workload("cpu", 1, 0).Request("cpu", "1").Admitted("kaiwo", big), kueuetest.Workload("next", 1, 0),
			},
			want: accounts{},
		},
		"queues, namespaces and models are apart": {
			workloads: workloads{
				job.Admitted("kaiwo", big), job.In("other", "kaiwo").Admitted("kaiwo", big),
				kueuetest.Workload("b", 1, 1).Admitted("research", big), kueuetest.Workload("c", 1, 3).Admitted("kaiwo", small),
			},
			want: accounts{
				"kaiwo/mi300x/team": {4, 768, 0}, "kaiwo/mi300x/other": {4, 768, 0},
				"research/mi300x/team": {1, 192, 0}, "kaiwo/mi300a/team": {3, 384, 0},
			},
		},
		"partitions are fractions, and add to whole GPUs of their model": {
			workloads: workloads{job.Admitted("kaiwo", split), kueuetest.Workload("whole", 1, 1).Admitted("kaiwo", big)},
			want:      accounts{"kaiwo/mi300x/team": {1.5, 288, 0}},
		},
		"finished pods hold nothing": {
			workloads: workloads{job.Admitted("kaiwo", big).With(func(w *kueue.Workload) {
				w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 1}}
			})},
			want: accounts{"kaiwo/mi300x/team": {2, 384, 0}},
		},
		"nor does finished work": {
			workloads: workloads{job.Admitted("kaiwo", big).Condition(condition(kueue.WorkloadFinished, metav1.ConditionTrue))},
			want:      accounts{},
		},
		"reserved quota still waits": {
			workloads: workloads{job.Admitted("kaiwo", big).Condition(condition(kueue.WorkloadAdmitted, metav1.ConditionFalse))},
			want:      accounts{"kaiwo/mi300x/team": {0, 0, 4}},
		},
		"an admin's flavor, before the pods run": {
			workloads: workloads{job.Admitted("own", "any")},
			want:      accounts{"own/mi300a/team": {4, 512, 0}},
		},
		"an admin's flavor goes by the pods' nodes": {
			workloads: workloads{job.Admitted("own", "any")}, runsOn: []string{"big", "big"},
			want: accounts{"own/mi300x/team": {4, 768, 0}},
		},
		"even if those give a plain request partitions": {
			workloads: workloads{job.Admitted("own", "any")}, runsOn: []string{"split", "split"},
			want: accounts{"own/mi300x/team": {0.5, 96, 0}},
		},
		"an admin's flavor without known nodes": {
			workloads: workloads{job.Admitted("own", "elsewhere")},
			want:      accounts{"own/unknown/team": {4, 0, 0}},
		},
		"waiters count for the first model that they can use": {
			workloads: workloads{
				job, kueuetest.Workload("alike", 2, 2), kueuetest.Workload("picky", 1, 3).Selecting(keys.NodePool, big),
				kueuetest.Workload("slices", 1, 2).With(partitioned), kueuetest.Workload("lost", 1, 1).Selecting(keys.NodePool, "gone"),
			},
			want: accounts{"kaiwo/mi300a/team": {0, 0, 8}, "kaiwo/mi300x/team": {0, 0, 3.25}, "kaiwo/unknown/team": {0, 0, 1}},
		},
		"a job and its standby are one waiter": {
			workloads: workloads{job, standby},
			want:      accounts{"kaiwo/mi300a/team": {0, 0, 4}},
		},
		"an admitted standby ends the wait": {
			workloads: workloads{job, standby.Admitted("kaiwo", big)},
			want:      accounts{"kaiwo/mi300x/team": {2, 384, 0}},
		},
		"work that no free GPU would start does not wait for one": {
			workloads: workloads{
				job.With(func(w *kueue.Workload) { w.Spec.Active = new(false) }),
				kueuetest.Workload("invalid", 1, 1).TurnedAway("resources validation failed"),
			},
			want: accounts{},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := accountingCluster()
			objects.Workloads = kueuetest.BuildAll(c.workloads...)
			for i, node := range c.runsOn {
				pod := corev1.Pod{Spec: job.Build().Spec.PodSets[0].Template.Spec}
				pod.Namespace, pod.Name, pod.Spec.NodeName = "team", fmt.Sprint("pod-", i), node
				pod.Annotations = map[string]string{kueue.WorkloadAnnotation: "job"}
				objects.Pods = append(objects.Pods, pod)
			}
			if diff := cmp.Diff(c.want, scrapeAccounts(t, objects)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
