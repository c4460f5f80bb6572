package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
	"github.com/kaiwo-scheduling/kaiwo/workloads"
)

// These reasons are the command's own. All others come from the solver.
const (
	fits           vram.Reason = "Fits"
	admitted       vram.Reason = "Admitted"
	choiceGone     vram.Reason = "ChoiceGone"
	rolloutBlocked vram.Reason = "RolloutBlocked"
	noRequest      vram.Reason = "NoRequest"
)

// Report has an entry for each subject with a request.
type Report []explanation

type explanation struct {
	Kind        string      `json:"kind"`
	Namespace   string      `json:"namespace"`
	Name        string      `json:"name"`
	Schedulable bool        `json:"schedulable"`
	Reason      vram.Reason `json:"reason"`
	Message     string      `json:"message"`
	// Denied is set if the webhook would not let the object be created.
	Denied   bool     `json:"denied"`
	Warnings []string `json:"warnings"`
	// Live is set for an object that was read from the cluster.
	Live       *liveStatus      `json:"standing,omitempty"`
	Choice     *kaiwo.Choice    `json:"choice"`
	Candidates []vram.Candidate `json:"candidates"`
	// Image is the one of spec.images that goes with the choice.
	Image kaiwo.Image `json:"image,omitempty"`
	// Object is the expanded object, or a workload's child.
	Object client.Object `json:"object"`
}

// New explains each subject as if it were the only one. Subjects from files that hold no request are returned as skipped.
func New(state *cluster.State, subjects []Subject) (report Report, skipped []Subject, err error) {
	if err := checkSize(state, subjects); err != nil {
		return nil, nil, err
	}
	report = Report{}
	snapshot := state.Snapshot()
	var problems []error
	for _, s := range subjects {
		var e *explanation
		if s.live() {
			e, err = s.explainLive(state, snapshot)
		} else {
			e, err = s.solve(snapshot, state.Settings)
		}
		e = s.warnOfIdleAnnotations(e)
		switch {
		case err != nil:
			problems = append(problems, s.wrapError(err))
		case e != nil:
			report = append(report, *e)
		case s.live():
			problems = append(problems, s.lacksRequest())
		default:
			skipped = append(skipped, s)
		}
	}
	return report, skipped, errors.Join(problems...)
}

// AllFit says whether everything in the report could run.
func (r Report) AllFit() bool {
	return !slices.ContainsFunc(r, func(e explanation) bool { return !e.Schedulable })
}

// solve explains what the subject would get if it were created now. It returns nil if the subject has no request.
func (s Subject) solve(snapshot *inventory.Snapshot, config settings.Settings) (*explanation, error) {
	if s.workload != nil {
		plan, err := workloads.Explain(snapshot, config, s.workload)
		if err != nil {
			return nil, err
		}
		e := s.explanationOf(plan.Result)
		e.Object, e.Image = plan.Child, s.imageFor(e.Choice)
		e.addWarnings(plan.Warnings)
		return e, nil
	}
	expanded := s.object.DeepCopy()
	expansion, err := webhooks.Expand(snapshot, expanded, nil)
	if err != nil || expansion.Result == nil {
		return nil, err
	}
	e := s.explanationOf(*expansion.Result)
	e.Denied = expansion.Denied
	if !e.Denied {
		e.Object = expanded
	}
	e.addWarnings(expansion.Warnings)
	return e, nil
}

// imageFor returns the one of a workload's spec.images that goes with a choice, if there is one.
func (s Subject) imageFor(choice *kaiwo.Choice) kaiwo.Image {
	if s.workload == nil || choice == nil {
		return ""
	}
	image, _, _ := unstructured.NestedString(s.object.Object, "spec", "images", string(choice.Vendor))
	return kaiwo.Image(image)
}

// addWarnings adds those of the warnings at admission that the explanation does not give already.
func (e *explanation) addWarnings(warnings []string) {
	for _, warning := range warnings {
		warning = strings.TrimPrefix(warning, "kaiwo: ")
		if !slices.Contains(e.Warnings, warning) && (e.Schedulable || !strings.Contains(warning, e.Message)) {
			e.Warnings = append(e.Warnings, warning)
		}
	}
}

func (s Subject) explanationOf(result vram.Result) *explanation {
	e := &explanation{
		Kind: s.object.GetKind(), Namespace: s.object.GetNamespace(), Name: s.name(),
		Warnings: []string{}, Candidates: append([]vram.Candidate{}, result.Candidates...),
	}
	if result.Refusal != nil {
		e.Reason, e.Message = result.Refusal.Reason, result.Refusal.Message
		return e
	}
	e.Schedulable, e.Choice = true, result.Choice
	e.Warnings = append(e.Warnings, result.Remarks()...)
	e.Reason, e.Message = fits, "It gets "+describe(e.Choice)+"."
	if result.Shortage != nil {
		e.Reason, e.Message = result.Shortage.Reason, e.Message+" "+result.Shortage.Message
	} else if result.Grows {
		e.Message += " An autoscaler has to add nodes for it first."
	}
	return e
}

// describe puts a choice into words, such as "2 × amd.com/gpu of 128Gi, wasting 26Gi".
func describe(choice *kaiwo.Choice) string {
	if choice == nil {
		return "no GPUs from Kaiwo"
	}
	text := fmt.Sprintf("%d × %s", choice.Count, choice.Resource)
	if choice.VRAMPerGPU != "" {
		text += " of " + choice.VRAMPerGPU
	}
	if choice.Waste != "" && choice.Waste != "0Gi" {
		text += ", wasting " + choice.Waste
	}
	if choice.Replicas > 1 {
		text += fmt.Sprintf(", for each of %d replicas", choice.Replicas)
	}
	return text
}
