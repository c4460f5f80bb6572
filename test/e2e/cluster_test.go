package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// kubectl runs a command that must succeed, in the spec's namespace unless it names another, and returns its output.
func kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	output, err := box.Kubectl(ctx, append([]string{"--namespace", namespace}, args...)...).Run()
	Expect(err).NotTo(HaveOccurred())
	return output.Stdout
}

// latest returns a function for Eventually and Consistently that reads the object again, in place.
func latest[T client.Object](ctx context.Context, object T) func() (T, error) {
	return func() (T, error) {
		return object, k8s.Get(ctx, client.ObjectKeyFromObject(object), object)
	}
}

// edit applies a change to the latest version of an object.
func edit(ctx context.Context, object client.Object, change func()) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := k8s.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change()
		return k8s.Update(ctx, object)
	})).To(Succeed())
}

// addNodes creates usable nodes, and waits until they are labelled and counted in the active default queue.
// It leaves each node as the cluster has it then.
func addNodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	for _, node := range nodes {
		Expect(k8s.Create(ctx, node)).To(Succeed())
	}
	Eventually(ctx, func(g Gomega) {
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: defaultQueue}}
		g.Expect(k8s.Get(ctx, client.ObjectKeyFromObject(queue), queue)).To(Succeed())
		for _, node := range nodes {
			g.Expect(latest(ctx, node)()).To(HaveField("Labels", HaveKey(keys.NodePool)))
			g.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", corev1.TaintNodeNotReady)))
			flavor := node.Labels[keys.NodePool]
			quota, usable := nominalQuota(queue, flavor, corev1.ResourceCPU), usableCPU(ctx, flavor)
			g.Expect(quota.MilliValue()).To(Equal(usable.MilliValue()), "CPU quota of %s", flavor)
		}
		g.Expect(meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive)).To(HaveValue(And(
			HaveField("Status", metav1.ConditionTrue),
			HaveField("ObservedGeneration", queue.Generation),
		)))
	}).Should(Succeed())
}

// nominalQuota is zero where the queue does not list the flavor or the resource.
func nominalQuota(queue *kueue.ClusterQueue, flavor string, name corev1.ResourceName) resource.Quantity {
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
	Expect(k8s.List(ctx, &members, client.MatchingLabels{keys.NodePool: flavor})).To(Succeed())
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
