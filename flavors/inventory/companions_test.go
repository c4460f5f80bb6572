package inventory_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func TestAHeadIsKeptToOneFlavor(t *testing.T) {
	const cpuFlavor = "cpu-64c-256gi"
	for name, c := range map[string]struct {
		workerCPUs int64
		// full are the nodes whose CPU is taken by pods that Kueue has not admitted.
		full []string
		want []string
	}{
		"a CPU flavor":                           {workerCPUs: 100, want: []string{cpuFlavor}},
		"the workers' if the CPU nodes are full": {workerCPUs: 100, full: []string{"cpu", "big"}, want: []string{bigFlavor}},
		"another if the workers leave no room":   {workerCPUs: 127, full: []string{"cpu"}, want: []string{smallFlavor}},
		"any if none has room":                   {workerCPUs: 127, full: []string{"cpu", "big", "small"}},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.CPU("cpu"), fleet.MI300X("big"), fleet.MI300A("small"))
			for _, node := range c.full {
				objects.Pods = append(objects.Pods, decode[corev1.Pod](t,
					"{metadata: {name: "+node+"}, spec: {nodeName: "+node+", containers: [{resources: {requests: {cpu: 128}}}]}}"))
			}
			target := inventory.Target{Namespace: "team", LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}}
			workers := inventory.Part{Target: target, Demand: vram.Demand{
				Request: vram.Request{Kind: kaiwo.Whole, Count: 8, Models: []string{"mi300x"}}, Replicas: 1, Gang: true,
				Host: vram.Amounts{corev1.ResourceCPU: c.workerCPUs * 1000},
			}}
			target.Companion = true
			head := inventory.Part{Target: target, Demand: vram.Demand{Replicas: 1, Host: vram.Amounts{corev1.ResourceCPU: 2000}}}

			gets := inventory.NewSnapshot(settings.Default(), objects).SolveAll([]inventory.Part{workers, head}).OthersGet[1]
			g := NewWithT(t)
			g.Expect(gets.Flavors).To(Equal(c.want))
			if c.want == nil {
				g.Expect(gets.Affinity).To(BeEmpty())
			} else {
				g.Expect(gets.Affinity).To(ConsistOf(HaveField("Values", And(HaveLen(2), Not(ContainElements(c.want))))))
			}
		})
	}
}
