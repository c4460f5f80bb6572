package workloads

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

var snapshot = offline.Snapshot(fleet.MI300X("a"), fleet.MI300X("b"), fleet.MI300XCPX("c"), fleet.CPU("d"))

func manifest(t *testing.T, typ parent.Type, spec string) client.Object {
	t.Helper()
	object := typ.NewObject()
	const metadata = `{name: w, namespace: team, uid: u, labels: {team: a}, ` +
		`annotations: {note: hello, kubectl.kubernetes.io/last-applied-configuration: x}}`
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: %s, spec: {%s}}", metadata, spec), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// abbreviations expands the short names that the tests' JSONPaths use for the parts of a child.
var abbreviations = strings.NewReplacer(
	"WORKERS", ".spec.rayClusterSpec.workerGroupSpecs[*]",
	"HEAD", ".spec.rayClusterSpec.headGroupSpec",
	"POD", ".spec.template.spec",
	"MAIN", ".spec.template.spec.containers[0]",
)

// query reads a JSONPath, which may use the abbreviations, from an object.
func query(t *testing.T, object client.Object, path string) string {
	t.Helper()
	var tree any
	text, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(text, &tree)
	}
	finder := jsonpath.New("").AllowMissingKeys(true)
	if err == nil {
		err = finder.Parse("{" + abbreviations.Replace(path) + "}")
	}
	var found strings.Builder
	if err == nil {
		err = finder.Execute(&found, tree)
	}
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(found.String(), `"`, "")
}

