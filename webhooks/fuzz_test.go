package webhooks

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func FuzzHandler(f *testing.F) {
	const pod = "{containers: [{name: main}]}"
	for _, manifest := range []string{
		deployment,
		"{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, resources: {limits: {memory: '1e-9'}}}], " +
			"volumes: [{emptyDir: {sizeLimit: '1e9'}}]}}",
		"{apiVersion: v1, kind: Pod, spec: " + pod + "}",
		"{apiVersion: batch/v1, kind: Job, spec: {parallelism: 2, template: {spec: " + pod + "}}}",
		"{apiVersion: ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: {spec: " + pod +
			"}}, workerGroupSpecs: [{replicas: 2, template: {spec: " + pod + "}}]}}",
		trainJob(ownResources, runtimePatch("example.com/me", launcherJob, "tolerations: [{key: a}]")),
		appWrapper(component("batch/v1", "Job", "spec: {template: "+plainPod+"}", "{path: template.spec.template}")),
		queuedKind("kubeflow.org/v1", "Notebook", "template: "+plainPod),
		queuedKind("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs: {Worker: {template: "+plainPod+"}}"),
	} {
		expanded := object(f, manifest, "totalVram: 230Gi")
		if _, err := Expand(twoSizes, expanded, nil); err != nil {
			f.Fatal(err)
		}
		stored, err := expanded.MarshalJSON()
		if err != nil {
			f.Fatal(err)
		}
		sent := creation(f, manifest, "count: 2").Object.Raw
		f.Add(sent, []byte{})
		f.Add(sent, stored)
		f.Add(stored, sent)
	}
	handler := handlerFor(5)
	f.Fuzz(func(t *testing.T, sent, stored []byte) {
		defer budget.Limit(t, len(sent)+len(stored))()
		var request admission.Request
		request.Operation, request.Object.Raw = admissionv1.Create, sent
		if len(stored) > 0 {
			request.Operation, request.OldObject.Raw = admissionv1.Update, stored
		}
		response := handler.Handle(t.Context(), request)
		if !response.Allowed &&
			(response.Result.Message == "" || response.Result.Code >= http.StatusInternalServerError || len(response.Patches) > 0) {
			t.Errorf("not a clear refusal: %+v", response)
		}
		if len(response.Patches) == 0 {
			return
		}
		// The patch must apply, with the API server's library, and an update that sends the result back must be left as it is.
		encoded, err := json.Marshal(response.Patches)
		patch, decodeErr := jsonpatch.DecodePatch(encoded)
		expanded, applyErr := patch.Apply(sent)
		if err := errors.Join(err, decodeErr, applyErr); err != nil {
			t.Fatal(err)
		}
		request.Operation, request.Object.Raw, request.OldObject.Raw = admissionv1.Update, expanded, expanded
		if again := handler.Handle(t.Context(), request); !again.Allowed || len(again.Patches) > 0 {
			t.Errorf("expanding again gives %+v", again)
		}
	})
}
