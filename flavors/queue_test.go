package flavors

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestQueueCoversWhatNodesAdvertise(t *testing.T) {
	c := settled(clusterOf(
		fleet.MI300X("a").Allocatable(fleet.GPU, "0").Resource("rdma/hca", "4").Resource("amd.com/spx_nps1", "0"),
		fleet.CPU("b").Resource("hugepages-2Mi", "1Gi").Resource("hugepages-1Gi", "0").Resource("attachable-volumes-aws-ebs", "39")))
	expect(t, "covered", c.Queues[0].Spec.ResourceGroups[0].CoveredResources,
		[]corev1.ResourceName{fleet.GPU, "cpu", "ephemeral-storage", "hugepages-2Mi", "memory", "rdma/hca"})
	expect(t, "RDMA", quotas(c, "rdma/hca"), []string{cpuFlavor + "=0", wholeFlavor + "=4"})
}

func TestRetirementAndDeletion(t *testing.T) {
	nodeLeaves := func(c *Cluster) { c.Nodes = nil }
	deleted := func(c *Cluster) { c.Flavors[0].DeletionTimestamp = new(metav1.Now()) }
	reserved := func(c *Cluster) {
		c.Queues[0].Status.FlavorsReservation = []kueue.FlavorUsage{
			{Name: wholeFlavor, Resources: []kueue.ResourceUsage{{Name: corev1.ResourceCPU, Total: resource.MustParse("1")}}},
		}
	}
	namedElsewhere := func(c *Cluster) { c.Queues = append(c.Queues, adminsQueue("other", wholeFlavor, "0")) }
	statusLags := func(c *Cluster) { c.Queues[0].Generation = 2 }
	checked := func(c *Cluster) {
		c.Queues[0].Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{
			AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{OnFlavors: []kueue.ResourceFlavorReference{wholeFlavor}}},
		}
	}
	unreadable := func(c *Cluster) { becomes(&c.Nodes[0], fleet.MI300X("a").Unlabelled()) }
	zero, full := []string{wholeFlavor + "=0"}, []string{wholeFlavor + "=8"}

	type steps = []func(*Cluster)
	cases := map[string]struct {
		steps   steps
		quota   []string
		flavors int
	}{
		"unused":                        {steps{nodeLeaves}, nil, 0},
		"work holds quota":              {steps{nodeLeaves, reserved}, zero, 1},
		"Kueue has not caught up":       {steps{nodeLeaves, statusLags}, zero, 1},
		"an admission check names it":   {steps{nodeLeaves, checked}, zero, 1},
		"another queue names it":        {steps{nodeLeaves, namedElsewhere}, nil, 1},
		"deleted, so released":          {steps{deleted}, nil, 1},
		"deleted under running work":    {steps{deleted, reserved}, full, 1},
		"deleted but held elsewhere":    {steps{deleted, namedElsewhere}, full, 1},
		"deleted with no readable node": {steps{deleted, unreadable}, full, 1},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := settled(clusterOf(fleet.MI300X("a")))
			for _, step := range tc.steps {
				step(&c)
			}
			expect(t, "flavors deleted while a queue names them", len(newPlanner(settings.Default()).nextWrites(c).retired), 0)
			c = settled(c)
			expect(t, "quota", quotas(c, fleet.GPU), tc.quota)
			expect(t, "flavors", len(c.Flavors), tc.flavors)
		})
	}
}

func TestAFlavorRetiresAlthoughATransformedResourceHasNoLimit(t *testing.T) {
	s := settings.Default()
	s.Kueue.TransformedResources = []string{"example.com/credits"}
	c, _ := Preview(s, clusterOf(fleet.MI300X("a")))
	c.Nodes = nil
	c, _ = Preview(s, c)
	expect(t, "flavors", len(c.Flavors), 0)
}

func TestPastKueuesLimits(t *testing.T) {
	var builders []fleet.Builder
	for i := range 70 {
		builders = append(builders, fleet.CPU(fmt.Sprint("cpu-", i)).CPUs(fmt.Sprint(i+1)))
	}
	gpu := fleet.MI300X("gpu")
	for i := range 6 {
		gpu = gpu.Resource(corev1.ResourceName(fmt.Sprint("example.com/extra-", i)), "1")
	}
	c := settled(clusterOf(builders...))
	c.Nodes = append(c.Nodes, *gpu.Node())

	c, problems := Preview(settings.Default(), c)
	expect(t, "entries", len(entries(&c.Queues[0])), 64)
	expect(t, "the GPU flavor displaces a CPU one", quotas(c, fleet.GPU)[63], wholeFlavor+"=8")
	expect(t, "nodes reported", len(problems), 7)
	expect(t, "resources reported", strings.Contains(c.Flavors[70].Annotations[keys.Problem], "for 2 resources"), true)
}
