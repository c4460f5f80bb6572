package bench

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// tracedModels gives the MiB of each model in the trace. G2 and G3 are undisclosed, so theirs are assumed.
var tracedModels = map[string]int64{"T4": 15360, "P100": 16384, "V100M16": 16384, "V100M32": 32768, "A10": 23028, "G2": 40960, "G3": 81920}

// tracedFleet returns the nodes of the trace in $TRACE, or else as many generated ones.
func (c cluster) tracedFleet() []*corev1.Node {
	dir := os.Getenv("TRACE")
	if dir == "" {
		return generatedFleet(1523)
	}
	file, err := os.Open(filepath.Join(dir, "openb_node_list_all_node.csv"))
	c.must(err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	c.must(err)
	c.Expect(rows).To(ContainElement([]string{"sn", "cpu_milli", "memory_mib", "gpu", "model"}))

	var nodes []*corev1.Node
	for _, row := range rows[1:] {
		gpus, err := strconv.Atoi(row[3])
		c.must(err)
		node := fleet.CPU(row[0])
		if gpus > 0 {
			c.Expect(tracedModels).To(HaveKey(row[4]))
			node = fleet.NVIDIA(row[0], row[4], tracedModels[row[4]], int64(gpus))
		}
		nodes = append(nodes, fullSize(node.CPUs(row[1]+"m").Memory(row[2]+"Mi").Node()))
	}
	return nodes
}

// generatedFleet has 28 shapes in turn.
func generatedFleet(size int) []*corev1.Node {
	models := []func(string) fleet.Builder{fleet.MI300X, fleet.CPU, fleet.MI210, fleet.MI250, fleet.MI300A, fleet.MI325X, fleet.MI300XCPX}
	nodes := make([]*corev1.Node, size)
	for i := range nodes {
		cpus := 64 + 32*(i/len(models)%4)
		nodes[i] = fullSize(models[i%len(models)](fmt.Sprintf("node-%04d", i)).CPUs(strconv.Itoa(cpus)).Node())
	}
	return nodes
}

// fullSize adds what a kubelet and Node Feature Discovery leave on a node.
func fullSize(node *corev1.Node) *corev1.Node {
	node.Annotations = map[string]string{
		"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}
	for i := range 60 {
		feature := fmt.Sprintf("cpu-cpuid.FEATURE%d", i)
		node.Labels["feature.node.kubernetes.io/"+feature] = "true"
		node.Annotations["nfd.node.kubernetes.io/feature-labels"] += feature + ","
	}
	for i := range 50 {
		image := fmt.Sprintf("registry.example.com/team/image-%d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%x", image, sha256.Sum256([]byte(image))), image + ":v1.2.3"}, SizeBytes: 1 << 30,
		})
	}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: pressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(pressure),
			Message:           "kubelet has no " + string(pressure),
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	id := fmt.Sprintf("%.16x", sha256.Sum256([]byte(node.Name)))
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: node.Name}}
	node.Status.NodeInfo = corev1.NodeSystemInfo{
		MachineID: id, SystemUUID: id, BootID: id, KernelVersion: "6.8.0-60-generic", OSImage: "Ubuntu 24.04.2 LTS",
		ContainerRuntimeVersion: "containerd://2.0.5", KubeletVersion: "v1.34.0", OperatingSystem: "linux", Architecture: "amd64",
	}
	return node
}

// plainPod is a replica of somebody's web service.
func plainPod(namespace, node string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	container := corev1.Container{
		Name: "web", Image: "registry.example.com/team/web:v1.2.3", Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: requests, Limits: requests},
	}
	for i := range 10 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprintf("SETTING_%d", i), Value: "a value of ordinary length"})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "web-7d9f8b6c5-",
			Labels:      map[string]string{"app.kubernetes.io/name": "web", "pod-template-hash": "7d9f8b6c5"},
			Annotations: map[string]string{"prometheus.io/scrape": "true"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-7d9f8b6c5",
					UID: "0b1f6c1e-52a4-4c0b-9d55-3f1c2a7e8d90", Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container}},
	}
}
