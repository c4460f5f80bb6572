package workloads

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// These build the fields of inventory.Objects, as YAML.
func limitRange(item string) string {
	return "LimitRanges: [{metadata: {namespace: team, name: limits}, spec: {limits: [{" + item + "}]}}]"
}

func resourceQuota(spec string) string {
	return "ResourceQuotas: [{metadata: {namespace: team, name: quota}, spec: {" + spec + "}}]"
}

func runtimeClass(fields string) string {
	return "RuntimeClasses: [{metadata: {name: kata}, " + fields + "}]"
}

func daemonOn(node, requests string) string {
	return "Pods: [{metadata: {name: agent, ownerReferences: [{kind: DaemonSet, controller: true}]}, " +
		"spec: {nodeName: " + node + ", containers: [{resources: {requests: {" + requests + "}}}]}}]"
}

const restricted = "Namespaces: [{metadata: {name: team, labels: {pod-security.kubernetes.io/enforce: restricted}}}]"

// withPod embeds a Job whose pod has some fields.
func withPod(fields string) string {
	return "job: {spec: {template: {spec: {" + fields + "}}}}"
}

// explainAmong explains a KaiwoJob among some nodes and other objects. By default there is a node for each vendor, and one for CPUs.
func explainAmong(t *testing.T, nodes []fleet.Builder, others, spec string) Plan {
	t.Helper()
	if nodes == nil {
		nodes = []fleet.Builder{fleet.MI300X("amd"), fleet.H100("nvidia"), fleet.CPU("cpu")}
	}
	g, generated, objects := NewWithT(t), offline.Objects(nodes...), inventory.Objects{}
	g.Expect(yaml.UnmarshalStrict([]byte("{"+others+"}"), &objects)).To(Succeed())
	objects.Nodes, objects.Topologies = generated.Nodes, generated.Topologies
	objects.Flavors, objects.Queues = append(objects.Flavors, generated.Flavors...), append(objects.Queues, generated.Queues...)
	plan, err := Explain(inventory.NewSnapshot(settings.Default(), objects), settings.Default(), manifest(t, parent.Job, spec))
	g.Expect(err).NotTo(HaveOccurred())
	return plan
}

var smallGPUNode = []fleet.Builder{fleet.MI210("small").GPUs(1).CPUs("4").Memory("16Gi").Allocatable(corev1.ResourceCPU, "3920m")}

func tainted(effect corev1.TaintEffect) []fleet.Builder {
	return []fleet.Builder{fleet.H100("a").Taint("nvidia.com/gpu", "true", effect)}
}

