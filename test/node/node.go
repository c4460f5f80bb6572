//go:build linux

// Package node runs a cluster of one real node for the specs beside it: a kubelet, containerd, kube-proxy, CoreDNS and a device
// plugin with made-up GPUs. Kueue and Kaiwo are installed from their Helm charts and run as pods. All of it, the control plane
// and the specs too, is confined to namespaces of its own: see RunConfined.
package node

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	// Name is the name of the Node, which init.sh makes the host name.
	Name = "gpu-node"
	// GPUs is how many MI300X the node offers.
	GPUs = 8
	// Busybox is an image with a shell, whose own user is root.
	Busybox = "busybox:test"
	// Repository has copies of the quickstart and of the samples, at their usual paths.
	Repository = stageDir + "/repository"

	// Address is that of the bridge, which init.sh makes. Pods can reach a server that listens there.
	Address = "10.244.0.1"
	// SeaweedFS is that program.
	SeaweedFS = binDir + "weed"
	// Python is an interpreter that has huggingface_hub.
	Python = binDir + "python/bin/python"

	binDir     = stageDir + "/bin/"
	configDir  = stageDir + "/config/"
	searchPath = binDir + ":/usr/sbin:/usr/bin:/sbin:/bin"
)

// Cluster is a control plane with its one node.
type Cluster struct {
	*sandbox.Sandbox

	kubelet, devicePlugin sandbox.Process
	installed             Version
}

// Start returns when the node offers its GPUs and Kueue admits work. The context bounds only the start.
func Start(ctx context.Context) (*Cluster, error) {
	if !Confined() {
		return nil, errors.New("a kubelet may run only under RunConfined")
	}
	controlPlane, err := sandbox.StartBare(ctx, sandbox.BareOptions{
		Dir: stageDir + "/cluster", Bin: binDir, Address: Address,
		Environment: []string{"PATH=" + searchPath, "LD_LIBRARY_PATH=" + binDir + "lib"},
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{Sandbox: controlPlane}
	steps := []func(context.Context) error{c.startRuntime, c.startKubelet, c.StartDevicePlugin, c.startNetwork, c.installKueue}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

// startRuntime starts containerd, and loads every image that stage.sh has made.
func (c *Cluster) startRuntime(ctx context.Context) error {
	containerd, err := c.Launch(binDir+"containerd", "--config="+configDir+"containerd.toml")
	if err != nil {
		return err
	}
	if err := containerd.Await(ctx, func(ctx context.Context) error { return ctr(ctx, "version") }); err != nil {
		return err
	}
	archives, err := filepath.Glob(stageDir + "/images/*.tar")
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if err := ctr(ctx, "images", "import", "--snapshotter=native", archive); err != nil {
			return err
		}
	}
	return nil
}

func ctr(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, binDir+"ctr", append([]string{"--namespace=k8s.io"}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}

// startKubelet registers the node with the labels that AMD's node labeller would give it.
func (c *Cluster) startKubelet(ctx context.Context) (err error) {
	gpuLabels := labels.Set(fleet.MI300X(Name).GPUs(GPUs).WithoutLabels("kubernetes.io/").Node().Labels)
	c.kubelet, err = c.Launch(binDir+"kubelet",
		"--config="+configDir+"kubelet.yaml", "--kubeconfig="+c.Kubeconfig, "--node-ip="+Address, "--node-labels="+gpuLabels.String())
	if err != nil {
		return err
	}
	return c.kubelet.Await(ctx, c.nodeHas(`.status.conditions[?(@.type=="Ready")].status`, "True"))
}

// nodeHas returns a check that a field of the Node, given as a JSONPath, has a value.
func (c *Cluster) nodeHas(path, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		output, err := c.Kubectl(ctx, "wait", "node", Name, "--timeout=10s", "--for=jsonpath={"+path+"}="+want).Run()
		if err != nil {
			return fmt.Errorf("the node does not have %s=%s: %s", path, want, strings.TrimSpace(output.Stderr))
		}
		return nil
	}
}

// startNetwork gives the cluster its Services and their names.
func (c *Cluster) startNetwork(ctx context.Context) error {
	if _, err := c.Launch(binDir+"coredns", "-conf="+configDir+"Corefile"); err != nil {
		return err
	}
	proxy, err := c.Launch(binDir+"kube-proxy", "--config="+configDir+"kube-proxy.yaml")
	if err != nil {
		return err
	}
	return proxy.Await(ctx, func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "--server=https://10.96.0.1", "--request-timeout=1s", "get", "--raw=/readyz").Run()
		return err
	})
}

// StartDevicePlugin returns when the Node's status has the GPUs.
func (c *Cluster) StartDevicePlugin(ctx context.Context) (err error) {
	c.devicePlugin, err = c.Launch(binDir+"deviceplugin", "-dir=/var/lib/kubelet/device-plugins", "-gpus="+strconv.Itoa(GPUs))
	if err != nil {
		return err
	}
	return c.devicePlugin.Await(ctx, c.nodeHas(`.status.allocatable.amd\.com/gpu`, strconv.Itoa(GPUs)))
}

// KillDevicePlugin ends the device plugin, as an upgrade or a crash of it does.
func (c *Cluster) KillDevicePlugin(ctx context.Context) error {
	return c.devicePlugin.Kill(ctx)
}

// PauseKubelet keeps the kubelet from seeing new pods and from updating the Node, until ResumeKubelet. Containers go on running.
func (c *Cluster) PauseKubelet() error {
	return c.kubelet.Signal(syscall.SIGSTOP)
}

// ResumeKubelet undoes PauseKubelet, and is harmless without it.
func (c *Cluster) ResumeKubelet() error {
	return c.kubelet.Signal(syscall.SIGCONT)
}
