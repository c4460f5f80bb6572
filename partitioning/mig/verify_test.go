package mig

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestVerification(t *testing.T) {
	target := infra.Target{Profile: "all-1g.5gb", NVIDIA: &infra.NVIDIATarget{
		Resources: map[corev1.ResourceName]int64{plainGPU: 56},
		Labels: map[string]string{
			productLabel: "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", plainGPU + ".count": "56", plainGPU + ".replicas": "1",
		},
	}}
	done := fleet.A100Single("n")
	for name, tc := range map[string]struct {
		node             fleet.Builder
		shortfall, drift string
	}{
		"done":               {done, "", ""},
		"an old release":     {done.WithoutLabels("replicas", "sharing"), "", ""},
		"one is missing":     {done.Allocatable(plainGPU, "55"), "56 nvidia.com/gpu", ""},
		"an old name is on":  {done.Resource(plainGPU+sharedSuffix, "8"), "56 nvidia.com/gpu", ""},
		"discovery restarts": {done.WithoutLabels(plainGPU + "."), "", ""},
		"shared":             {done.Label(plainGPU+".replicas", "2"), "", "its label nvidia.com/gpu.replicas is 2, not 1"},
		"a GPU is lost":      {done.Label(plainGPU+".count", "49").Resource(plainGPU, "49"), "56 nvidia.com/gpu", ""},
		"another count":      {done.Label(plainGPU+".count", "8"), "", "its label nvidia.com/gpu.count is 8, not 56"},
		"relabelled":         {done.Label(configLabel, allDisabled), "", "its label nvidia.com/mig.config is all-disabled, not all-1g.5gb"},
		"the manager failed": {done.Label(stateLabel, stateFailed), "", "the MIG manager's state is failed"},
	} {
		node := tc.node.Node()
		shortfall, drift := clientless.Shortfall(node, target), clientless.Drift(node, target)
		if shortfall != tc.shortfall || drift != tc.drift {
			t.Errorf("%s: got %q and %q", name, shortfall, drift)
		}
	}
}