func TestPodsRunUnderTheClustersRules(t *testing.T) {
	const (
		requests, limits = "MAIN.resources.requests['cpu','memory']", "MAIN.resources.limits['cpu','memory']"
		submitter        = ".spec.submitterPodTemplate.spec"
		onRay            = "ray: true, entrypoint: a, gpus: 1"
		withSidecar      = "gpus: 1, job: {spec: {template: {spec: {containers: [{name: a}, {name: b, resources: {limits: {cpu: 1}}}]}}}}"
		hardened         = "{allowPrivilegeEscalation:false,capabilities:{drop:[ALL]}," +
			"runAsNonRoot:true,seccompProfile:{type:RuntimeDefault}}"
	)
	for name, c := range map[string]struct {
		nodes        []fleet.Builder
		others, spec string
		want         map[string]string
	}{
		"a DaemonSet on a small node": {smallGPUNode, daemonOn("small", "cpu: 500m"), "gpus: 1", map[string]string{
			"MAIN.resources.requests.cpu": "3070m",
		}},
		"a sidecar on a small node": {smallGPUNode, "", withSidecar,
			map[string]string{"MAIN.resources.requests.cpu": "2920m"}},
		"a small CPU node": {[]fleet.Builder{fleet.CPU("small").CPUs("2").Memory("8Gi")}, daemonOn("small", "cpu: 200m"), "",
			map[string]string{requests: "900m 4Gi"}},
		"a small CPU node beside a large one": {[]fleet.Builder{fleet.CPU("small").CPUs("2").Memory("8Gi"), fleet.CPU("large")}, "", "",
			map[string]string{requests: "2 16Gi"}},

		"a default limit below the default request": {nil, limitRange("type: Container, default: {cpu: 500m, memory: 512Mi}"), "gpus: 2",
			map[string]string{requests: "8 64Gi", limits: "8 64Gi"}},
		"a default limit below a stated request": {nil, limitRange("type: Container, default: {cpu: 500m}"),
			"gpus: 1, resources: {requests: {cpu: 3}}", map[string]string{limits: "3 32Gi"}},
		"a default limit above the request": {nil, limitRange("type: Container, default: {cpu: 50}"), "gpus: 1",
			map[string]string{limits: "32Gi"}},
		"a container's bounds": {nil, limitRange("type: Container, max: {cpu: 3}, default: {cpu: 3}, min: {memory: 40Gi}"), "gpus: 1",
			map[string]string{requests: "3 40Gi"}},
		"a pod's maximum": {nil, limitRange("type: Pod, max: {cpu: 3}"),
			withSidecar, map[string]string{limits: "2 32Gi"}},
		"a ratio": {nil, limitRange("type: Container, maxLimitRequestRatio: {cpu: 2, memory: 2}"), onRay, map[string]string{
			"WORKERS..limits.cpu": "4", "HEAD..limits.cpu": "2", submitter + "..limits": "{cpu:500m,memory:200Mi}",
		}},
		"bounds on a Ray job's submitter": {nil, limitRange("type: Container, min: {memory: 256Mi}, max: {memory: 512Mi}"), onRay,
			map[string]string{submitter + "..requests.memory": "256Mi", submitter + "..limits.memory": "512Mi"}},
		"a quota on limits": {nil, resourceQuota("hard: {limits.cpu: 6, requests.memory: 1Ti}"),
			"gpuResources: {count: 1}, job: {spec: {parallelism: 2}}", map[string]string{requests: "3 32Gi", limits: "3 32Gi"}},
		"a quota on other pods": {nil, resourceQuota("hard: {limits.cpu: 1}, scopes: [Terminating]"), "gpus: 1",
			map[string]string{requests: "4 32Gi"}},

		"restricted Pod Security": {nil, restricted, onRay, map[string]string{
			"WORKERS..containers[0].securityContext": hardened, "HEAD..containers[0].securityContext": hardened,
			submitter + ".containers[0].securityContext": hardened, submitter + ".securityContext.runAsUser": "1000",
		}},
		"which leaves an embedded container alone": {nil, restricted, withPod("containers: [{name: a}]"), map[string]string{
			"MAIN.securityContext": "", "POD.securityContext": "", "MAIN.env[?(@.name=='HOME')]": "",
		}},
		"OpenShift's ranges": {nil, "Namespaces: [{metadata: {name: team, annotations: {openshift.io/sa.scc.uid-range: 740000/10000, " +
			"openshift.io/sa.scc.supplemental-groups: 750000/10000}}}]", "",
			map[string]string{"POD.securityContext": "{fsGroup:750000,runAsGroup:740000,runAsUser:740000}"}},
		"a RuntimeClass's nodes": {nil, runtimeClass("scheduling: {nodeSelector: {kubernetes.io/hostname: amd}, tolerations: [{key: k}]}"),
			"gpus: 1, " + withPod("runtimeClassName: kata"),
			map[string]string{"POD.nodeSelector": "{kubernetes.io/hostname:amd}", "POD.tolerations[0].key": "k"}},

		"a writable home": {nil, "", "", map[string]string{
			"MAIN.env[?(@.name=='HOME')].value": "/home/kaiwo", "MAIN.volumeMounts[?(@.name=='home')].mountPath": "/home/kaiwo",
			"MAIN.terminationMessagePolicy": "FallbackToLogsOnError",
		}},
		"the user's own home": {nil, "", "env: [{name: HOME, value: /data}]", map[string]string{
			"MAIN.env[?(@.name=='HOME')].value": "/data", "POD.volumes[*].name": "dshm",
		}},
		"/dev/shm in an embedded container": {nil, "", withPod("containers: [{name: a}], volumes: [{name: dshm, emptyDir: {}}]"),
			map[string]string{"MAIN.volumeMounts": "[{mountPath:/dev/shm,name:kaiwo-dshm}]"}},
		"its own /dev/shm": {nil, "", withPod("containers: [{name: a, volumeMounts: [{name: own, mountPath: /dev/shm/}]}]"),
			map[string]string{"MAIN.volumeMounts[*].name": "own"}},

		"a proxy that comes first": {nil, "", "gpus: 1, entrypoint: train, " + withPod("containers: [{name: istio-proxy}, {name: app}]"),
			map[string]string{"MAIN['resources','command']": "{}", `POD.containers[1].resources.limits.amd\.com/gpu`: "1"}},
		"the one container that asks for a GPU": {nil, "",
			"gpuResources: {count: 2}, " + withPod("containers: [{name: a}, {name: b, resources: {limits: {amd.com/gpu: 1}}}]"),
			map[string]string{"MAIN.resources": "{}", `POD.containers[1].resources.limits.amd\.com/gpu`: "2"}},
		"a GPU limit implies its vendor": {nil, "", "gpus: 2, resources: {limits: {nvidia.com/gpu: 1}}",
			map[string]string{"MAIN.resources.limits": "{memory:64Gi,nvidia.com/gpu:2}"}},
		"a vendor's taint of any effect": {tainted(corev1.TaintEffectNoExecute), "",
			"gpus: 1, gpuVendor: nvidia", map[string]string{"POD.tolerations[?(@.key=='nvidia.com/gpu')].effect": ""}},
		"a Ray head with a GPU of its own": {tainted(corev1.TaintEffectNoSchedule), "",
			"entrypoint: a, rayJob: {spec: {submissionMode: HTTPMode, rayClusterSpec: {headGroupSpec: {template: {spec: " +
				"{containers: [{name: h, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}}}",
			map[string]string{"HEAD..tolerations[?(@.key=='nvidia.com/gpu')].operator": "Exists"}},
		"a Ray group with resources": {nil, "", "entrypoint: a, gpuResources: {count: 1}, " +
			"rayJob: {spec: {rayClusterSpec: {headGroupSpec: {resources: {CPU: '0'}}}}}",
			map[string]string{"HEAD.resources": "{CPU:0,GPU:0}", "HEAD.rayStartParams": "{}"}},
		"a Job that may shrink": {nil, "", "gpuResources: {count: 4}, " +
			"job: {metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: '2'}}, spec: {parallelism: 10}}",
			map[string]string{"MAIN.env[*].name": "NUM_GPUS_PER_REPLICA HOME USER"}},

		"CPU work keeps off GPU nodes": {nil, "", "resources: {requests: {cpu: 8}}",
			map[string]string{"POD.affinity..values": "[cpu-only]"}},
		"unless only they hold it": {[]fleet.Builder{fleet.MI300X("gpu"), fleet.CPU("cpu").CPUs("4")}, "",
			"resources: {requests: {cpu: 8}}", map[string]string{"POD.affinity": ""}},
		"and off a flavor without nodes": {[]fleet.Builder{fleet.CPU("cpu").Label("kind", "spot")}, `
			Flavors: [{metadata: {name: on-demand}, spec: {nodeLabels: {kind: standard}}},
			  {metadata: {name: spot}, spec: {nodeLabels: {kind: spot}}}],
			Queues: [{metadata: {name: own}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [
			  {name: on-demand, resources: [{name: cpu, nominalQuota: 9}]}, {name: spot, resources: [{name: cpu, nominalQuota: 9}]}]}]}}]`,
			"clusterQueue: own", map[string]string{"POD.affinity..matchExpressions[1]": "{key:kind,operator:NotIn,values:[standard]}"}},
	} {
		t.Run(name, func(t *testing.T) {
			g, plan := NewWithT(t), explainAmong(t, c.nodes, c.others, c.spec)
			g.Expect(plan.Refusal).To(BeNil())
			for path, want := range c.want {
				g.Expect(query(t, plan.Child, path)).To(Equal(want), path)
			}
		})
	}
}

func TestWhatCouldNeverRunSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		nodes              []fleet.Builder
		others, spec, want string
	}{
		"a whole node beside a DaemonSet": {smallGPUNode, daemonOn("small", "cpu: 500m"), "gpus: 1, resources: {requests: {cpu: 3500m}}",
			"NodeTooSmall: .* have 3920m, of which DaemonSets and static pods leave 3420m"},
		"a limit on the whole pod": {nil, "", "gpus: 1, " + withPod("resources: {limits: {memory: 4Ti}}"), "NodeTooSmall: .* memory"},
		"a runtime's overhead": {smallGPUNode, runtimeClass("overhead: {podFixed: {cpu: 1}}"),
			"gpus: 1, resources: {requests: {cpu: 3}}, " + withPod("runtimeClassName: kata"),
			"NodeTooSmall: .*overhead of RuntimeClass kata"},
		"a runtime without nodes": {nil, runtimeClass("scheduling: {nodeSelector: {runtime: kata}}"),
			"gpus: 1, " + withPod("runtimeClassName: kata"), "NodesExcluded: .*RuntimeClass kata"},
		"a missing RuntimeClass": {nil, runtimeClass("handler: a"), withPod("runtimeClassName: b"),
			"RuntimeClassNotFound: .* b; .* has kata"},
		"a missing PriorityClass": {nil, "PodPriorities: []", withPod("priorityClassName: high"),
			"PriorityClassNotFound: .*PriorityClass high"},
		"more GPUs than the quota": {nil, resourceQuota("hard: {requests.amd.com/gpu: 1}"), "gpus: 2",
			"OverResourceQuota: .*requests.amd.com/gpu to 1, which holds 0 of its pods"},
		"more pods than the quota": {nil, resourceQuota("hard: {pods: 2}"), "gpuResources: {count: 1}, job: {spec: {parallelism: 4}}",
			"OverResourceQuota: .*holds 2 of its pods, and it needs 4"},
		"a request above the maximum": {nil, limitRange("type: Container, max: {cpu: 4}"), "gpus: 1, resources: {requests: {cpu: 5}}",
			"OutsideLimitRange: .* 5 cpu, and LimitRange limits allows at most 4"},
		"an embedded request above the default limit": {nil, limitRange("type: Container, default: {cpu: 1}"),
			withPod("containers: [{name: a, resources: {requests: {cpu: 2}}}]"), "OutsideLimitRange: Container a requests 2 cpu"},
		"a sidecar's default request": {smallGPUNode, limitRange("type: Container, defaultRequest: {cpu: 2}"),
			"gpus: 1, " + withPod("containers: [{name: a, resources: {requests: {cpu: 2}}}, {name: b}]"),
			"NodeTooSmall: A replica needs 4 cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			g, refusal := NewWithT(t), explainAmong(t, c.nodes, c.others, c.spec).Refusal
			g.Expect(refusal).NotTo(BeNil())
			g.Expect(string(refusal.Reason) + ": " + refusal.Message).To(MatchRegexp(c.want))
		})
	}
}

func TestLikelyMistakesGetAWarning(t *testing.T) {
	for spec, want := range map[string]string{
		"gpus: 1, storage: {data: {storageSize: 1Ti}}":                     "storageEnabled",
		"gpus: 1, resources: {requests: {memory: 64}}":                     "memory",
		"gpuResources: {totalVram: 80Mi}":                                  "totalVram",
		"gpuResources: {models: [mi300x, mi3000]}":                         "mi3000",
		"gpuResources: {vendor: nvidia}":                                   "rocm-ray",
		"gpuResources: {totalVram: 40Gi}, image: nvcr.io/nvidia/pytorch:1": "nvcr.io",
	} {
		NewWithT(t).Expect(explainAmong(t, nil, "", spec).Warnings).To(ConsistOf(ContainSubstring(want)), spec)
	}
	NewWithT(t).Expect(explainAmong(t, nil, "", "gpus: 1, ray: true, entrypoint: a").Warnings).To(BeEmpty())
}
