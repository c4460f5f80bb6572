package webhooks

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// Path is where the Handler is served.
const Path = "/expand"

// QueryPath is where the operator answers KaiwoQueries.
const QueryPath = "/query"

// Handler is the mutating webhook for annotated objects. It answers from a snapshot alone, with no API call and no side effect.
type Handler struct {
	Snapshot func(context.Context) (*inventory.Snapshot, error)

	answers answers
}

// NewHandler returns a Handler that parses and solves a request once for each snapshot, however many objects make it.
func NewHandler(snapshot func(context.Context) (*inventory.Snapshot, error)) Handler {
	return Handler{Snapshot: snapshot, answers: answers{lru.New(keptAnswers)}}
}

// Handle turns an object's GPU request into container requests and node affinity, and answers with the patch.
func (h Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	snapshot, err := h.Snapshot(ctx)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	object, err := readWithinLimits(request.Object.Raw)
	var stored *unstructured.Unstructured
	if request.Operation == admissionv1.Update {
		var storedErr error
		stored, storedErr = readWithinLimits(request.OldObject.Raw)
		if storedErr != nil && err != nil {
			// An object that is over a limit already must stay editable.
			warning := "kaiwo: this object is left as it was sent, and a change to its GPU request has no effect: " + err.Error()
			return admission.Allowed("").WithWarnings(limits.Warnings([]string{warning})...)
		} else if storedErr != nil {
			// The update brings it within the limits. It keeps the choice that it was sent with, if any.
			stored = &unstructured.Unstructured{}
		}
	}
	if err != nil {
		return admission.Denied(limits.Refusal(err.Error()))
	}

	sent := object.DeepCopy()
	expansion, err := expandChecked(snapshot, h.answers, object, stored)
	if err != nil {
		return admission.Denied(limits.Refusal(err.Error()))
	}
	if expansion.Result != nil && !ptr.Deref(request.DryRun, false) {
		inventory.FromWebhook.Count(*expansion.Result)
	}
	if expansion.Denied {
		refusal := expansion.Result.Refusal
		return admission.Denied(limits.Refusal(fmt.Sprintf("no GPUs fit this request (%s): %s", refusal.Reason, refusal.Message))).
			WithWarnings(expansion.Warnings...)
	}
	return admission.Patched("", appendPatch(nil, "", sent.Object, object.Object)...).WithWarnings(expansion.Warnings...)
}
