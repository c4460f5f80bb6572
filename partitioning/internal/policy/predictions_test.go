package policy

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestPresentProfile(t *testing.T) {
	// The last two profiles are predicted to give the same devices, as two memory modes do.
	const whole, split, twin = 0, 1, 2
	devices := func(count int64) []inspect.Devices { return []inspect.Devices{{Count: count}} }
	names := []string{whole: "whole", split: "split", twin: "twin"}
	p := &pass{policy: &infra.PartitioningPolicy{}, inputs: &inputs{
		profiles:      map[string]*infra.PartitioningProfile{},
		flavorDevices: map[string][]inspect.Devices{"8": devices(8), "16": devices(16), "64": devices(64)},
	}}
	for _, name := range names {
		p.profiles[name] = &infra.PartitioningProfile{Spec: infra.ProfileSpec{ProfileName: infra.ConfigName(name)}}
		p.policy.Spec.Profiles = append(p.policy.Spec.Profiles, infra.PolicyProfile{ProfileRef: infra.Reference{Name: name}})
	}
	given := func(index int, edits ...func(*infra.NodePartitioning)) *infra.NodePartitioning {
		np := &infra.NodePartitioning{Status: infra.NodeStatus{Phase: infra.NodeSucceeded}}
		np.Spec.ProfileRef, np.Spec.DesiredHash = &infra.Reference{Name: names[index]}, profile.Hash(p.profileSpec(index))
		for _, edit := range edits {
			edit(np)
		}
		return np
	}
	failed := func(np *infra.NodePartitioning) { np.Status.Phase = infra.NodeFailed }
	editedSince := func(np *infra.NodePartitioning) { np.Spec.DesiredHash = "older" }
	drifted := func(np *infra.NodePartitioning) {
		np.Status.Conditions = []metav1.Condition{{Type: infra.ConditionDrifted, Status: metav1.ConditionTrue}}
	}
	for name, tc := range map[string]struct {
		flavor string
		latest *infra.NodePartitioning
		want   int
	}{
		"the first that matches the flavor":          {"64", nil, split},
		"of two that match, the one applied":         {"64", given(twin), twin},
		"but not if that failed":                     {"64", given(twin, failed), split},
		"the flavor wins over what was applied":      {"8", given(split), whole},
		"none, if nothing matches":                   {"16", nil, planner.NoProfile},
		"the one applied, if the prediction was off": {"16", given(split), split},
		"unless the node has drifted since":          {"16", given(split, drifted), planner.NoProfile},
		"or the profile has been edited":             {"16", given(split, editedSince), planner.NoProfile},
	} {
		m := &member{
			Node:    fleet.CPU("n").Label(keys.NodePool, tc.flavor).Node(),
			layouts: [][]inspect.Devices{whole: devices(8), split: devices(64), twin: devices(64)}, latest: tc.latest,
		}
		NewWithT(t).Expect(p.presentProfile(m)).To(Equal(tc.want), name)
	}
}
