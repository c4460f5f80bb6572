package sandbox

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"time"
)

const kubeRayModule = "github.com/ray-project/kuberay/ray-operator"

// InstallKubeRay adds KubeRay's CRDs and starts its operator.
func (s *Sandbox) InstallKubeRay(ctx context.Context) error {
	bin, err := runBuildTool(ctx, s.programs.installer(), "kuberay")
	if err != nil {
		return err
	}
	module, err := moduleDir(ctx, kubeRayModule)
	if err != nil {
		return err
	}
	var files []string
	for _, plural := range []string{"rayclusters", "rayjobs", "rayservices"} {
		files = append(files, filepath.Join(module, "config", "crd", "bases", "ray.io_"+plural+".yaml"))
	}
	if err := s.installCRDs(ctx, files, nil); err != nil {
		return err
	}

	var dashboardPort, healthPort port
	if err := s.ports.reserve(&dashboardPort, &healthPort); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", dashboardPort.address())
	if err != nil {
		return err
	}
	s.rayDashboard = &http.Server{Handler: newRayDashboard(s.client), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.rayDashboard.Serve(listener) }() // It ends with Stop.

	// KubeRay calls each Ray head by its name in the cluster. As its proxy, the stand-in gets those calls.
	operator, err := s.processes.startWith([]string{"HTTP_PROXY=http://" + dashboardPort.address()}, filepath.Join(bin, "ray-operator"),
		"--kubeconfig="+s.Kubeconfig, "--enable-leader-election=false",
		"--metrics-addr=0", "--health-probe-bind-address="+healthPort.address())
	if err != nil {
		return err
	}
	return operator.await(ctx, func(ctx context.Context) error {
		return probe(ctx, http.DefaultClient, "http://"+healthPort.address()+"/readyz")
	})
}
