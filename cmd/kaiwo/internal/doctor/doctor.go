// Package doctor makes the checks of `kaiwo doctor`: what is missing or misconfigured in a cluster, and how to fix it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

// ErrUnhealthy ends the command with exit code 1 and no message of its own, since the report has been printed.
var ErrUnhealthy = errors.New("a check failed")

// Target is the cluster to check.
type Target struct {
	API       client.Client
	Discovery discovery.ServerResourcesInterface
	// Namespace is where the webhooks are tried, with dry runs.
	Namespace string
	// State has the cluster's objects, with node labels, flavors and queues as the operator would make them.
	State *cluster.State
	Clock clock.PassiveClock
	// NodesHidden is set if the user may not list the nodes. The State is then empty.
	NodesHidden bool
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
	// Settings is YAML to apply, or to put in another component's configuration.
	Settings string `json:"settings,omitempty"`
}

func (r result) findingf(format string, args ...any) finding {
	return finding{Result: r, Message: fmt.Sprintf(format, args...)}
}

// fromAPIError reports a request that failed. If the user only lacks the right to make it, the result is unknown.
func fromAPIError(err error) []finding {
	if apierrors.IsForbidden(err) {
		return []finding{unknown.findingf("%v", err)}
	}
	return []finding{failed.findingf("%v", err)}
}

var checks = []struct {
	name string
	// If find returns nothing, all is well and the report has the message healthy.
	find    func(Target, context.Context) []finding
	healthy string
	// prerequisite is set if no later check can be made once this fails.
	prerequisite bool
}{
	{"kueue", Target.kueueKinds, "Kueue's kinds are served.", true},
	{"kaiwo", Target.kaiwoKinds, "Kaiwo's kinds are served.", true},
	{"version", Target.kueueVersion, "", false},
	{"integrations", Target.integrations, "Kueue holds back Jobs, Pods and Deployments.", false},
	{"webhook", Target.webhook, "Kaiwo's webhook answers.", false},
	{"leader", Target.leader, "An operator leads.", false},
	{"nodes", needingNodes(Target.nodes), "Every node has its flavor.", false},
	{"queues", Target.queues, "Every ClusterQueue is active.", false},
	{"sharing", needingNodes(Target.sharing), "No admin's flavor has the same GPUs as one of Kaiwo's.", false},
	{"ray", Target.ray, "KubeRay 1.6 is installed, and Kueue holds back RayJobs.", false},
	{"dra", needingNodes(Target.dra), "No node offers GPUs through Dynamic Resource Allocation.", false},
	{"autoscaler", needingNodes(Target.autoscaler), "No autoscaler is seen to have a GPU pool that is not declared.", false},
	{"partitioning", Target.partitioning, "No plan or node needs attention.", false},
}

// needingNodes makes a check's result unknown for a user who may not list the nodes.
func needingNodes(find func(Target, context.Context) []finding) func(Target, context.Context) []finding {
	return func(t Target, ctx context.Context) []finding {
		if t.NodesHidden {
			return []finding{unknown.findingf("You may not list the nodes. Ask an admin to run kaiwo doctor.")}
		}
		return find(t, ctx)
	}
}

// Check makes all checks in order. It changes nothing in the cluster.
func Check(ctx context.Context, target Target) Report {
	var report Report
	for _, check := range checks {
		findings := check.find(target, ctx)
		if len(findings) == 0 {
			findings = []finding{ok.findingf("%s", check.healthy)}
		}
		const most = 10
		if more := len(findings) - most; more > 0 {
			findings = append(findings[:most], findings[most].Result.findingf("And %d more.", more))
		}
		for _, f := range findings {
			f.Check = check.name
			report = append(report, f)
		}
		if check.prerequisite && !report.Healthy() {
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
		rows[i] = []string{f.Check, string(f.Result), f.Message}
		if f.Settings != "" {
			settings.WriteString("\n" + f.Settings)
		}
	}
	return table.Format([]table.Column{{Heading: "CHECK"}, {Heading: "RESULT"}, {Heading: "MESSAGE"}}, rows) + settings.String()
}
