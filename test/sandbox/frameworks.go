package sandbox

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// jobFrameworks are the kinds that Options.JobFrameworks adds. Their CRDs come from the modules that Kueue is built with.
var jobFrameworks = []struct{ integration, module, crd string }{
	{"jobset.x-k8s.io/jobset", "sigs.k8s.io/jobset", "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml"},
	{"leaderworkerset.x-k8s.io/leaderworkerset", "sigs.k8s.io/lws", "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"},
	{"kubeflow.org/pytorchjob", "github.com/kubeflow/training-operator", "manifests/base/crds/kubeflow.org_pytorchjobs.yaml"},
}

func (s *Sandbox) installJobFrameworks(ctx context.Context) error {
	var files []string
	for _, framework := range jobFrameworks {
		dir, err := downloadModule(ctx, framework.module)
		if err != nil {
			return err
		}
		files = append(files, filepath.Join(dir, framework.crd))
	}
	return s.installCRDs(ctx, files, nil)
}

// moreIntegrations continues the list of integrations in kueue.yaml.
func (s *Sandbox) moreIntegrations() string {
	var list strings.Builder
	if s.options.JobFrameworks {
		for _, framework := range jobFrameworks {
			list.WriteString(", " + framework.integration)
		}
	}
	return list.String()
}

// downloadModule returns the directory of a module that is in our module graph, though we import nothing of it.
func downloadModule(ctx context.Context, module string) (string, error) {
	versioned, err := runBuildTool(ctx, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", module)
	if err != nil {
		return "", err
	}
	// Outside our module, the download leaves go.sum alone.
	output, err := runBuildTool(ctx, "go", "-C", os.TempDir(), "mod", "download", "-json", versioned)
	if err != nil {
		return "", err
	}
	var downloaded struct{ Dir string }
	err = json.Unmarshal([]byte(output), &downloaded)
	return downloaded.Dir, err
}
