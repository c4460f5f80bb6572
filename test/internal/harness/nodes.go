package harness

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// AddNodes creates usable nodes, and waits until they are labelled and counted in the active default queue.
// It leaves each node as the cluster has it then.
func AddNodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	for _, node := range nodes {
		Expect(K8s.Create(ctx, node)).To(Succeed())
	}
	Eventually(ctx, func(g Gomega) {
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: DefaultQueue}}
		g.Expect(K8s.Get(ctx, client.ObjectKeyFromObject(queue), queue)).To(Succeed())
		for _, node := range nodes {
			g.Expect(Latest(ctx, node)()).To(HaveField("Labels", HaveKey(keys.NodePool)))
			g.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", corev1.TaintNodeNotReady)))
			flavor := node.Labels[keys.NodePool]
			quota, usable := NominalQuota(queue, flavor, corev1.ResourceCPU), usableCPU(ctx, flavor)
			g.Expect(quota.MilliValue()).To(Equal(usable.MilliValue()), "CPU quota of %s", flavor)
		}
		g.Expect(meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive)).To(HaveValue(And(
			HaveField("Status", metav1.ConditionTrue),
			HaveField("ObservedGeneration", queue.Generation),
		)))
	}).Should(Succeed())
}

// NominalQuota returns a queue's quota of one resource in one flavor, or zero if it lists none.
func NominalQuota(queue *kueue.ClusterQueue, flavor string, name corev1.ResourceName) resource.Quantity {
	for _, group := range queue.Spec.ResourceGroups {
		for _, entry := range group.Flavors {
			for _, quota := range entry.Resources {
				if string(entry.Name) == flavor && quota.Name == name {
					return quota.NominalQuota
				}
			}
		}
	}
	return resource.Quantity{}
}

func usableCPU(ctx context.Context, flavor string) resource.Quantity {
	GinkgoHelper()
	var members corev1.NodeList
	Expect(K8s.List(ctx, &members, client.MatchingLabels{keys.NodePool: flavor})).To(Succeed())
	var total resource.Quantity
	for _, node := range members.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && !node.Spec.Unschedulable {
				total.Add(*node.Status.Allocatable.Cpu())
			}
		}
	}
	return total
}

// AwaitOnlyFlavor waits until every other flavor is retired, and this one has quota for so many devices.
func AwaitOnlyFlavor(ctx context.Context, flavor string, devices int64) {
	GinkgoHelper()
	AwaitOnlyFlavorOf(ctx, flavor, fleet.GPU, devices)
}

// AwaitOnlyFlavorOf is AwaitOnlyFlavor for devices with any resource name.
func AwaitOnlyFlavorOf(ctx context.Context, flavor string, name corev1.ResourceName, devices int64) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		var flavors kueue.ResourceFlavorList
		g.Expect(K8s.List(ctx, &flavors)).To(Succeed())
		g.Expect(flavors.Items).To(ConsistOf(HaveField("Name", flavor)))
		queue := &kueue.ClusterQueue{}
		g.Expect(K8s.Get(ctx, client.ObjectKey{Name: DefaultQueue}, queue)).To(Succeed())
		quota := NominalQuota(queue, flavor, name)
		g.Expect(quota.Value()).To(Equal(devices))
	}).Should(Succeed())
}

// Offer matches a Node with so many allocatable devices.
func Offer(name corev1.ResourceName, devices int64) types.GomegaMatcher {
	return WithTransform(func(node *corev1.Node) int64 {
		return node.Status.Allocatable.Name(name, "").Value()
	}, Equal(devices))
}

// Offers are numbers of devices by resource name.
type Offers = map[corev1.ResourceName]int64

// ExpectQuota waits until a node is in service with these devices, and the default queue has as many. No other node may share its
// flavor.
func ExpectQuota(ctx context.Context, node *corev1.Node, want Offers) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		g.Expect(Latest(ctx, node)()).To(BeInService())
		queue := &kueue.ClusterQueue{}
		g.Expect(K8s.Get(ctx, client.ObjectKey{Name: DefaultQueue}, queue)).To(Succeed())
		for name, count := range want {
			quota := NominalQuota(queue, node.Labels[keys.NodePool], name)
			g.Expect(node).To(Offer(name, count))
			g.Expect(quota.Value()).To(Equal(count), "quota of %s", name)
		}
	}).Should(Succeed())
}

// BeInService matches a Node with no cordon and no taint.
func BeInService() types.GomegaMatcher {
	return And(HaveField("Spec.Unschedulable", false), HaveField("Spec.Taints", BeEmpty()))
}

// DevicesOn reads the node again, and returns the devices that Kaiwo finds on it.
func DevicesOn(ctx context.Context, node *corev1.Node) []inspect.Devices {
	GinkgoHelper()
	Expect(Latest(ctx, node)()).Error().NotTo(HaveOccurred())
	shape, err := inspect.New(settings.Default()).Node(node)
	Expect(err).NotTo(HaveOccurred())
	return shape.Devices
}
