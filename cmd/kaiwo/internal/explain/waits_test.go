package explain

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

const mi300x, mi325x = "mi300x-8x192gi-128c-1536gi", "mi325x-8x256gi-128c-1536gi"

// waiter is the Workload, or a standby, with which the KaiwoJob of a name waits for 8 GPUs of a model.
func waiter(job, model string, second int64, standby bool) kueuetest.Builder {
	return kueuetest.Workload(job+"-"+model, 1, 8).Created(second).Selecting(keys.NodeModel, model).With(func(w *kueue.Workload) {
		w.Spec.PodSets[0].Template.Labels = map[string]string{keys.RunID: job, keys.Name: job, keys.Type: "job"}
		w.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: job, UID: types.UID(job), Controller: new(!standby)}}
		if standby {
			w.Labels = map[string]string{keys.Standby: job}
		}
	})
}

// busyCluster has two full pools. Four jobs wait for the MI300X, of which b and d also wait for the MI325X.
func busyCluster() *cluster.State {
	state := &cluster.State{Objects: offline.Objects(fleet.MI300X("x"), fleet.MI325X("y")), Settings: settings.Default()}
	state.Workloads = kueuetest.BuildAll(
		kueuetest.Workload("train", 1, 6).In("other", "kaiwo").Admitted("kaiwo", mi300x, "x"),
		kueuetest.Workload("serve", 1, 8).Admitted("kaiwo", mi325x, "y"),
		kueuetest.Workload("no-gpus", 1, 0).Created(1).Request(corev1.ResourceCPU, "1000"),
		waiter("a", "mi300x", 2, false), waiter("b", "mi300x", 3, false), waiter("b", "mi325x", 4, true),
		waiter("c", "mi300x", 5, false), waiter("d", "mi300x", 6, false), waiter("d", "mi325x", 7, true),
	)
	state.Pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "notebook"}, Spec: corev1.PodSpec{
		NodeName: "x", Containers: []corev1.Container{
			{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{fleet.GPU: resource.MustParse("2")}}},
		},
	}}}
	return state
}

func explainJob(t *testing.T, state *cluster.State, name string) Report {
	t.Helper()
	g, object := NewWithT(t), &unstructured.Unstructured{}
	g.Expect(object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "kaiwo.silogen.ai/v1alpha1", "kind": "KaiwoJob",
		"metadata": {"namespace": "team", "name": %[1]q, "uid": %[1]q}, "spec": {"gpus": 8, "images": {"amd": "rocm/pytorch"}}}`, name))).
		To(Succeed())
	subject, err := FromCluster(object)
	g.Expect(err).NotTo(HaveOccurred())
	report, _, err := New(state, []Subject{subject})
	g.Expect(err).NotTo(HaveOccurred())
	return report
}

// unwrapped returns a report's text on one line.
func unwrapped(report Report) string {
	return strings.Join(strings.Fields(report.String()), " ")
}

func TestTheFirstAndTheFourthInLineAreToldApart(t *testing.T) {
	g := NewWithT(t)
	g.Expect(unwrapped(explainJob(t, busyCluster(), "a"))).To(And(
		ContainSubstring("It is first in line for 8 × amd.com/gpu on %s. Image: rocm/pytorch", mi300x),
		ContainSubstring("Place: 1 of 4 waiting for these GPUs in kaiwo Held by:")))
	g.Expect(unwrapped(explainJob(t, busyCluster(), "d"))).To(And(
		ContainSubstring("It is number 2 in line for 8 × amd.com/gpu on %s.", mi325x),
		ContainSubstring("In line: 5 of 5 in ClusterQueue kaiwo Waits for: 8 × amd.com/gpu on "+mi300x+
			" Place: 4 of 4 waiting for these GPUs in kaiwo, behind KaiwoJob team/a, KaiwoJob team/b, KaiwoJob team/c"+
			" Held by: Workload other/train (6, in kaiwo), Pod other/notebook (2, in no queue)"+
			" Or for: 8 × amd.com/gpu on "+mi325x+", through a standby"+
			" Place: 2 of 2 waiting for these GPUs in kaiwo, behind KaiwoJob team/b Held by: Workload team/serve (8, in kaiwo)")))
}

func TestAJobAndItsStandbysAreOneWaiter(t *testing.T) {
	g, state := NewWithT(t), busyCluster()
	anyModel := waiter("e", "any", 8, false).With(func(w *kueue.Workload) { w.Spec.PodSets[0].Template.Spec.NodeSelector = nil })
	state.Workloads = append(state.Workloads, anyModel.Build())
	g.Expect(explainJob(t, state, "e")[0].Live.WaitsFor).To(ConsistOf(
		And(HaveField("Place", 5), HaveField("Length", 5), HaveField("Flavors", ConsistOf(mi300x, mi325x)))))
}

func TestAWaitInJSON(t *testing.T) {
	waits := explainJob(t, busyCluster(), "d")[0].Live.WaitsFor
	NewWithT(t).Expect(json.Marshal(waits[1])).To(MatchJSON(`{"workload": "d-mi325x", "standby": true, "clusterQueue": "kaiwo",
		"resource": "amd.com/gpu", "count": 8, "flavors": ["` + mi325x + `"], "place": 2, "length": 2, "inOtherQueues": 0,
		"ahead": [{"kind": "KaiwoJob", "namespace": "team", "name": "b"}],
		"heldBy": [{"kind": "Workload", "namespace": "team", "name": "serve", "clusterQueue": "kaiwo", "devices": 8}]}`))
}
