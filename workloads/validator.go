package workloads

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// ValidationPath is where the Validator is served.
const ValidationPath = "/validate"

// Registration says which requests the API server sends to the Validator.
func Registration() registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name: "workloads.validate.kaiwo.silogen.ai",
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{kaiwo.GroupVersion.Group}, APIVersions: []string{kaiwo.GroupVersion.Version},
				Resources: []string{"kaiwojobs", "kaiwoservices"},
			},
		}},
		// Finalizers, and other labels and annotations in ordinary numbers, can change while Kaiwo is down.
		MatchConditions: []registrationv1.MatchCondition{{
			Name: "changes-the-spec-or-the-queue",
			Expression: fmt.Sprintf("oldObject == null || object.?spec != oldObject.?spec || "+
				"object.metadata.?labels[?'%[1]s'] != oldObject.metadata.?labels[?'%[1]s'] || %[2]s > %[4]d && %[2]s > %[3]s",
				keys.KueueQueue, celCountMetadata("object"), celCountMetadata("oldObject"), ordinaryMetadata),
		}},
	}
}

// ordinaryMetadata is how many labels and annotations a workload may be given without the Validator seeing it. They pass to its pods.
const ordinaryMetadata = 256

// celCountMetadata returns CEL for the number of an object's labels and annotations.
func celCountMetadata(object string) string {
	return fmt.Sprintf("size(%[1]s.metadata.?labels.orValue({})) + size(%[1]s.metadata.?annotations.orValue({}))", object)
}

// Validator is the admission webhook that denies a malformed KaiwoJob or KaiwoService,
// and warns of one that cannot run as things stand.
type Validator struct {
	Settings settings.Settings
	Snapshot func(context.Context) (*inventory.Snapshot, error)
}

// Handle checks a KaiwoJob or a KaiwoService. One that comes by NormalizingRegistration gets only a patch, and is checked when the API
// server sends it again by Registration.
func (v Validator) Handle(ctx context.Context, request admission.Request) admission.Response {
	if changes, err := normalizations(request.Object.Raw); err != nil {
		return admission.Denied(limits.Refusal(err.Error()))
	} else if len(changes) > 0 {
		return admission.Patched("", changes...)
	}
	snapshot, err := v.Snapshot(ctx)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	d, err := v.check(request, snapshot)
	if err != nil {
		return admission.Denied(limits.Refusal(err.Error()))
	}
	solution := d.Solve(snapshot)
	warnings := d.Warnings(snapshot, solution.Choices)
	if refusal := solution.Refusal; refusal != nil {
		warnings = append(warnings,
			fmt.Sprintf("it will wait, because it cannot run as things stand (%s): %s", refusal.Reason, refusal.Message))
	} else {
		warnings = append(warnings, solution.Remarks()...)
	}
	for i := range warnings {
		warnings[i] = "kaiwo: " + warnings[i]
	}
	return admission.Allowed("").WithWarnings(limits.Warnings(warnings)...)
}

// check returns the draft of the workload in a request, or why it is refused. On an update, a limit that the stored workload is over
// already refuses only what goes further.
func (v Validator) check(request admission.Request, snapshot *inventory.Snapshot) (*render.Draft, error) {
	typ := parent.Service
	if request.Kind.Kind == "KaiwoJob" {
		typ = parent.Job
	}
	draft := func(m measured) (*render.Draft, field.ErrorList) {
		p, errs := m.decode(typ)
		if len(errs) > 0 {
			return nil, errs
		}
		return render.NewDraft(p, v.Settings, snapshot)
	}

	sent, err := measure(request.Object.Raw)
	if err != nil {
		return nil, err
	}
	// Only the stored status matters, and only that is sure to be the operator's.
	sent.status = nil
	var before measured
	if request.Operation == admissionv1.Update {
		if before, err = measure(request.OldObject.Raw); err != nil {
			return nil, err
		}
	}
	if err := sent.check(before); err != nil {
		return nil, err
	}
	d, errs := draft(sent)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	var stored *render.Draft
	if request.Operation == admissionv1.Update {
		// A stored workload that is malformed has no child, and takes any edit.
		if valid, malformed := draft(before); len(malformed) == 0 {
			stored, errs = valid, render.CheckEdit(valid, d)
		}
	}
	return d, append(errs, render.CheckPriorities(stored, d)...).ToAggregate()
}
