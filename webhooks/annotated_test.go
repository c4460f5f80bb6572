package webhooks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

var (
	twoSizes = offline.Snapshot(fleet.MI300X("big"), fleet.MI300A("small"))
	onlyBig  = offline.Snapshot(fleet.MI300X("big"))
)

// deployment has fields called future, which our Go types do not know.
const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: team, labels: {kueue.x-k8s.io/queue-name: kaiwo}}
spec:
  future: 9007199254740993
  template:
    spec:
      future: 1
      affinity: {future: 2}
      tolerations: [{key: team, operator: Exists, future: 3}]
      containers:
      - {name: main, future: 4, resources: {future: 5, requests: {cpu: 0.5, memory: 1024Mi}}}
      - {name: logs}
`

// object decodes a manifest and annotates it with the request.
func object(tb testing.TB, manifest, request string) *unstructured.Unstructured {
	tb.Helper()
	o := &unstructured.Unstructured{}
	text, err := yaml.YAMLToJSON([]byte(manifest))
	if err == nil {
		err = o.UnmarshalJSON(text)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return requesting(o, request)
}

// requesting returns a copy of the object whose only annotation is the request, or with none if that is empty.
func requesting(o *unstructured.Unstructured, request string) *unstructured.Unstructured {
	o = o.DeepCopy()
	o.SetAnnotations(nil)
	if request != "" {
		o.SetAnnotations(map[string]string{keys.GPUResources: request})
	}
	return o
}

// admit returns an expanded copy of the object, and fails the test if it is refused.
func admit(t *testing.T, snapshot *inventory.Snapshot, sent, stored *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	sent = sent.DeepCopy()
	if expansion, err := Expand(snapshot, sent, stored); err != nil || expansion.Denied {
		t.Fatalf("error %v, expansion %+v", err, expansion)
	}
	return sent
}

func TestUpdates(t *testing.T) {
	plain := object(t, deployment, "")
	manifest := requesting(plain, "totalVram: 230Gi")
	stored := admit(t, twoSizes, manifest, nil)
	changed := admit(t, twoSizes, requesting(plain, "{count: 3, container: logs}"), nil)
	untuned := admit(t, onlyBig, requesting(plain, "count: 3"), nil)
	if cmp.Equal(stored.Object["spec"], admit(t, onlyBig, manifest, nil).Object["spec"]) {
		t.Fatal("the two fleets must give different choices")
	}

	for name, c := range map[string]struct{ sent, stored, want *unstructured.Unstructured }{
		"the stored object sent back":         {stored, stored, stored},
		"the manifest without our fields":     {manifest, stored, stored},
		"the same request in other words":     {requesting(plain, `{"totalVram": "230 GiB"}`), stored, stored},
		"a changed request":                   {requesting(stored, "{count: 3, container: logs}"), stored, changed},
		"a changed request without ours":      {requesting(plain, "{count: 3, container: logs}"), stored, changed},
		"a removed request":                   {requesting(stored, ""), stored, plain},
		"another choice for the same request": {admit(t, onlyBig, manifest, nil), stored, stored},
		"a template with an earlier tuning": {
			requesting(admit(t, onlyBig, requesting(plain, "{count: 3, tuning: fast}"), nil), "count: 3"), untuned, untuned,
		},
		"a rollback to the earlier template": {stored, changed, stored},
	} {
		t.Run(name, func(t *testing.T) {
			got := admit(t, onlyBig, c.sent, c.stored)
			want := c.want
			if want == changed {
				want = admit(t, onlyBig, requesting(plain, "{count: 3, container: logs}"), nil)
			}
			if diff := cmp.Diff(want.Object["spec"], got.Object["spec"]); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestExpandingAnExpandedObjectChangesNothing(t *testing.T) {
	once := admit(t, twoSizes, object(t, deployment, "totalVram: 230Gi"), nil)
	if diff := cmp.Diff(once, admit(t, twoSizes, once, nil)); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyOurFieldsAreTouched(t *testing.T) {
	text, err := admit(t, twoSizes, object(t, deployment, "count: 2"), nil).MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	for _, kept := range []string{`"future":9007199254740993`, `"future":1`, `"future":2`, `"future":3`, `"future":4`, `"future":5`,
		`"requests":{"amd.com/gpu":"2","cpu":0.5,"memory":"1024Mi"}`, `{"name":"logs"}`} {
		if !strings.Contains(string(text), kept) {
			t.Errorf("%s is missing from %s", kept, text)
		}
	}
}

func TestWarningsDenialsAndErrors(t *testing.T) {
	job := func(labels, spec string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {labels: {%s}}, `+
			`spec: {%s template: {spec: {containers: [{name: main}]}}}}`, labels, spec)
	}
	mpiJob := func(resources string) string {
		return queuedKind("kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs: {Worker: {replicas: 1, template: "+plainPod+"}, "+
			"Launcher: {template: {spec: {containers: [{name: main, resources: "+resources+"}]}}}}")
	}
	const queued = "kueue.x-k8s.io/queue-name: kaiwo"
	for name, c := range map[string]struct{ manifest, request, want string }{
		"no queue": {
			job("", ""), "count: 1", "warning kaiwo: this Job has no kueue.x-k8s.io/queue-name label, so it bypasses quota",
		},
		"a count that waits": {
			job(queued, ""), "count: 9", "warning kaiwo: it will wait, because it cannot run as things stand (TooFewDevices)",
		},
		"vRAM that cannot": {job(queued, ""), "totalVram: 2Ti", "denied TooFewDevices"},
		"a gang of two flavors": {
			job(queued, "parallelism: 2,"), "count: 8", "warning kaiwo: it will wait, because it cannot run as things stand (TooFewNodes)",
		},
		"few completions": {job(queued, "parallelism: 9, completions: 1,"), "count: 8", "fine"},
		"an absent queue": {job("kueue.x-k8s.io/queue-name: typo", ""), "totalVram: 8Gi", "denied QueueNotFound"},
		"an absent container": {
			job(queued, ""), "container: mian",
			`error metadata.annotations[kaiwo.silogen.ai/gpu-resources].container: Invalid value: "mian": ` +
				`must name one of the pod's containers [main]`,
		},
		"a launcher that requests nothing": {
			mpiJob("{}"), "count: 1", "warning kaiwo: spec.mpiReplicaSpecs.Launcher.template requests nothing, so Kueue cannot place",
		},
		"a launcher with a limit": {mpiJob("{limits: {cpu: 1}}"), "count: 1", "fine"},
		"no containers":           {`{apiVersion: batch/v1, kind: Job}`, "count: 1", "error metadata.annotations"},
	} {
		got := "fine"
		expansion, err := Expand(twoSizes, object(t, c.manifest, c.request), nil)
		switch {
		case err != nil:
			got = "error " + err.Error()
		case expansion.Denied:
			got = "denied " + string(expansion.Result.Refusal.Reason)
		case len(expansion.Warnings) > 0:
			got = "warning " + expansion.Warnings[0]
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestKindsWithSeveralTemplates(t *testing.T) {
	const (
		pod      = "{spec: {containers: [{name: main}]}}"
		ownCount = "{metadata: {annotations: {kaiwo.silogen.ai/gpu-resources: 'count: %d'}}, spec: {containers: [{name: main}]}}"
		queued   = "metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo}}"
		onSmall  = "{groupName: b, template: {metadata: {annotations: {kaiwo.silogen.ai/gpu-resources: " +
			"'{totalVram: 1000Gi, models: [mi300a]}'}}, spec: {containers: [{name: main}]}}}"
	)
	ray := func(kind, field, groups string) string {
		return fmt.Sprintf("{apiVersion: ray.io/v1, kind: %s, %s, spec: {%s: {headGroupSpec: {template: %s}, workerGroupSpecs: [%s]}}}",
			kind, queued, field, pod, groups)
	}
	group := func(name, fields string) string {
		return fmt.Sprintf("{groupName: %s, %s template: %s},", name, fields, pod)
	}
	for name, c := range map[string]struct {
		snapshot          *inventory.Snapshot
		manifest, request string
		// want has, for each template, its devices and their size, and any num-gpus.
		want string
	}{
		"the head gets none": {twoSizes, ray("RayJob", "rayClusterSpec", group("a", "")), "totalVram: 230Gi", "2×128Gi, none/0"},
		"groups agree": {
			offline.Snapshot(fleet.MI300A("a").GPUs(2), fleet.MI300X("b")),
			ray("RayJob", "rayClusterSpec", group("a", "")+group("b", "")), "totalVram: 230Gi", "2×192Gi, 2×192Gi, none/0",
		},
		"or differ if they must": {
			twoSizes, ray("RayService", "rayClusterConfig", group("a", "replicas: 4,")+strings.Replace(group("b", "numOfHosts: 4,"),
				"{spec: {", "{spec: {nodeSelector: {kubernetes.io/hostname: big}, ", 1)), "totalVram: 230Gi", "2×128Gi, 2×192Gi, none/0",
		},
		"too many together": {
			onlyBig, ray("RayJob", "rayClusterSpec", group("a", "replicas: 3,")+group("b", "replicas: 3,")), "totalVram: 230Gi", "denied",
		},
		"or if no one pool holds both": {
			twoSizes, ray("RayJob", "rayClusterSpec", group("a", "")+group("b", "")), "totalVram: 1000Gi", "8×128Gi, 6×192Gi, none/0",
		},
		"a group makes way for one that has no other pool": {
			twoSizes, ray("RayJob", "rayClusterSpec", group("a", "")+onSmall), "totalVram: 1000Gi", "6×192Gi, 8×128Gi, none/0",
		},
		"or cannot": {
			offline.Snapshot(fleet.MI300A("small"), fleet.MI210("tiny")), ray("RayJob", "rayClusterSpec", group("a", "")+onSmall),
			"totalVram: 1000Gi", "denied",
		},
		"a group's own request": {
			twoSizes, ray("RayJob", "rayClusterSpec", group("a", "")+"{groupName: b, template: "+fmt.Sprintf(ownCount, 0)+"}"),
			"count: 1", "1×128Gi, none, none/0",
		},
		"a name that KubeRay misses": {
			offline.Snapshot(fleet.MI300XMixed("m")), ray("RayJob", "rayClusterSpec", group("a", "")+group("b",
				"rayStartParams: {num-gpus: '1'},")), "{count: 2, partitioned: true}", "2×24Gi/2, 2×24Gi/1, none/0",
		},
		"a JobSet": {
			twoSizes, fmt.Sprintf("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, %s, spec: {replicatedJobs: [{name: a, "+
				"replicas: 2, template: {spec: {parallelism: 2, template: %s}}}]}}", queued, pod), "totalVram: 380Gi", "2×192Gi",
		},
		"a LeaderWorkerSet": {
			twoSizes, fmt.Sprintf("{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, %s, spec: "+
				"{leaderWorkerTemplate: {size: 4, leaderTemplate: %s, workerTemplate: %[2]s}}}", queued, pod),
			"totalVram: 230Gi", "2×128Gi, 2×128Gi",
		},
		"a PyTorchJob": {
			twoSizes, fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: PyTorchJob, %s, spec: {pytorchReplicaSpecs: {Master: "+
				"{template: %s}, Worker: {replicas: 2, template: %s}}}}", queued, fmt.Sprintf(ownCount, 1), pod),
			"count: 4", "4×128Gi, 1×128Gi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := object(t, c.manifest, c.request)
			expansion, err := Expand(c.snapshot, o, nil)
			if err != nil {
				t.Fatal(err)
			}
			got := "denied"
			if !expansion.Denied {
				got = describeTemplates(t, o)
				if diff := cmp.Diff(o, admit(t, onlyBig, object(t, c.manifest, c.request), o)); diff != "" {
					t.Errorf("sent again:\n%s", diff)
				}
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

// describeTemplates prints the devices of each pod template as count×size, followed by /num-gpus for a Ray group that has it.
func describeTemplates(t *testing.T, o *unstructured.Unstructured) string {
	t.Helper()
	k, _ := kindOf(o.GroupVersionKind())
	var parts []string
	for _, s := range k.rawTemplates(o) {
		pod, err := s.decode()
		if err != nil {
			t.Fatal(err)
		}
		part := "none"
		if record, found := expand.RecordOf(pod); found {
			part = fmt.Sprintf("%s×%s", pod.Spec.Containers[0].Resources.Limits.Name(record.Resource, ""), record.VRAMPerGPU)
		}
		if gpus, found, _ := unstructured.NestedString(s.ancestor(1), "rayStartParams", expand.RayGPUs); found {
			part += "/" + gpus
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
