package workloads

import (
	"context"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// asJSON returns a workload whose spec has the given fields, in YAML's flow style.
func asJSON(t *testing.T, spec string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{metadata: {name: w, namespace: team}, spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// refusalOf returns why the Validator refuses a spec, or "" if it does not. With a stored spec, the request is an update.
func refusalOf(t *testing.T, kind, spec, stored string) string {
	t.Helper()
	var request admission.Request
	request.Kind.Kind, request.Operation, request.Object.Raw = kind, admissionv1.Create, asJSON(t, spec)
	if stored != "" {
		request.Operation, request.OldObject.Raw = admissionv1.Update, asJSON(t, stored)
	}
	validator := Validator{
		Settings: settings.Default(), Snapshot: func(context.Context) (*inventory.Snapshot, error) { return snapshot, nil },
	}
	return validator.Handle(t.Context(), request).Result.Message
}

func jobWithContainers(count int) string {
	containers := make([]string, count)
	for i := range containers {
		containers[i] = fmt.Sprintf("{name: c%d}", i)
	}
	return "job: {spec: {template: {spec: {containers: [" + strings.Join(containers, ",") + "]}}}}"
}

func TestSystemPrioritiesAreRefused(t *testing.T) {
	const critical = "{spec: {priorityClassName: system-node-critical}}"
	for spec, kind := range map[string]string{
		"job: {spec: {template: " + critical + "}}":                                                               "KaiwoJob",
		"rayJob: {spec: {entrypoint: a, rayClusterSpec: {headGroupSpec: {template: " + critical + "}}}}":          "KaiwoJob",
		"rayJob: {spec: {entrypoint: a, submitterPodTemplate: " + critical + "}}":                                 "KaiwoJob",
		"rayJob: {metadata: {labels: {ray.io/priority-class-name: system-node-critical}}, spec: {entrypoint: a}}": "KaiwoJob",
		"deployment: {spec: {template: " + critical + "}}":                                                        "KaiwoService",
		"serveConfigV2: 'applications: [{}]', " +
			"rayService: {spec: {rayClusterConfig: {workerGroupSpecs: [{}, {template: " + critical + "}]}}}": "KaiwoService",
	} {
		ordinary := strings.Replace(spec, "system-node-critical", "high", 1)
		for _, c := range []struct {
			sent, stored string
			refused      bool
		}{{spec, "", true}, {spec, ordinary, true}, {ordinary, "", false}, {spec + ", version: b", spec, false}} {
			got := refusalOf(t, kind, c.sent, c.stored)
			if c.refused && !strings.Contains(got, "system-node-critical is for") || !c.refused && got != "" {
				t.Errorf("%s after %q gives %q", c.sent, c.stored, got)
			}
		}
	}
}

func TestAStoredWorkloadOverALimitStillWorks(t *testing.T) {
	large := jobWithContainers(200)
	manyFields := func(count int) string {
		return "job: {spec: {template: {spec: {containers: [{name: main, args: [" + strings.Repeat("a,", count) + "]}]}}}}"
	}
	for _, c := range []struct{ sent, stored, want string }{
		{large, "", "200 containers"},
		{large, jobWithContainers(2), "200 containers"},
		{jobWithContainers(201), large, "201 containers"},
		{large + ", duration: 1h", large, ""},
		{jobWithContainers(199), large, ""},
		{manyFields(20000), "", "fields and list items"},
		{manyFields(20000) + ", duration: 1h, image: another", manyFields(20000), ""},
		{manyFields(20001), manyFields(20000) + ", replicas: 1", "fields and list items"},
	} {
		if got := refusalOf(t, "KaiwoJob", c.sent, c.stored); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%.40s gives %q, want %q", c.sent, got, c.want)
		}
	}
	object := manifest(t, parent.Job, large)
	if _, err := Explain(snapshot, settings.Default(), object); err == nil {
		t.Error("a new one is explained as if it would be admitted")
	}
	object.SetCreationTimestamp(metav1.Now())
	if plan, err := Explain(snapshot, settings.Default(), object); err != nil || plan.Child == nil {
		t.Errorf("a stored one is not rendered: %v", err)
	}
}

func TestNormalize(t *testing.T) {
	for written, want := range map[string]string{
		"duration: 2d": "duration: 48h", "duration: 1d12h30m": "duration: 36h30m", "duration: 0.5d": "duration: 12h",
		"duration: 1d10s": "duration: 24h0m10s", "duration: 90m": "duration: 90m",
		"gpuResources: {totalVram: 85899345920, minVramPerGpu: 1.5}": "gpuResources: {totalVram: '85899345920', minVramPerGpu: '1.5'}",
		"storage: {data: {storageSize: 4294967296}, huggingFace: {storageSize: 5}}": "storage: " +
			"{data: {storageSize: '4294967296'}, huggingFace: {storageSize: 5}}",
	} {
		normal, err := Normalize(asJSON(t, written))
		if err == nil {
			normal, err = yaml.YAMLToJSON(normal)
		}
		if err != nil || string(normal) != string(asJSON(t, want)) {
			t.Errorf("%s gives %s and %v, want %s", written, normal, err, want)
		}
	}
	for _, duration := range []string{"-1h", "-1d", "1d-1h", "2 days", "5", "d", "99999999d", "[1]"} {
		if _, err := Normalize(asJSON(t, "duration: "+duration)); !strings.Contains(fmt.Sprint(err), "such as 90m, 48h or 2d") {
			t.Errorf("duration: %s gives %v", duration, err)
		}
	}
	if _, err := Explain(snapshot, settings.Default(), manifest(t, parent.Job, "duration: -1h")); err == nil {
		t.Error("a negative duration is explained as valid")
	}
}