func TestChildren(t *testing.T) {
	const (
		pair = "template: {spec: {initContainers: [{name: fetch}], " +
			"containers: [{name: main, env: [{name: A, value: own}], resources: %s}, {name: logs, image: own}]}}"
		gpus = `MAIN.resources.limits.amd\.com/gpu`
	)
	embedded := func(resources string) string { return "job: {spec: {" + fmt.Sprintf(pair, resources) + "}}, " }
	for name, c := range map[string]struct {
		typ  parent.Type
		spec string
		want map[string]string
	}{
		"a generated Job": {parent.Job, "gpuResources: {count: 2}, user: a@b.com, podTemplateSpecLabels: {extra: x}", map[string]string{
			".metadata.labels": "{kaiwo.silogen.ai/name:w,kaiwo.silogen.ai/run-id:u," +
				"kaiwo.silogen.ai/type:job,kaiwo.silogen.ai/user:a-b.com,kueue.x-k8s.io/queue-name:kaiwo,team:a}",
			".spec.template.metadata.labels": "{extra:x,kaiwo.silogen.ai/name:w,kaiwo.silogen.ai/run-id:u," +
				"kaiwo.silogen.ai/type:job,kaiwo.silogen.ai/user:a-b.com,team:a}",
			".spec.template.metadata.annotations.note":                                 "hello",
			`.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration`: "",
			".spec['suspend','backoffLimit','ttlSecondsAfterFinished']":                "true 0 3600",
			"MAIN['name','image']":           "workload ghcr.io/silogen/rocm-ray:6.4",
			"MAIN.resources":                 "{limits:{amd.com/gpu:2,memory:64Gi},requests:{amd.com/gpu:2,cpu:8,memory:64Gi}}",
			"MAIN.volumeMounts[0].mountPath": "/dev/shm",
			"POD.volumes[0].emptyDir.medium": "Memory",
			"POD.securityContext":            "{fsGroup:1000,runAsGroup:1000,runAsUser:1000}",
		}},
		"without GPUs": {parent.Job, "dangerous: true", map[string]string{
			"MAIN.resources":      "{limits:{memory:16Gi},requests:{cpu:2,memory:16Gi}}",
			"MAIN.env[*].value":   "0 1 0",
			"POD.securityContext": "", "POD.affinity..values": "[cpu-only]",
		}},
		"an embedded Job": {parent.Job, embedded("{}") +
			"gpuResources: {count: 4}, image: mine, env: [{name: A, value: all}], " +
			"imagePullSecrets: [{name: s}], entrypoint: train", map[string]string{
			"POD.containers[*].image": "mine own", "POD.initContainers[*].image": "mine", "POD.imagePullSecrets[*].name": "s",
			"MAIN.env[*].value": "4 1 4 own", "POD.containers[1].env[3].value": "all", "MAIN.command[0,4]": "/bin/sh train",
			gpus: "4", "POD.containers[1].resources": "{}", "POD.initContainers[0].resources": "{}", "POD.securityContext": "",
		}},
		"resources fill key by key": {parent.Job, embedded("{requests: {memory: 9Gi}, limits: {cpu: 1}}") +
			"resources: {requests: {cpu: 3}, limits: {memory: 4Gi}}", map[string]string{
			"MAIN.resources":              "{limits:{cpu:1,memory:9Gi},requests:{memory:9Gi}}",
			"POD.containers[1].resources": "{limits:{memory:4Gi},requests:{cpu:3}}",
		}},
		"GPUs in resources are a count": {parent.Job, embedded("{}") + "resources: {limits: {amd.com/gpu: 3}}", map[string]string{
			gpus: "3", "MAIN.resources.requests.cpu": "12", "POD.containers[1].resources": "{}",
		}},
		"but lose to gpuResources": {parent.Job, "gpuResources: {count: 1}, " +
			"resources: {limits: {amd.com/gpu: 3, nvidia.com/gpu: 1}}", map[string]string{
			"MAIN.resources.limits": "{amd.com/gpu:1,memory:32Gi}",
		}},
		"parallelism counts as replicas": {parent.Job, "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}", map[string]string{
			"MAIN.env[*].value": "16 2 8 /home/kaiwo kaiwo",
		}},
		"gpus on a Job": {parent.Job, "gpus: 5, gpuVendor: AMD, gpuModels: [MI300X]", map[string]string{gpus: "5"}},
		"a generated Deployment": {parent.Service, "gpuResources: {partitioned: true}, replicas: 3", map[string]string{
			".spec.replicas": "3", ".spec.strategy.rollingUpdate.maxUnavailable": "0",
			"MAIN.resources.requests":    "{amd.com/gpu:1,cpu:500m,memory:4Gi}",
			".spec.selector.matchLabels": "{kaiwo.silogen.ai/name:w,kaiwo.silogen.ai/type:service}",
		}},
		"an embedded Deployment": {parent.Service, "gpus: 1, deployment: {metadata: {uid: old}, " +
			"spec: {replicas: 2, strategy: {type: Recreate}, selector: {matchLabels: {team: b}}, " +
			"template: {metadata: {labels: {team: b}}}}}", map[string]string{
			".spec.replicas": "2", ".spec.strategy": "{type:Recreate}", ".spec.template.metadata.labels.team": "b", ".metadata.uid": "",
		}},
		"gpus: 14 is 2 × 7":     {parent.Service, "gpus: 14", map[string]string{".spec.replicas": "2", gpus: "7"}},
		"gpus: 9 is 2 × 5":      {parent.Service, "gpus: 9", map[string]string{".spec.replicas": "2", gpus: "5"}},
		"gpus at zero replicas": {parent.Service, "gpus: 16, replicas: 0", map[string]string{".spec.replicas": "0", gpus: "8"}},
		"GPUs as overhead":      {parent.Job, "job: {spec: {template: {spec: {overhead: {amd.com/gpu: 1}}}}}", map[string]string{gpus: ""}},
		"a generated RayJob": {parent.Job, "ray: true, gpus: 14, entrypoint: python a.py, image: mine, " +
			"resources: {requests: {cpu: 9}}, requiredTopologyLabel: kaiwo/topology-rack, " +
			"preferredTopologyLabel: kubernetes.io/hostname", map[string]string{
			".spec['entrypoint','suspend','shutdownAfterJobFinishes']":                         "python a.py true true",
			"WORKERS['replicas','minReplicas','maxReplicas']":                                  "2 2 2",
			"WORKERS.template.spec.containers[0]['name','image']":                              "ray-worker mine",
			"WORKERS.template.spec.containers[0].resources.requests":                           "{amd.com/gpu:7,cpu:9,memory:224Gi}",
			`WORKERS.template.metadata.annotations.kueue\.x-k8s\.io/podset-required-topology`:  "kaiwo.silogen.ai/topology.rack",
			`WORKERS.template.metadata.annotations.kueue\.x-k8s\.io/podset-preferred-topology`: "",
			"HEAD.rayStartParams":                                 "{num-gpus:0}",
			"HEAD.template.spec.affinity..values":                 "[mi300x-64x24gi-128c-1536gi,mi300x-8x192gi-128c-1536gi]",
			"HEAD.template.spec.affinity..operator":               "NotIn",
			"HEAD.template.spec.containers[0].resources.requests": "{cpu:2,memory:16Gi}",
			"HEAD.template.spec.containers[0].env[*].value":       "14 2 7 /home/kaiwo kaiwo",
			".spec.submitterPodTemplate.spec.containers[0].image": "mine",
		}},
		"gpus: 9 on Ray": {parent.Job, "ray: true, gpus: 9, entrypoint: a", map[string]string{
			"WORKERS.replicas": "2", `WORKERS.template.spec.containers[0].resources.limits.amd\.com/gpu`: "5",
		}},
		"an embedded RayJob": {parent.Job, "gpuResources: {count: 2}, rayJob: {spec: {entrypoint: own, " +
			"rayClusterSpec: {workerGroupSpecs: [{groupName: a, replicas: 3}, {groupName: b, minReplicas: 2}]}}}", map[string]string{
			".spec.entrypoint": "own", "WORKERS.replicas": "3 2",
			`WORKERS.template.spec.containers[0].resources.limits.amd\.com/gpu`: "2 2",
			"HEAD.template.spec.containers[0].env[*].value":                     "10 5 2 /home/kaiwo kaiwo",
		}},
		"a generated RayService": {parent.Service, "ray: true, replicas: 3, gpuResources: {partitioned: true}, " +
			"serveConfigV2: 'applications: [{name: a}]'", map[string]string{
			".spec.serveConfigV2": "applications: [{name: a}]", ".spec.rayClusterConfig.suspend": "true",
			".spec.rayClusterConfig.workerGroupSpecs[*].replicas":                   "3",
			".spec.rayClusterConfig.headGroupSpec.template.spec.tolerations[*].key": "kaiwo.silogen.ai/partitioned kaiwo.silogen.ai/shared",
		}},
		"volumes": {parent.Job, "storage: {storageEnabled: true, data: {storageSize: 1Ti}, " +
			"huggingFace: {storageSize: 50 GB, mountPath: /hf}}, " +
			"secretVolumes: [{name: s, secretName: t, key: k, subPath: f, mountPath: /etc/f}]", map[string]string{
			"MAIN.volumeMounts[*].mountPath":                 "/dev/shm /workload /hf /etc/f /home/kaiwo",
			"POD.volumes[*].persistentVolumeClaim.claimName": "w-data w-hf",
			"POD.volumes[3].secret":                          "{items:[{key:k,path:f}],secretName:t}",
			"MAIN.env[3]":                                    "{name:HF_HOME,value:/hf}",
		}},
		"storage that is not enabled": {parent.Job, "storage: {data: {download: {s3: [{}]}}}", map[string]string{
			"POD.volumes[*].name": "dshm home",
		}},
		"nodes": {parent.Job, "nodes: 3, gpuResources: {count: 2}, env: [{name: MASTER_PORT, value: '1'}]", map[string]string{
			".spec['parallelism','completions','completionMode']": "3 3 Indexed", "POD.subdomain": "w",
			"MAIN.env[?(@.name=='PET_MASTER_ADDR')].value": "w-0.w", "MAIN.env[?(@.name=='PET_MASTER_PORT')].value": "1",
			"MAIN.env[?(@.name=='NUM_GPUS')].value": "6", ".spec.podFailurePolicy.rules[0].action": "FailJob",
		}},
		"a sweep": {parent.Job, "job: {spec: {completionMode: Indexed, completions: 30, parallelism: 10}}", map[string]string{
			".spec.backoffLimitPerIndex": "0", ".spec.backoffLimit": "",
		}},
		"indexes that all run at once": {
			parent.Job, "job: {spec: {completionMode: Indexed, completions: 2, parallelism: 2}}",
			map[string]string{".spec.backoffLimitPerIndex": "", ".spec.backoffLimit": "0"},
		},
		"volumes of its own": {
			parent.Job, "serviceAccountName: me, volumes: [{name: dshm, emptyDir: {}}], volumeMounts: [{name: dshm, mountPath: /dev/shm}]",
			map[string]string{"POD.volumes[*].name": "dshm home", "POD.serviceAccountName": "me"},
		},
		"ports": {parent.Service, "ports: [{containerPort: 53, protocol: UDP}, {containerPort: 80}]", map[string]string{
			"MAIN.ports[*].containerPort": "53 80", "MAIN.readinessProbe.tcpSocket.port": "80",
		}},
		"gpus over parallelism": {parent.Job, "gpus: 4, job: {spec: {parallelism: 2}}", map[string]string{gpus: "2"}},
		"a limit on the whole pod": {
			parent.Job, "gpus: 1, job: {spec: {template: {spec: {resources: {limits: {memory: 2Gi}}}}}}",
			map[string]string{"MAIN.resources.requests": "{amd.com/gpu:1,cpu:4}"},
		},
		"resources give a lone head workers": {parent.Job, "entrypoint: a, resources: {limits: {amd.com/gpu: 2}}, " +
			"rayJob: {spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [{name: h}]}}}}}}", map[string]string{
			`WORKERS.template.spec.containers[0].resources.limits.amd\.com/gpu`: "2",
		}},
		"gpus over replicas":     {parent.Service, "gpus: 8, replicas: 4", map[string]string{".spec.replicas": "4", gpus: "2"}},
		"gpus at so many apiece": {parent.Service, "gpus: 8, gpusPerReplica: 2", map[string]string{".spec.replicas": "4", gpus: "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := Explain(snapshot, settings.Default(), manifest(t, c.typ, c.spec))
			if err != nil || plan.Refusal != nil {
				t.Fatal(err, plan.Refusal)
			}
			for path, want := range c.want {
				if got := query(t, plan.Child, path); got != want {
					t.Errorf("%s:\n got %s\nwant %s", path, got, want)
				}
			}
		})
	}
}

