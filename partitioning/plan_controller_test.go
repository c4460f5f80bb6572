package partitioning

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// scene is a plan with one node, whose NodePartitioning was made before anything changed.
type scene struct {
	world
	selection

	rule *infra.Rule
	part *infra.NodePartitioning
}

func newScene(phase infra.NodePhase, rule infra.Rule) *scene {
	node := fleet.MI300X("n").Node()
	node.UID = "first"
	s := &scene{
		world: world{
			nodes:    map[string]*corev1.Node{"n": node},
			profiles: map[string]*infra.PartitioningProfile{"a": {Spec: infra.ProfileSpec{ProfileName: "a"}}, "b": {Spec: infra.ProfileSpec{ProfileName: "b"}}},
			owners:   map[string]string{},
		},
		selection: selection{plan: new(planFor("p", 1)), wanted: map[string]assignment{"n": {node, &rule}}},
		rule:      &rule,
	}
	s.part = s.newPart(s.plan, *s.specFor(s.selection, "n", nil))
	s.part.UID, s.part.Status.Phase = "run", phase
	return s
}

func (s *scene) judge() verdict {
	return s.verdict(s.selection, "n", s.part, s.specFor(s.selection, "n", s.part))
}

func TestVerdict(t *testing.T) {
	deselect := func(s *scene) { clear(s.wanted) }
	leaveHeld := func(s *scene) { deselect(s); hold{Run: "run"}.writeTo(s.nodes["n"]) }
	for name, tc := range map[string]struct {
		change                     func(*scene)
		pending, succeeded, failed verdict
	}{
		"nothing":                 {func(*scene) {}, keep, keep, keep},
		"an edit to the profile":  {func(s *scene) { s.profiles["a"].Spec.ProfileName = "c" }, update, keep, keep},
		"an edit to a timeout":    {func(s *scene) { s.plan.Spec.Drain.Timeout = "1s" }, update, keep, keep},
		"the profile is deleted":  {func(s *scene) { clear(s.profiles) }, keep, keep, keep},
		"another profile":         {func(s *scene) { s.rule.ProfileRef = &infra.Reference{Name: "b"} }, update, replace, replace},
		"a missing profile":       {func(s *scene) { s.rule.ProfileRef = &infra.Reference{Name: "c"} }, replace, await, await},
		"a new node of that name": {func(s *scene) { s.nodes["n"].UID = "second" }, replace, replace, replace},
		"the dry run ends":        {func(s *scene) { s.part.Spec.DryRun = true }, update, update, update},
		"it is being deleted":     {func(s *scene) { s.part.DeletionTimestamp = new(metav1.Now()) }, await, await, await},
		"no longer selected":      {deselect, drop, drop, drop},
		"not selected, but held":  {leaveHeld, drop, drop, keep},
		"held, and another's now": {func(s *scene) { leaveHeld(s); s.owners["n"] = "other" }, drop, drop, drop},
		"a malformed selector":    {func(s *scene) { deselect(s); s.invalid = "malformed" }, keep, keep, keep},
	} {
		for phase, want := range map[infra.NodePhase]verdict{
			infra.NodePending: tc.pending, infra.NodeApplying: keep, infra.NodeSucceeded: tc.succeeded, infra.NodeFailed: tc.failed,
		} {
			s := newScene(phase, infra.Rule{ProfileRef: &infra.Reference{Name: "a"}})
			if tc.change(s); s.judge() != want {
				t.Errorf("%s, %s: got verdict %d, want %d", name, phase, s.judge(), want)
			}
		}
	}
}

func TestVerdictWithAnInlineProfile(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*scene)
		want   verdict
	}{
		"new words":           {func(s *scene) { s.rule.Profile = &infra.ProfileSpec{DCMProfileName: "a", DisplayName: "A"} }, keep},
		"a new layout":        {func(s *scene) { s.rule.Profile.ProfileName = "b" }, replace},
		"a retry":             {func(s *scene) { s.part = nil }, create},
		"a retry, no profile": {func(s *scene) { s.part, s.rule.ProfileRef = nil, &infra.Reference{Name: "c"} }, await},
	} {
		s := newScene(infra.NodeSucceeded, infra.Rule{Profile: &infra.ProfileSpec{ProfileName: "a"}})
		if tc.change(s); s.judge() != tc.want {
			t.Errorf("%s: got verdict %d, want %d", name, s.judge(), tc.want)
		}
	}
}
