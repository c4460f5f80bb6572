package workloads

import (
	"context"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func FuzzValidator(f *testing.F) {
	for _, seed := range []string{
		`"gpus": 16, "replicas": 2, "duration": "1h"`, `"gpuResources": {"totalVram": "230Gi", "models": ["mi300x"]}`,
		`"ray": true, "gpusPerReplica": 2`, `"duration": "1d12h"`, `"gpuResources": {"totalVram": 85899345920}`,
		`"resources": {"requests": {"memory": "1e-999999999"}}`, `"ray": true, "serveConfigV2": "a: &a [{}]\napplications: *a"`,
		`"env": [{"name": "A"}], "secretVolumes": [{"name": "a", "secretName": "a", "mountPath": "/a"}]`,
		`"resources": {"limits": {"cpu": "1e9"}}`,
		`"job": {"spec": {"parallelism": 2, "template": {"spec": {"containers": [{"name": "a"}]}}}}`,
		`"deployment": {"spec": {"template": {}}}`, `"rayJob": {"spec": {"rayClusterSpec": {"workerGroupSpecs": [{}]}}}`,
		`"rayService": {"spec": {}}`,
		`"storage": {"storageEnabled": true, "data": {"storageSize": "1Gi"}}`,
	} {
		f.Add(seed, "", true)
		f.Add(seed, `"gpus": 1`, false)
	}
	validator := Validator{
		Settings: settings.Default(),
		Snapshot: func(context.Context) (*inventory.Snapshot, error) { return snapshot, nil },
	}
	withSpec := func(spec string) []byte {
		return []byte(`{"metadata": {"name": "w", "namespace": "team"}, "spec": {` + spec + `}}`)
	}
	f.Fuzz(func(t *testing.T, spec, storedSpec string, isJob bool) {
		defer budget.Limit(t, len(spec)+len(storedSpec))()
		var request admission.Request
		request.Kind.Kind, request.Operation, request.Object.Raw = "KaiwoService", admissionv1.Create, withSpec(spec)
		if isJob {
			request.Kind.Kind = "KaiwoJob"
		}
		if storedSpec != "" {
			request.Operation, request.OldObject.Raw = admissionv1.Update, withSpec(storedSpec)
		}
		if normal, err := Normalize(request.Object.Raw); err == nil {
			request.Object.Raw = normal
		}
		if response := validator.Handle(t.Context(), request); !response.Allowed {
			if response.Result.Message == "" {
				t.Error("denied without a reason")
			}
			return
		}
		request.Operation, request.OldObject = admissionv1.Update, request.Object
		if response := validator.Handle(t.Context(), request); !response.Allowed {
			t.Errorf("an accepted workload is denied when it is sent again: %s", response.Result.Message)
		}
	})
}
