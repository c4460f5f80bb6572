package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// fixture is a plan with one node, whose NodePartitioning was made before anything changed.
type fixture struct {
	inputs
	selection.Selection

	rule *infra.Rule
	np   *infra.NodePartitioning
}

func newFixture(phase infra.NodePhase, rule infra.Rule) *fixture {
	node := fleet.MI300X("n").Node()
	node.UID = "first"
	s := &fixture{
		inputs: inputs{
			nodes: map[string]*corev1.Node{"n": node},
			profiles: map[string]*infra.PartitioningProfile{
				"a": {Spec: infra.ProfileSpec{ProfileName: "a"}}, "b": {Spec: infra.ProfileSpec{ProfileName: "b"}},
			},
			owners: map[string]string{},
		},
		Selection: selection.Selection{
			Plan:    &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: "p"}},
			Matches: map[string]selection.Match{"n": {Node: node, Rule: &rule}},
		},
		rule: &rule,
	}
	s.np = s.newNodePartitioning(s.Plan, *s.wantedSpec(s.Selection, "n", nil))
	s.np.UID, s.np.Status.Phase = "run", phase
	return s
}

func (s *fixture) nextAction() action {
	return s.actionFor(s.Selection, "n", s.np, s.wantedSpec(s.Selection, "n", s.np))
}

func TestAction(t *testing.T) {
	deselect := func(s *fixture) { clear(s.Matches) }
	leaveHeld := func(s *fixture) { deselect(s); state.Hold{UID: "run"}.Annotate(s.nodes["n"]) }
	for name, tc := range map[string]struct {
		change                     func(*fixture)
		pending, succeeded, failed action
	}{
		"nothing":                 {func(*fixture) {}, keep, keep, keep},
		"an edit to the profile":  {func(s *fixture) { s.profiles["a"].Spec.ProfileName = "c" }, update, keep, keep},
		"an edit to a timeout":    {func(s *fixture) { s.Plan.Spec.Drain.Timeout = "1s" }, update, keep, keep},
		"the profile is deleted":  {func(s *fixture) { clear(s.profiles) }, keep, keep, keep},
		"another profile":         {func(s *fixture) { s.rule.ProfileRef = &infra.Reference{Name: "b"} }, update, replace, replace},
		"a missing profile":       {func(s *fixture) { s.rule.ProfileRef = &infra.Reference{Name: "c"} }, replace, wait, wait},
		"a new node of that name": {func(s *fixture) { s.nodes["n"].UID = "second" }, replace, replace, replace},
		"the dry run ends":        {func(s *fixture) { s.np.Spec.DryRun = true }, update, update, update},
		"it is being deleted":     {func(s *fixture) { s.np.DeletionTimestamp = new(metav1.Now()) }, wait, wait, wait},
		"no longer selected":      {deselect, remove, remove, remove},
		"not selected, but held":  {leaveHeld, remove, remove, keep},
		"held, and another's now": {func(s *fixture) { leaveHeld(s); s.owners["n"] = "other" }, remove, remove, remove},
		"a malformed selector":    {func(s *fixture) { deselect(s); s.Invalid = "malformed" }, keep, keep, keep},
	} {
		for phase, want := range map[infra.NodePhase]action{
			infra.NodePending: tc.pending, infra.NodeApplying: keep, infra.NodeSucceeded: tc.succeeded, infra.NodeFailed: tc.failed,
		} {
			s := newFixture(phase, infra.Rule{ProfileRef: &infra.Reference{Name: "a"}})
			tc.change(s)
			if s.nextAction() != want {
				t.Errorf("%s, %s: got action %d, want %d", name, phase, s.nextAction(), want)
			}
		}
	}
}

func TestActionWithAnInlineProfile(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*fixture)
		want   action
	}{
		"new words":           {func(s *fixture) { s.rule.Profile = &infra.ProfileSpec{DCMProfileName: "a", DisplayName: "A"} }, keep},
		"a new layout":        {func(s *fixture) { s.rule.Profile.ProfileName = "b" }, replace},
		"a retry":             {func(s *fixture) { s.np = nil }, create},
		"a retry, no profile": {func(s *fixture) { s.np, s.rule.ProfileRef = nil, &infra.Reference{Name: "c"} }, wait},
	} {
		s := newFixture(infra.NodeSucceeded, infra.Rule{Profile: &infra.ProfileSpec{ProfileName: "a"}})
		tc.change(s)
		if s.nextAction() != tc.want {
			t.Errorf("%s: got action %d, want %d", name, s.nextAction(), tc.want)
		}
	}
}
