package managers

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestOtherHolder(t *testing.T) {
	const old, renamed = "skyhook.nvidia.com", "nodewright.nvidia.com"
	node := fleet.H100("n")
	for name, tc := range map[string]struct {
		node             fleet.Builder
		annotation, want string
	}{
		"nobody":           {node, "", ""},
		"complete":         {node.Label(old+"/status_a", "complete"), "", ""},
		"blocked":          {node.Label(renamed+"/status_a", "blocked"), "", ""},
		"in progress":      {node.Label(renamed+"/status_a", "in_progress"), "", renamed + "/status_a=in_progress"},
		"a cordon":         {node, old + "/cordon_a", old + "/cordon_a"},
		"a lasting cordon": {node, renamed + "/runtimeRequiredCordon", "runtimeRequiredCordon"},
		"runtime required": {node.Taint(old, "runtime-required", corev1.TaintEffectNoSchedule), "", "the taint " + old},
		"the old copy is stale": {
			node.Label(old+"/status_a", "in_progress").Label(renamed+"/status_a", "complete"), old + "/cordon_a", "",
		},
		"but not that of others": {node.Label(renamed+"/status_a", "complete"), old + "/cordon_b", "cordon_b"},
		"an upgrade failed":      {node.Label("nvidia.com/gpu-driver-upgrade-state", "upgrade-failed"), "", "NVIDIA's driver upgrade"},
		"an upgrade is done":     {node.Label("nvidia.com/gpu-driver-upgrade-state", "upgrade-done"), "", ""},
		"AMD's upgrade":          {node.Taint("amd-gpu-driver-upgrade", "true", corev1.TaintEffectNoSchedule), "", "AMD's GPU Operator"},
	} {
		marked := tc.node.Node()
		marked.Annotations = map[string]string{tc.annotation: "true"}
		if got := OtherHolder(marked); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: got %q, want %q in it", name, got, tc.want)
		}
	}
}
