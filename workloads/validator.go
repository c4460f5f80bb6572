package workloads

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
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
		// Other labels, and finalizers, can change while Kaiwo is down.
		MatchConditions: []registrationv1.MatchCondition{{
			Name: "changes-the-spec-or-the-queue",
			Expression: fmt.Sprintf("oldObject == null || object.?spec != oldObject.?spec || "+
				"object.metadata.?labels[?'%[1]s'] != oldObject.metadata.?labels[?'%[1]s']", keys.KueueQueue),
		}},
	}
}

// Validator is the admission webhook that denies a malformed KaiwoJob or KaiwoService,
// and warns of one that cannot run as things stand.
type Validator struct {
	Settings settings.Settings
	Snapshot func(context.Context) (*inventory.Snapshot, error)
}

// Handle checks a KaiwoJob or a KaiwoService.
func (v Validator) Handle(ctx context.Context, request admission.Request) admission.Response {
	snapshot, err := v.Snapshot(ctx)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	read := func(raw runtime.RawExtension) (*render.Draft, field.ErrorList) {
		object := parent.Service.NewObject()
		if request.Kind.Kind == "KaiwoJob" {
			object = parent.Job.NewObject()
		}
		if err := json.Unmarshal(raw.Raw, object); err != nil {
			return nil, field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
		}
		return render.NewDraft(parent.Of(object), v.Settings, snapshot)
	}

	d, errs := read(request.Object)
	if len(errs) == 0 && request.Operation == admissionv1.Update {
		// A stored workload that is malformed has no child, and takes any edit.
		if stored, malformed := read(request.OldObject); len(malformed) == 0 {
			errs = render.CheckEdit(stored, d)
		}
	}
	if len(errs) > 0 {
		return admission.Denied(errs.ToAggregate().Error())
	}
	solution := d.Solve(snapshot)
	warnings := d.Warnings(snapshot, solution.Choices)
	if refusal := solution.Refusal; refusal != nil {
		warnings = append(warnings,
			fmt.Sprintf("it will wait, because it cannot run as things stand (%s): %s", refusal.Reason, refusal.Message))
	} else if solution.Caveat != "" {
		warnings = append(warnings, solution.Caveat)
	}
	for i := range warnings {
		warnings[i] = "kaiwo: " + warnings[i]
	}
	return admission.Allowed("").WithWarnings(warnings...)
}
