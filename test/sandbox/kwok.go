package sandbox

import (
	"context"
	_ "embed" // For kwok's stages.
	"path/filepath"
)

// A pod becomes Running and Ready and stays so, unless one of these annotations says otherwise.
const (
	// ExitAnnotation ends a pod with this exit code: it succeeds with "0" and fails with any other.
	ExitAnnotation = "sandbox.kaiwo.silogen.ai/exit"
	// StuckAnnotation keeps a new pod Pending with this waiting reason, such as ImagePullBackOff.
	StuckAnnotation = "sandbox.kaiwo.silogen.ai/stuck"
	// SlowExitAnnotation, with any value, keeps a deleted pod Terminating.
	SlowExitAnnotation = "sandbox.kaiwo.silogen.ai/slow-exit"
)

//go:embed stages.yaml
var kwokStages []byte

func (s *Sandbox) startKwok(context.Context) error {
	if err := s.writeState("stages.yaml", kwokStages); err != nil {
		return err
	}
	_, err := s.processes.start(filepath.Join(s.programs.kwok, "kwok"),
		"--kubeconfig="+s.Kubeconfig,
		"--config="+s.statePath("stages.yaml"),
		"--manage-all-nodes",
		"--node-lease-duration-seconds=0",
		"--cidr=10.244.0.0/16",
	)
	return err
}

func (s *Sandbox) addFleet(ctx context.Context) error {
	if s.options.Fleet == "" {
		return nil
	}
	_, err := s.Kubectl(ctx, "apply", "--filename="+s.options.Fleet).Run()
	return err
}
