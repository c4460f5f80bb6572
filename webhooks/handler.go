package webhooks

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// Path is where the Handler is served.
const Path = "/expand"

// Handler is the mutating webhook for annotated objects. It answers from a snapshot alone, with no API call and no side effect.
type Handler struct {
	Snapshot func(context.Context) (*inventory.Snapshot, error)
}

// Handle turns an object's GPU request into container requests and node affinity, and answers with the patch.
func (h Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	snapshot, err := h.Snapshot(ctx)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var stored *unstructured.Unstructured
	if request.Operation == admissionv1.Update {
		stored = &unstructured.Unstructured{}
		if err := stored.UnmarshalJSON(request.OldObject.Raw); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
	}

	expansion, err := Expand(snapshot, object, stored)
	if err != nil {
		return admission.Denied(err.Error())
	}
	if expansion.Result != nil && !ptr.Deref(request.DryRun, false) {
		inventory.FromWebhook.Count(*expansion.Result)
	}
	if expansion.Denied {
		refusal := expansion.Result.Refusal
		return admission.Denied(fmt.Sprintf("no GPUs fit this request (%s): %s", refusal.Reason, refusal.Message)).
			WithWarnings(expansion.Warnings...)
	}
	expanded, err := object.MarshalJSON()
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, expanded).WithWarnings(expansion.Warnings...)
}
