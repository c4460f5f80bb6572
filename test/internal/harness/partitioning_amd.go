package harness

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// StartAMD installs AMD's stack for one spec or Ordered container.
func StartAMD(ctx context.Context, options amd.Options) *amd.Simulator {
	GinkgoHelper()
	simulator, err := amd.Start(ctx, Box.Config, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(simulator.Stop)
	return simulator
}

// AMDNode builds a node for AMD's stack, on which its agents answer at once.
func AMDNode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	node := builder.Label(amd.NodeLabel, "true").Node()
	node.Annotations = map[string]string{
		agents.AttemptDelayAnnotation: "0s",
		amd.MountDelayAnnotation:      "0s",
		agents.PublishDelayAnnotation: "0s",
	}
	agents.SetFaults(node, faults...)
	return node
}

// AddAMDNodes is AddNodes that also waits for the three pods of AMD's stack on each node.
func AddAMDNodes(ctx context.Context, nodes ...*corev1.Node) {
	GinkgoHelper()
	AddNodes(ctx, nodes...)
	for _, node := range nodes {
		Eventually(ctx, AMDPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
	}
}

// AMDPods returns a function for Eventually that lists the pods of AMD's agents on a node.
func AMDPods(ctx context.Context, node *corev1.Node) func() ([]corev1.Pod, error) {
	return func() ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := K8s.List(ctx, &pods, client.InNamespace(amd.Namespace), client.MatchingFields{"spec.nodeName": node.Name})
		return pods.Items, err
	}
}

// DCMProfile is a profile in DCM's ConfigMap, such as default or cpx_nps4_all.
func DCMProfile(name infra.ConfigName) infra.ProfileSpec {
	return infra.ProfileSpec{ProfileName: name}
}

// AMDLayout is a profile that Kaiwo adds to DCM's ConfigMap.
func AMDLayout(compute, memory string) infra.ProfileSpec {
	return infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: compute, Memory: memory}}
}

// DCMConfigMap names a ConfigMap in DCM's namespace, for Latest or Edit to read.
func DCMConfigMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: name}}
}

// DCMEntry is the JSON of a profile with one mode.
func DCMEntry(compute, memory string, gpus int) string {
	return fmt.Sprintf(`{"profiles":[{"computePartition":%q,"memoryPartition":%q,"numGPUsAssigned":%d}]}`, compute, memory, gpus)
}

// AddDCMProfiles adds members, each a quoted name and its JSON, to those that AMD ships.
func AddDCMProfiles(ctx context.Context, members ...string) {
	GinkgoHelper()
	const opening = `"gpu-config-profiles": {`
	config := DCMConfigMap(amd.ConfigMap)
	Edit(ctx, config, func() {
		config.Data[amd.ConfigKey] = strings.Replace(config.Data[amd.ConfigKey], opening, opening+strings.Join(members, ",")+",", 1)
	})
}

// AddBusyNodes adds nodes that have AMD's stack, a flavor, and a bare Pod on one GPU.
func AddBusyNodes(ctx context.Context, count int) []*corev1.Node {
	var nodes []*corev1.Node
	for i := range count {
		node := AMDNode(fleet.MI300X(fmt.Sprint("busy-", i)))
		Expect(K8s.Create(ctx, node)).To(Succeed())
		RunBarePod(ctx, node.Name, node, fleet.GPU)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		Eventually(ctx, AMDPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), HaveField("Labels", HaveKey(keys.NodePool))))
	}
	return nodes
}
