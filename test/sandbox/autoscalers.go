package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
)

const clusterAutoscalerModule = "k8s.io/autoscaler/cluster-autoscaler/apis"

func (s *Sandbox) installAutoscalerCRDs(ctx context.Context) error {
	bin, err := runBuildTool(ctx, s.programs.installer(), "karpenter")
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(bin, "crds", "*.yaml"))
	if err != nil {
		return err
	}
	module, err := moduleDir(ctx, clusterAutoscalerModule)
	if err != nil {
		return err
	}
	return s.installCRDs(ctx, append(files, filepath.Join(module, "config", "crd", "autoscaling.x-k8s.io_provisioningrequests.yaml")), nil)
}

// StartKarpenter runs Karpenter with its provider of kwok nodes, which offers the instance types in this JSON list.
// It needs Options.Autoscalers, and a network with only loopback, as Karpenter has no way to listen on one interface alone.
func (s *Sandbox) StartKarpenter(ctx context.Context, instanceTypes []byte) error {
	if err := requireOnlyLoopback(); err != nil {
		return err
	}
	bin, err := runBuildTool(ctx, s.programs.installer(), "karpenter")
	if err != nil {
		return err
	}
	var metricsPort, healthPort port
	if err := s.ports.reserve(&metricsPort, &healthPort); err != nil {
		return err
	}
	if err := s.writeState("instance-types.json", instanceTypes); err != nil {
		return err
	}
	karpenter, err := s.processes.startWith([]string{"KUBECONFIG=" + s.Kubeconfig}, filepath.Join(bin, "karpenter"),
		"--disable-leader-election", "--disable-cluster-state-observability",
		"--metrics-port="+metricsPort.String(), "--health-probe-port="+healthPort.String(),
		"--instance-types-file-path="+s.statePath("instance-types.json"),
		"--batch-idle-duration=200ms", "--batch-max-duration=1s")
	if err != nil {
		return err
	}
	return karpenter.await(ctx, func(ctx context.Context) error {
		return probe(ctx, http.DefaultClient, "http://"+healthPort.address()+"/readyz")
	})
}

func requireOnlyLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("other machines could reach Karpenter through %s: use `make test-autoscaling`", i.Name)
		}
	}
	return nil
}
