package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const kaiwoModule = "github.com/kaiwo-scheduling/kaiwo"

// programs says where the sandbox finds what it runs. Each field is a directory.
type programs struct {
	repository  string
	kueueModule string

	kubernetes, etcd, kueue, kwok string
}

func (p programs) installer() string {
	return filepath.Join(p.repository, "test", "tools", "install.sh")
}

func (s *Sandbox) installPrograms(ctx context.Context) error {
	p := &s.programs
	var err error
	if p.repository, err = moduleDir(ctx, kaiwoModule); err != nil {
		return err
	}
	for tool, dir := range map[string]*string{"kubernetes": &p.kubernetes, "etcd": &p.etcd, "kueue": &p.kueue, "kwok": &p.kwok} {
		if *dir, err = runBuildTool(ctx, p.installer(), tool); err != nil {
			return err
		}
	}
	if err := s.buildKaiwo(ctx); err != nil {
		return err
	}
	if p.kueueModule, err = downloadKueue(ctx, s.KueueVersion()); err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(filepath.Join(p.kubernetes, "kubectl"), s.path("bin", "kubectl")),
		os.Symlink("kaiwo", s.path("bin", "kubectl-kaiwo")),
	)
}

// buildKaiwo builds the working tree's kaiwo into the sandbox. It starts from a copy of the one that `make build` left, if any:
// go build keeps a binary that is up to date, which spares each sandbox several seconds of linking.
func (s *Sandbox) buildKaiwo(ctx context.Context) error {
	target := s.path("bin", "kaiwo")
	if built, err := os.ReadFile(filepath.Join(s.programs.repository, "bin", "kaiwo")); err == nil {
		if err := os.WriteFile(target, built, 0o700); err != nil {
			return err
		}
	}
	race := fmt.Sprintf("-race=%t", withRaceDetector())
	_, err := runBuildTool(ctx, "go", "-C", s.programs.repository, "build", race, "-o", target, "./cmd/kaiwo")
	return err
}

// KueueVersion is that of the Kueue that runs, such as 0.17.8. It is the one in go.mod, unless the variable KUEUE_VERSION names another.
func (s *Sandbox) KueueVersion() string {
	return kueueVersion(s.programs.kueue)
}

func kueueVersion(bin string) string {
	return strings.TrimPrefix(filepath.Base(filepath.Dir(bin)), "kueue-")
}

// DownloadManifests fetches Kueue's manifests, so that a sandbox whose programs are installed can start without a network.
func DownloadManifests(ctx context.Context) error {
	repository, err := moduleDir(ctx, kaiwoModule)
	if err != nil {
		return err
	}
	bin, err := runBuildTool(ctx, programs{repository: repository}.installer(), "kueue")
	if err != nil {
		return err
	}
	_, err = downloadKueue(ctx, kueueVersion(bin))
	return err
}

// downloadKueue returns the directory of Kueue's module, for its manifests. It runs outside our module, whose go.sum must not change.
func downloadKueue(ctx context.Context, version string) (string, error) {
	output, err := runBuildTool(ctx, "go", "-C", string(filepath.Separator), "mod", "download", "-json", "sigs.k8s.io/kueue@v"+version)
	if err != nil {
		return "", err
	}
	var module struct{ Dir string }
	err = json.Unmarshal([]byte(output), &module)
	return module.Dir, err
}

func moduleDir(ctx context.Context, module string) (string, error) {
	return runBuildTool(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
}

// runBuildTool runs go or the tool installer and returns its output. Progress messages go to our standard error.
func runBuildTool(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	if !withRaceDetector() {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(output)), nil
}
