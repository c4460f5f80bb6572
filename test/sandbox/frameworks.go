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
	{"kubeflow.org/pytorchjob", trainingOperator, "manifests/base/crds/kubeflow.org_pytorchjobs.yaml"},
	{"kubeflow.org/tfjob", trainingOperator, "manifests/base/crds/kubeflow.org_tfjobs.yaml"},
	{"kubeflow.org/xgboostjob", trainingOperator, "manifests/base/crds/kubeflow.org_xgboostjobs.yaml"},
	{"kubeflow.org/paddlejob", trainingOperator, "manifests/base/crds/kubeflow.org_paddlejobs.yaml"},
	{"kubeflow.org/jaxjob", trainingOperator, "manifests/base/crds/kubeflow.org_jaxjobs.yaml"},
}

const trainingOperator = "github.com/kubeflow/training-operator"

func (s *Sandbox) installJobFrameworks(ctx context.Context) error {
	var files []string
	for _, framework := range jobFrameworks {
		dir, err := downloadModule(ctx, s.programs.repository, framework.module)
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
	if s.options.JobControllers {
		for _, controller := range jobControllers {
			list.WriteString(", " + controller.integration)
		}
	}
	return list.String()
}

// downloadModule returns the directory of a module, at its version in the graph of the module in the directory from.
func downloadModule(ctx context.Context, from, module string) (string, error) {
	versioned, err := runBuildTool(ctx, "go", "-C", from, "list", "-m", "-f", "{{.Path}}@{{.Version}}", module)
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
