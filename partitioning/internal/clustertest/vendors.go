package clustertest

import (
	"fmt"
	"strings"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// InstallAMD starts AMD's agents. AddAMDNode does so with the default options if they do not run yet.
func (c *Cluster) InstallAMD(options amd.Options) {
	c.t.Helper()
	c.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: "default"}})
	var err error
	c.AMD, err = amd.Start(c.t.Context(), c.simulatorConfig(), options)
	c.Expect(err).NotTo(gomega.HaveOccurred())
	c.t.Cleanup(c.AMD.Stop)
}

// InstallNVIDIA starts NVIDIA's agents. AddNVIDIANode does so with the default options if they do not run yet.
func (c *Cluster) InstallNVIDIA(options nvidia.Options) {
	c.t.Helper()
	c.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: nvidia.Namespace, Name: "default"}})
	var err error
	c.NVIDIA, err = nvidia.Start(c.t.Context(), c.simulatorConfig(), options)
	c.Expect(err).NotTo(gomega.HaveOccurred())
	c.t.Cleanup(c.NVIDIA.Stop)
}

// simulatorConfig connects a simulator. Its writes take a moment, or its stale cache could make it start a pod that it has deleted.
func (c *Cluster) simulatorConfig() *rest.Config {
	return transport{cluster: c, writeLatency: time.Millisecond}.config()
}

// AddNode adds a node on which no vendor's agents run unless its labels call for them, and waits until it has its flavor.
func (c *Cluster) AddNode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	c.t.Helper()
	node := builder.Node()
	node.Annotations = map[string]string{
		agents.AttemptDelayAnnotation: "0s", agents.PublishDelayAnnotation: "0s", amd.MountDelayAnnotation: "0s",
		// As the real DCM does, it retries a busy GPU each minute, and gives up after half an hour.
		amd.RetryDelayAnnotation: "1m",
	}
	agents.SetFaults(node, faults...)
	c.Create(node)
	c.Wait(2 * time.Second)
	c.Get(node)
	return node
}

// AddAMDNode adds a node with AMD's agents on it.
func (c *Cluster) AddAMDNode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	c.t.Helper()
	if c.AMD == nil {
		c.InstallAMD(amd.Options{})
	}
	return c.AddNode(builder.Label(amd.NodeLabel, "true"), faults...)
}

// AddNVIDIANode adds a node with NVIDIA's agents on it. It gets the MIG manager only if its labels select a MIG config.
func (c *Cluster) AddNVIDIANode(builder fleet.Builder, faults ...agents.Fault) *corev1.Node {
	c.t.Helper()
	if c.NVIDIA == nil {
		c.InstallNVIDIA(nvidia.Options{})
	}
	if builder.Node().Labels[nvidia.ConfigLabel] != "" {
		builder = builder.Label(nvidia.DeployManager, "true")
	}
	builder = builder.Label(nvidia.DeployPlugin, "true").Label(nvidia.DeployDiscovery, "true")
	return c.AddNode(builder.WithoutLabels(nvidia.StateLabel), faults...)
}

// SetFaults replaces the faults that the simulators play on a node.
func (c *Cluster) SetFaults(node *corev1.Node, faults ...agents.Fault) {
	c.Edit(node, func() { agents.SetFaults(node, faults...) })
}

// Label sets a label on a node.
func (c *Cluster) Label(node *corev1.Node, key, value string) {
	c.Edit(node, func() { node.Labels[key] = value })
}

// Annotate sets an annotation on a node.
func (c *Cluster) Annotate(node *corev1.Node, key, value string) {
	c.Edit(node, func() { node.Annotations[key] = value })
}

// DCMConfig returns DCM's ConfigMap.
func (c *Cluster) DCMConfig() *corev1.ConfigMap {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: amd.ConfigMap}}
	c.Get(config)
	return config
}

// AddDCMProfile adds a profile with one mode to DCM's ConfigMap.
func (c *Cluster) AddDCMProfile(name, compute, memory string, gpus int) {
	const opening = `"gpu-config-profiles": {`
	config := c.DCMConfig()
	c.Edit(config, func() {
		added := fmt.Sprintf("%s%q: %s,", opening, name, DCMProfileJSON(compute, memory, gpus))
		config.Data[amd.ConfigKey] = strings.Replace(config.Data[amd.ConfigKey], opening, added, 1)
	})
	c.Wait(time.Second)
}

// DCMProfileJSON is a profile with one mode, as DCM's ConfigMap has it.
func DCMProfileJSON(compute, memory string, gpus int) string {
	return fmt.Sprintf(`{"profiles":[{"computePartition":%q,"memoryPartition":%q,"numGPUsAssigned":%d}]}`, compute, memory, gpus)
}

// Resolve returns what a manager's driver expects a profile to make of a node.
func (c *Cluster) Resolve(manager driver.Manager, node *corev1.Node, spec infra.ProfileSpec) driver.Resolution {
	c.t.Helper()
	api, err := client.New(transport{cluster: c}.config(), client.Options{Scheme: scheme})
	c.Expect(err).NotTo(gomega.HaveOccurred())
	c.Get(node)
	resolution, err := manager.New(api, api, c.settings).Resolve(c.t.Context(), node, spec)
	c.Expect(err).NotTo(gomega.HaveOccurred())
	return resolution
}

// Devices returns the devices that Kaiwo reads from a node now.
func (c *Cluster) Devices(node *corev1.Node) []inspect.Devices {
	c.t.Helper()
	c.Get(node)
	shape, err := inspect.New(c.settings).Node(node)
	c.Expect(err).NotTo(gomega.HaveOccurred())
	return shape.Devices
}
