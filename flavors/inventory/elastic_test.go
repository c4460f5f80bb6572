package inventory_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func TestWhichElasticPoolServesARequest(t *testing.T) {
	const (
		open    = "namespaceSelector: {},"
		onSmall = "2 on elastic-small, " + fleet.NodePoolLabel + " In [small]"
		onBig   = "2 on elastic-big, " + fleet.NodePoolLabel + " In [big]"
	)
	for name, c := range map[string]struct {
		nodes              []fleet.Builder
		passedOver         []int
		pod, flavor, queue string
		replicas           int32
		want               string
	}{
		"the least waste, from no nodes":     {want: onSmall},
		"a node that is there, before a new": {nodes: []fleet.Builder{fleet.MI300X("n").Label(fleet.NodePoolLabel, "big")}, want: onBig},
		"not one that is passed over":        {passedOver: []int{0}, want: onBig},
		"a wait if all are passed over":      {passedOver: []int{0, 1}, want: onSmall + "; NodesUnavailable"},
		"one with nodes for the whole gang":  {replicas: 5, want: onBig},
		"none beyond its maxNodes":           {replicas: 9, want: "TooFewNodes"},
		"any zone that the pod asks for":     {pod: "nodeSelector: {topology.kubernetes.io/zone: a}", want: onSmall},
		"no label that its nodes lack":       {pod: "nodeSelector: {team: a}", want: "NodesExcluded"},
		"through an admin's flavor": {
			flavor: "nodeLabels: {" + fleet.NodePoolLabel + ": big}", queue: open, want: "2 on own, " + fleet.NodePoolLabel + " In [big]",
		},
		"not through one with a topology": {
			flavor: "topologyName: kaiwo, nodeLabels: {" + fleet.NodePoolLabel + ": big}", queue: open, want: "NotInQueue",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pools := []infra.ElasticPool{fleet.ElasticPool("small", "mi300a", 1), fleet.ElasticPool("big", "mi300x", 2)}
			for _, i := range c.passedOver {
				pools[i].Status.PassedOverUntil = new(metav1.NewTime(time.Unix(1, 0)))
			}
			objects, name := offline.Elastic(pools, c.nodes...), "kaiwo-elastic"
			if c.queue != "" {
				name = "team"
				objects.Queues = append(objects.Queues, decode[[]kueue.ClusterQueue](t, "["+queue(name, c.queue, "own", "16")+"]")...)
				objects.Flavors = append(objects.Flavors, decode[kueue.ResourceFlavor](t, "{metadata: {name: own}, spec: {"+c.flavor+"}}"))
			}
			objects.Namespaces = decode[[]corev1.Namespace](t, "[{metadata: {name: team}}]")
			result := inventory.NewSnapshot(settings.Default(), objects).Solve(
				vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, TotalBytes: 230 << 30}, Replicas: max(c.replicas, 1), Gang: true},
				inventory.Target{
					Namespace: "team", LocalQueue: name, ClusterQueue: name, Pod: new(decode[corev1.PodSpec](t, c.pod)),
					Breadth: inventory.OneFlavor,
				})
			if got := summary(result); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