func TestMalformedWorkloads(t *testing.T) {
	for _, c := range []struct{ spec, want string }{
		{"gpuResources: {totalVram: 80}", "spec.gpuResources.totalVram: .* did you mean 80Gi"},
		{"gpuResources: {container: x}", `spec.gpuResources.container: .*\[workload\]`},
		{"gpuResources: {shared: true, count: 2}", "spec.gpuResources.count: .*must be 1 with shared"},
		{"gpuResources: {count: 1}, gpus: 1", "spec.gpus: .*use gpuResources.count"},
		{"gpus: 1, gpuVendor: acme", "spec.gpuVendor: Unsupported"},
		{"gpus: 4, gpusPerReplica: 2", "spec.gpus: .*disagrees"},
		{"replicas: 2", "spec.replicas: .*job.spec.parallelism"},
		{"nodes: 2, job: {spec: {parallelism: 3}}", "spec.nodes: .*another parallelism"},
		{"nodes: 2, job: {spec: {template: {spec: {restartPolicy: OnFailure}}}}", "spec.nodes: .*OnFailure"},
		{"nodes: 2, ray: true, entrypoint: a", "spec.nodes: .*Ray"},
		{"volumeMounts: [{name: a, mountPath: /a}]", `spec.volumeMounts\[0\].name: .*spec.volumes`},
		{"volumes: [{name: a}, {name: a}]", `spec.volumes\[1\].name`},
		{"clusterQueue: Team A", "spec.clusterQueue: .*lower-case"},
		{"podTemplateSpecLabels: {a: b c}", "spec.podTemplateSpecLabels"},
		{"resources: {requests: {cpu: 2}, limits: {cpu: 1}}", `spec.resources.limits\[cpu\]: .*at least the request`},
		{"resources: {requests: {cpu: 1}, limits: {cpu: '1e999999999'}}", `spec.resources\[cpu\]: .*from 0 to 2Ei`},
		{"ray: true", "spec.entrypoint: Required"},
		{"ray: true, entrypoint: a, job: {}", "spec.job: .*rayJob"},
		{"entrypoint: a, rayJob: {spec: {clusterSelector: {a: b}}}", "spec.rayJob.spec.clusterSelector"},
		{"entrypoint: a, rayJob: {spec: {rayClusterSpec: {enableInTreeAutoscaling: true}}}", "enableInTreeAutoscaling"},
		{"entrypoint: a, gpus: 4, rayJob: {spec: {rayClusterSpec: {workerGroupSpecs: [{}, {}]}}}", "spec.gpus: .*several worker groups"},
		{"entrypoint: a, rayJob: {spec: {deletionStrategy: {deletionRules: [{policy: DeleteSelf}]}}}", "deletionRules: .*leave it out"},
		{"requiredTopologyLabel: a b", "spec.requiredTopologyLabel"},
		{"storage: {storageEnabled: true, data: {}}", "spec.storage.data.storageSize: Required"},
		{"storage: {storageEnabled: true, data: {storageSize: 100}}", "spec.storage.data.storageSize: .*unit"},
		{"storage: {storageEnabled: true, data: {storageSize: 1Gi, claimName: a}}", "spec.storage.data.storageSize: .*remove one"},
		{"storage: {storageEnabled: true, data: {claimName: A}}", "spec.storage.data.claimName: .*PersistentVolumeClaim"},
		{"storage: {storageEnabled: true, data: {claimName: a}, huggingFace: {claimName: a}}", "huggingFace.claimName: .*that of data"},
		{"secretVolumes: [{name: dshm, secretName: a, mountPath: /a}]", `spec.secretVolumes\[0\].name`},
		{"secretVolumes: [{name: a, secretName: a, mountPath: a}]", `spec.secretVolumes\[0\].mountPath: .*absolute`},
		{"gpuVendor: nvidia, resources: {limits: {amd.com/gpu: 2}}", "spec.gpuVendor: .*disagrees"},
		{"gpuModels: [mi300x], resources: {limits: {amd.com/cpx_nps4: 2}}", "spec.gpuModels: .*use gpuResources"},
		{"job: {kind: Deployment}", "spec.job.kind: Unsupported"},
		{"job: {spec: {parallelsim: 2}}", `spec.job: .*unknown field "spec.parallelsim"`},
		{"job: {template: {}}", "spec.job: .*fields under spec"},
		{"job: {spec: {template: {spec: {restartPolicy: Always}}}}", "spec.job.spec.template.spec.restartPolicy"},
		{"job: {metadata: {annotations: {kaiwo.silogen.ai/gpu-resources: x}}}", "spec.gpuResources"},
		{"clusterQueue: a, job: {metadata: {labels: {kueue.x-k8s.io/queue-name: b}}}", "spec.clusterQueue: .*disagrees"},
	} {
		_, err := Explain(snapshot, settings.Default(), manifest(t, parent.Job, c.spec))
		if err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
			t.Errorf("%s: got error %v, want %s", c.spec, err, c.want)
		}
	}
}

// Children in clusters carry this hash. If it changed, an upgrade would restart every service.
func TestTheSpecHashIsStable(t *testing.T) {
	const spec = "gpuResources: {totalVram: 230Gi}, image: a, env: [{name: A, value: b}], deployment: {spec: {minReadySeconds: 1}}"
	for _, extra := range []string{"", ", replicas: 7", ", version: two"} {
		if got := parent.Of(manifest(t, parent.Service, spec+extra)).SpecHash(); got != "765a2cd9465aff36" {
			t.Errorf("with %q: got %s", extra, got)
		}
	}
}
