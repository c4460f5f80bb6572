package harness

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

// ExpectCleanupRefused checks that `kaiwo cleanup` changes nothing, and names each of these obstacles.
func ExpectCleanupRefused(ctx context.Context, obstacles ...string) {
	GinkgoHelper()
	output, _ := Box.Kaiwo(ctx, "cleanup").Run()
	Expect(output).To(And(HaveField("ExitCode", 1), HaveField("Stdout", BeEmpty())))
	for _, obstacle := range obstacles {
		Expect(output.Stderr).To(ContainSubstring(obstacle))
	}
}

// ExpectCleanupToClear checks what `kaiwo cleanup` refuses, previews and clears. Kaiwo must be uninstalled and its work ending, and
// the node must have an admin's own rack label and taint.
func ExpectCleanupToClear(ctx context.Context, node *corev1.Node) {
	cleanup := func(flags ...string) (string, error) {
		output, err := Box.Kaiwo(ctx, append([]string{"cleanup"}, flags...)...).Run()
		return output.Stdout, err
	}
	kueueObjects := func() string {
		return Kubectl(ctx, "get", "localqueues,clusterqueues,resourceflavors,topologies", "-A", "-o", "jsonpath={..metadata.name}")
	}

	By("refusing to strand a held node or an admin's queue")
	Expect(Latest(ctx, node)()).To(HaveField("Spec.Taints", ContainElement(HaveField("Key", keys.TaintGPU))))
	dependent := QueueOnFlavor("team", node.Labels[keys.NodePool])
	Expect(K8s.Create(ctx, dependent)).To(Succeed())
	Kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"={}")
	ExpectCleanupRefused(ctx, "ClusterQueue team has quota", "Node big is part-way")
	Kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"-")
	Kubectl(ctx, "delete", "clusterqueue", dependent.Name)

	By("changing nothing in a dry run")
	Expect(K8s.Create(ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "admins"}})).To(Succeed())
	partitioning := &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{Name: "left", Finalizers: []string{keys.Prefix + "partitioning", "example.com/other"}},
		Spec:       infra.NodeSpec{PlanRef: infra.Reference{Name: "gone"}, NodeName: node.Name, Profile: AMDLayout("CPX", "NPS4")},
	}
	Expect(K8s.Create(ctx, partitioning)).To(Succeed())
	before := kueueObjects()
	Eventually(ctx, func() (string, error) { return cleanup("--dry-run") }).
		Should(And(ContainSubstring("delete ClusterQueue kaiwo (dry run)"), ContainSubstring("unmark Node big (dry run)")))
	Expect(kueueObjects()).To(Equal(before))
	Expect(Latest(ctx, node)()).To(HaveField("Labels", HaveKey(keys.NodePool)))

	By("clearing only what is Kaiwo's")
	Expect(cleanup()).To(ContainSubstring("release NodePartitioning left\n"))
	Eventually(ctx, kueueObjects).Should(Equal("admins"))
	Expect(Latest(ctx, partitioning)()).To(HaveField("Finalizers", ConsistOf("example.com/other")))
	Expect(Latest(ctx, node)()).To(HaveField("Labels", HaveKeyWithValue(keys.TopologyRack, "admins")))
	Kubectl(ctx, "label", "node", node.Name, keys.TopologyRack+"-")
	Expect(Kubectl(ctx, "get", "nodes", "-o", "yaml")).To(And(ContainSubstring("key: team"), Not(ContainSubstring(keys.Prefix))))
	Expect(cleanup()).To(Equal("Nothing is left to clear.\n"))
}
