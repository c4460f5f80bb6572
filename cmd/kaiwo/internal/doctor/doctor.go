// Package doctor is the answer of `kaiwo doctor`.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

// ErrUnhealthy sets the exit code. The report has said the rest.
var ErrUnhealthy = errors.New("a check failed")

// Patient is the cluster to examine.
type Patient struct {
	API    client.Client
	Config *rest.Config
	// Namespace takes the dry runs.
	Namespace string
	// State is the cluster as the operator would leave it.
	State *cluster.State
}

type result string

const (
	ok      result = "ok"
	warning result = "warning"
	failed  result = "failed"
	// unknown is for a check that the user has no right to make.
	unknown result = "unknown"
)

// Report has at least one finding for each check that could be made.
type Report []finding

type finding struct {
	Check   string `json:"check"`
	Result  result `json:"result"`
	Message string `json:"message"`
	// Settings is YAML for another component's configuration.
	Settings string `json:"settings,omitempty"`
}

func (r result) because(format string, args ...any) finding {
	return finding{Result: r, Message: fmt.Sprintf(format, args...)}
}

// unanswered is for an error of the API server that says nothing of what was checked.
func unanswered(err error) []finding {
	if apierrors.IsForbidden(err) {
		return []finding{unknown.because("%v", err)}
	}
	return []finding{failed.because("%v", err)}
}

var checks = []struct {
	name string
	// A check finds nothing if all is well, and then healthy is said.
	find    func(Patient, context.Context) []finding
	healthy string
	// vital is set if no later check can be made once this fails.
	vital bool
}{
	{"kueue", Patient.kueueKinds, "Kueue's kinds are served.", true},
	{"kaiwo", Patient.kaiwoKinds, "Kaiwo's kinds are served.", true},
	{"integrations", Patient.integrations, "Kueue holds back Jobs, Pods and Deployments.", false},
	{"webhook", Patient.webhook, "Kaiwo's webhook answers.", false},
	{"leader", Patient.leader, "An operator leads.", false},
	{"nodes", Patient.nodes, "Every node has its flavor.", false},
	{"queues", Patient.queues, "Every ClusterQueue is active.", false},
	{"ray", Patient.ray, "KubeRay is installed, and Kueue holds back RayJobs.", false},
	{"dra", Patient.dra, "No node offers GPUs through Dynamic Resource Allocation.", false},
	{"partitioning", Patient.partitioning, "No plan or node needs attention.", false},
}

// Examine makes the checks in order.
func Examine(ctx context.Context, p Patient) Report {
	var report Report
	for _, check := range checks {
		findings := check.find(p, ctx)
		if len(findings) == 0 {
			findings = []finding{ok.because("%s", check.healthy)}
		}
		const most = 10
		if more := len(findings) - most; more > 0 {
			findings = append(findings[:most], findings[most].Result.because("And %d more.", more))
		}
		for _, f := range findings {
			f.Check = check.name
			report = append(report, f)
		}
		if check.vital && !report.Healthy() {
			break
		}
	}
	return report
}

// Healthy says whether no check failed.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f finding) bool { return f.Result == failed })
}

func (r Report) String() string {
	rows := make([][]string, len(r))
	var settings strings.Builder
	for i, f := range r {
		if rows[i] = []string{f.Check, string(f.Result), f.Message}; f.Settings != "" {
			settings.WriteString("\n" + f.Settings)
		}
	}
	return table.Format([]table.Column{{Heading: "CHECK"}, {Heading: "RESULT"}, {Heading: "MESSAGE"}}, rows) + settings.String()
}
