package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

func expectCleanupRefused(ctx context.Context, obstacles ...string) {
	GinkgoHelper()
	output, _ := box.Kaiwo(ctx, "cleanup").Run()
	Expect(output).To(And(HaveField("ExitCode", 1), HaveField("Stdout", BeEmpty())))
	for _, obstacle := range obstacles {
		Expect(output.Stderr).To(ContainSubstring(obstacle))
	}
}

// expectCleanupToClear takes a cluster without Kaiwo whose work is ending, and a node with an admin's rack and taint.
func expectCleanupToClear(ctx context.Context, node *corev1.Node) {
	cleanup := func(flags ...string) (string, error) {
		output, err := box.Kaiwo(ctx, append([]string{"cleanup"}, flags...)...).Run()
		return output.Stdout, err
	}
	kueueObjects := func() string {
		return kubectl(ctx, "get", "localqueues,clusterqueues,resourceflavors,topologies", "-A", "-o", "jsonpath={..metadata.name}")
	}

	By("refusing to strand a held node or an admin's queue")
	Expect(latest(ctx, node)()).To(HaveField("Spec.Taints", ContainElement(HaveField("Key", keys.TaintGPU))))
	dependent := queueOnFlavor("team", node.Labels[keys.NodePool])
	Expect(k8s.Create(ctx, dependent)).To(Succeed())
	kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"={}")
	expectCleanupRefused(ctx, "ClusterQueue team has quota", "Node big is part-way")
	kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"-")
	kubectl(ctx, "delete", "clusterqueue", dependent.Name)

	By("changing nothing in a dry run")
	Expect(k8s.Create(ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "admins"}})).To(Succeed())
	partitioning := &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{Name: "left", Finalizers: []string{keys.Prefix + "partitioning", "example.com/other"}},
		Spec:       infra.NodeSpec{PlanRef: infra.Reference{Name: "gone"}, NodeName: node.Name, Profile: layout("CPX", "NPS4")},
	}
	Expect(k8s.Create(ctx, partitioning)).To(Succeed())
	before := kueueObjects()
	Eventually(ctx, func() (string, error) { return cleanup("--dry-run") }).
		Should(And(ContainSubstring("delete ClusterQueue kaiwo (dry run)"), ContainSubstring("unmark Node big (dry run)")))
	Expect(kueueObjects()).To(Equal(before))
	Expect(latest(ctx, node)()).To(HaveField("Labels", HaveKey(keys.NodePool)))

	By("clearing only what is Kaiwo's")
	Expect(cleanup()).To(ContainSubstring("release NodePartitioning left\n"))
	Eventually(ctx, kueueObjects).Should(Equal("admins"))
	Expect(latest(ctx, partitioning)()).To(HaveField("Finalizers", ConsistOf("example.com/other")))
	Expect(latest(ctx, node)()).To(HaveField("Labels", HaveKeyWithValue(keys.TopologyRack, "admins")))
	kubectl(ctx, "label", "node", node.Name, keys.TopologyRack+"-")
	Expect(kubectl(ctx, "get", "nodes", "-o", "yaml")).To(And(ContainSubstring("key: team"), Not(ContainSubstring(keys.Prefix))))
	Expect(cleanup()).To(Equal("Nothing is left to clear.\n"))
}
