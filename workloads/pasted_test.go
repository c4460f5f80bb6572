package workloads

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

func childOf(t *testing.T, object client.Object) (child client.Object, text string) {
	t.Helper()
	plan, err := Explain(snapshot, settings.Default(), object)
	if err != nil || plan.Child == nil {
		t.Fatalf("error %v, refusal %+v", err, plan.Refusal)
	}
	encoded, err := json.Marshal(plan.Child)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Child, string(encoded)
}

func TestAPastedJobLosesWhatTheClusterAdded(t *testing.T) {
	const generated = "batch.kubernetes.io/controller-uid: stale, controller-uid: stale, " +
		"batch.kubernetes.io/job-name: stale, job-name: stale"
	child, text := childOf(t, manifest(t, parent.Job, `gpus: 1, job: {
  metadata: {name: stale, uid: stale, resourceVersion: stale, finalizers: [stale], labels: {own: kept, `+generated+`},
    annotations: {kubectl.kubernetes.io/last-applied-configuration: stale, kaiwo.silogen.ai/gpu-resources: stale}},
  spec: {selector: {matchLabels: {controller-uid: stale}}, template: {
    metadata: {
      labels: {kueue.x-k8s.io/podset: stale, kueue.x-k8s.io/cluster-queue-name: stale, `+generated+`},
      annotations: {kueue.x-k8s.io/workload: stale, kaiwo.silogen.ai/gpu-choice: stale}},
    spec: {nodeSelector: {kubernetes.io/hostname: a, kaiwo.silogen.ai/node.pool: stale}, schedulingGates: [{name: kueue.x-k8s.io/topology}],
      containers: [{name: main}]}}},
  status: {conditions: [{type: stale}], fieldOfANewerCluster: 1}}`))
	kept := query(t, child, ".metadata.labels.own") + query(t, child, "POD.nodeSelector")
	if strings.Contains(text, "stale") || query(t, child, "POD.schedulingGates") != "" || kept != "kept{kubernetes.io/hostname:a}" {
		t.Errorf("got %s", text)
	}
}

func TestAJobKeepsItsManualSelector(t *testing.T) {
	child, _ := childOf(t, manifest(t, parent.Job,
		"job: {spec: {manualSelector: true, selector: {matchLabels: {job-name: a}}, template: {metadata: {labels: {job-name: a}}}}}"))
	got := query(t, child, ".spec.selector.matchLabels.job-name") + query(t, child, ".spec.template.metadata.labels.job-name")
	if got != "aa" {
		t.Errorf("got %q", got)
	}
}

func TestAPastedChildTakesItsNewParentsRequest(t *testing.T) {
	const serveConfig = "ray: true, serveConfigV2: 'applications: [{}]', "
	for field, c := range map[string]struct {
		typ  parent.Type
		spec string
	}{
		"job": {parent.Job, ""}, "rayJob": {parent.Job, "ray: true, entrypoint: a, "},
		"deployment": {parent.Service, ""}, "rayService": {parent.Service, serveConfig},
	} {
		first := manifest(t, c.typ, c.spec+"user: stale, gpuResources: {count: 7, partitioned: true}")
		first.SetName("stale")
		first.SetUID("stale")
		_, pasted := childOf(t, first)
		_, text := childOf(t, manifest(t, c.typ, "gpuResources: {count: 2}, "+field+": "+pasted))
		if strings.Contains(text, "stale") || strings.Contains(text, `"7"`) || !strings.Contains(text, `"amd.com/gpu":"2"`) {
			t.Errorf("%s: got %s", field, text)
		}
		if _, text := childOf(t, manifest(t, c.typ, field+": "+pasted)); !strings.Contains(text, `":"7"}`) {
			t.Errorf("%s: without a request of its own, the parent loses the pasted GPUs: %s", field, text)
		}
	}
}
