package inventory_test

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// stored has one object of each kind that others may fill with anything.
type stored struct {
	Node     corev1.Node
	Pod      corev1.Pod
	Workload kueue.Workload
	Queue    kueue.ClusterQueue
}

// FuzzStoredObjects adds any objects to a healthy cluster. Flavors and a snapshot must still come, and keep the healthy node.
func FuzzStoredObjects(f *testing.F) {
	healthy := offline.Objects(fleet.MI300X("healthy"))
	flavor := healthy.Flavors[0].Name
	for _, workload := range []kueuetest.Builder{
		kueuetest.Workload("waits", 2, 4).TurnedAway(kueuetest.NoRoom),
		kueuetest.Workload("runs", 2, 4).Admitted("kaiwo", flavor, "healthy"),
	} {
		queue := healthy.Queues[0]
		queue.Name = "team"
		pod := corev1.Pod{Spec: workload.Build().Spec.PodSets[0].Template.Spec}
		pod.Spec.NodeName = "healthy"
		seed, err := json.Marshal(stored{Node: *fleet.MI300A("odd").Node(), Pod: pod, Workload: workload.Build(), Queue: queue})
		NewWithT(f).Expect(err).NotTo(HaveOccurred())
		for _, change := range [][]string{
			{}, {`"count":2`, `"count":2147483647`, `"domainCount":1`, `"domainCount":2147483647`}, {`"count":2`, `"count":0`},
			{`"count":2`, `"count":-1`}, {`"4"`, `"0"`, `"8"`, `"0"`}, {`"4"`, `"-4"`, `"8"`, `"-8"`}, {`"4"`, `"9E"`, `"8"`, `"1e30"`},
		} {
			f.Add([]byte(strings.NewReplacer(change...).Replace(string(seed))))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		defer budget.Limit(t, len(data))()
		var odd stored
		if len(limits.CheckJSON(data, &odd, nil)) > 0 || json.Unmarshal(data, &odd) != nil {
			return
		}
		odd.Node.Name, odd.Queue.Name = "odd", "team"
		for _, object := range []any{&odd.Node, &odd.Pod, &odd.Workload} {
			_, _ = inventory.Strip(object) // It never fails.
		}
		objects := healthy
		objects.Nodes, objects.Queues = []corev1.Node{healthy.Nodes[0], odd.Node}, []kueue.ClusterQueue{healthy.Queues[0], odd.Queue}
		objects.Pods, objects.Workloads = []corev1.Pod{odd.Pod}, []kueue.Workload{odd.Workload}
		objects.Cluster, _ = flavors.Preview(settings.Default(), objects.Cluster)

		snapshot := inventory.NewSnapshot(settings.Default(), objects)
		snapshot.Victims("kaiwo", []string{"any"}, nil)
		snapshot.Outlook(nil, nil)
		NewWithT(t).Expect(snapshot.Stock()).To(
			ContainElement(And(HaveField("Flavor", flavor), HaveField("Usable", BeNumerically(">=", 8)))))
	})
}
