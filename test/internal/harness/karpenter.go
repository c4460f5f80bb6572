package harness

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

// StartAutoscaledSandbox is StartSharedSandbox with Karpenter, and with Kueue's check for ProvisioningRequests.
func StartAutoscaledSandbox(ctx context.Context) {
	useSandbox(ctx, sandbox.Options{KubeRay: true, Autoscalers: true})
	started, err := cloud.Start(ctx, Box)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(started.Stop)
}

// ResetAutoscaledCluster is ResetCluster for that sandbox. The pools go first, or they would replace their nodes.
func ResetAutoscaledCluster(ctx context.Context) {
	for _, kind := range []schema.GroupVersionKind{cloud.NodePoolKind, cloud.NodeClassKind, cloud.NodeClaimKind} {
		deleteAll(ctx, kind)
	}
	ResetCluster(ctx)
	for _, kind := range []string{"AdmissionCheck", "ProvisioningRequestConfig"} {
		deleteAll(ctx, kueue.GroupVersion.WithKind(kind))
	}
}

// AddNodePool makes a NodePool with no nodes, and waits until Karpenter finds it ready.
func AddNodePool(ctx context.Context, pool cloud.Pool) {
	GinkgoHelper()
	nodePool := pool.NodePool()
	Expect(K8s.Create(ctx, pool.NodeClass())).To(Succeed())
	Expect(K8s.Create(ctx, nodePool)).To(Succeed())
	Eventually(ctx, func(g Gomega) {
		g.Expect(K8s.Get(ctx, client.ObjectKeyFromObject(nodePool), nodePool)).To(Succeed())
		g.Expect(nodePool.Object).To(HaveKeyWithValue("status", HaveKeyWithValue("conditions",
			ContainElement(And(HaveKeyWithValue("type", "Ready"), HaveKeyWithValue("status", "True"))))))
	}).Should(Succeed())
}

// NodesOf returns a function for Eventually that lists the nodes of a NodePool, also those that are starting or being drained.
func NodesOf(ctx context.Context, pool string) func() ([]corev1.Node, error) {
	return func() ([]corev1.Node, error) {
		var nodes corev1.NodeList
		err := K8s.List(ctx, &nodes, client.MatchingLabels{cloud.NodePoolLabel: pool})
		return nodes.Items, err
	}
}

// InterruptNode does what a cloud's notice of a spot interruption does, and returns at once. Karpenter then taints the node,
// evicts its pods and removes it. A pod that may not be disrupted holds it up until VanishNode.
func InterruptNode(ctx context.Context, node *corev1.Node) {
	GinkgoHelper()
	Expect(K8s.Delete(ctx, cloud.ClaimOf(node))).To(Succeed())
}

// VanishNode removes one of Karpenter's nodes with no drain. Its pods seem to run until Kubernetes collects them, a minute later.
func VanishNode(ctx context.Context, node *corev1.Node) {
	GinkgoHelper()
	// Karpenter drains a node that is deleted with its finalizer.
	Expect(K8s.Patch(ctx, node, dropFinalizers)).To(Succeed())
	deleteAll(ctx, corev1.SchemeGroupVersion.WithKind("Node"), client.MatchingFields{"metadata.name": node.Name})
	deleteAll(ctx, cloud.NodeClaimKind, client.MatchingFields{"metadata.name": cloud.ClaimOf(node).Name})
}
