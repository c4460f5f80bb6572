package inventory_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Such a queue picks one flavor by its quota, and tries no other if that has no free node.
func TestAQueueThatAvoidsBorrowingIsKeptToTheFlavorsWithRoom(t *testing.T) {
	g := NewWithT(t)
	objects := offline.Objects(fleet.MI300X("big"), fleet.MI300A("small"))
	objects.Pods = decode[[]corev1.Pod](t,
		"[{metadata: {name: p}, spec: {nodeName: big, containers: [{resources: {limits: {amd.com/gpu: 8}}}]}}]")
	solve := func() *kaiwo.Choice {
		return inventory.NewSnapshot(settings.Default(), objects).Solve(
			vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: 1}, Replicas: 1, Gang: true},
			inventory.Target{Namespace: "team", LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}}).Choice
	}
	g.Expect(solve().Flavors).To(ConsistOf(smallFlavor, bigFlavor))

	objects.Queues[0].Spec.FlavorFungibility = &kueue.FlavorFungibility{WhenCanBorrow: kueue.TryNextFlavor}
	g.Expect(solve().Flavors).To(ConsistOf(smallFlavor))
	g.Expect(solve().Affinity).To(ContainElement(
		corev1.NodeSelectorRequirement{Key: keys.NodePool, Operator: corev1.NodeSelectorOpNotIn, Values: []string{bigFlavor}}))
}
