package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// problems lists the findings that are not ok, each as "check result: message".
func problems(report Report) (lines []string) {
	for _, f := range report {
		if f.Result != ok {
			lines = append(lines, fmt.Sprintf("%s %s: %s", f.Check, f.Result, f.Message))
		}
	}
	return lines
}

func TestHealthyClusterPassesEveryCheck(t *testing.T) {
	g := NewWithT(t)
	report := healthyCluster().check(t)
	g.Expect(report).To(And(HaveLen(len(checks)), HaveEach(HaveField("Result", ok))))
	g.Expect(report.Healthy()).To(BeTrue())
}

func TestEachFaultHasOneFinding(t *testing.T) {
	notReady := func(kind string) []metav1.Condition {
		return []metav1.Condition{{Type: kind, Status: metav1.ConditionFalse, Message: "It is broken."}}
	}
	named := metav1.ObjectMeta{Name: "split"}
	team := func(key string) *kueue.ClusterQueue {
		return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "team", Annotations: map[string]string{key: "mi300x: 8"}}}
	}
	nodePool := func(gpus string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": map[string]any{"name": "gpus"},
			"spec": map[string]any{"limits": map[string]any{"nvidia.com/gpu": gpus}},
		}}
	}
	pool := func(gpus int32) *infra.ElasticPool {
		declared := fleet.ElasticPool("gpus", "l40s", 2)
		declared.Spec.Node.GPU.Count = gpus
		return &declared
	}
	cpus := func() *infra.ElasticPool { return new(fleet.ElasticPool("cpus", "", 1)) }
	for want, spoil := range map[string]func(c *fakeCluster){
		"^kueue failed: Install Kueue .*does not serve kueue.x-k8s.io/v1beta2": func(c *fakeCluster) { clear(c.kinds) },
		"^kaiwo failed: .*no kind KaiwoService": func(c *fakeCluster) {
			c.kinds[kaiwo.GroupVersion.String()] = []string{"KaiwoJob"}
		},
		"^autoscaler warning: NodePool gpus has GPUs and no ElasticPool.*Replace each": func(c *fakeCluster) { c.add(nodePool("16")) },
		"^autoscaler warning: NodePool gpus may grow past the 2 maxNodes.*16 GPUs": func(c *fakeCluster) {
			c.add(nodePool("24"), pool(8), cpus())
		},
		"^autoscaler warning: NodePool gpus stops at 1 of the 2 maxNodes": func(c *fakeCluster) {
			c.add(nodePool("8"), pool(8), cpus())
		},
		"^autoscaler warning: ElasticPool gpus .Invalid.: spec.node.gpu.count": func(c *fakeCluster) { c.add(pool(0), cpus()) },
		"^autoscaler warning: No ElasticPool has CPU nodes":                    func(c *fakeCluster) { c.add(pool(8)) },
		"^autoscaler warning: NodePool gpus has the taint team:NoSchedule": func(c *fakeCluster) {
			tainted, taints := nodePool("16"), []any{map[string]any{"key": "team", "effect": "NoSchedule"}}
			_ = unstructured.SetNestedSlice(tainted.Object, taints, "spec", "template", "spec", "taints")
			c.add(tainted, pool(8), cpus())
		},
		"^autoscaler warning: Cluster Autoscaler runs": func(c *fakeCluster) {
			c.add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "cluster-autoscaler-status"}})
		},
		"^version failed: Kueue is older than 0.17": func(c *fakeCluster) { c.workloadSpec = workloadSpecs[kueue16] },
		"^version warning: Kueue is 0.18":           func(c *fakeCluster) { c.workloadSpec = workloadSpecs[kueue18] },
		"^ray warning: KubeRay is older than 1.6":   func(c *fakeCluster) { clear(c.rayServiceSpec) },
		"^ray warning: KubeRay is 1.7 or later": func(c *fakeCluster) {
			c.rayServiceSpec = specSchema{"managedBy": {}, "suspend": {}}
		},
		"^integrations failed: Add batch/job .*namespace team": func(c *fakeCluster) { c.integrations.Delete("Job") },
		"^integrations failed: Add pod ":                       func(c *fakeCluster) { c.integrations.Delete("Pod") },
		"^integrations failed: Add deployment ": func(c *fakeCluster) {
			c.integrations.Delete("Deployment")
		},
		"^ray failed: Add ray.io/rayjob":     func(c *fakeCluster) { c.integrations.Delete("RayJob") },
		"^webhook failed: .*is not expanded": func(c *fakeCluster) { c.expands = false },
		"^leader failed: No operator": func(c *fakeCluster) {
			c.lease.Spec.HolderIdentity = new("")
		},
		"^leader failed: .*holds the Lease": func(c *fakeCluster) {
			c.lease.Spec.RenewTime.Time = now.Add(-time.Minute)
		},
		"^nodes warning: Node stale: ": func(c *fakeCluster) {
			c.add(fleet.MI300XStale("stale").Node())
		},
		"^nodes warning: No node has GPUs":                       func(c *fakeCluster) { c.node = fleet.CPU("cpu").Node() },
		"^nodes warning: The label .*node.pool is missing.* gpu": func(c *fakeCluster) { c.unlabelled = true },
		"^sharing warning: The flavor any, in prod, covers 1 of the GPU nodes": func(c *fakeCluster) {
			quota := kueue.FlavorQuotas{Name: "any", Resources: []kueue.ResourceQuota{{Name: fleet.GPU}}}
			c.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "any"}}, &kueue.ClusterQueue{
				ObjectMeta: metav1.ObjectMeta{Name: "prod"},
				Spec:       kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{quota}}}},
			})
		},
		"^queues failed: The default queue kaiwo does not exist": func(c *fakeCluster) {
			c.queue.Name, c.queue.Labels = "other", nil
		},
		"^queues warning: ClusterQueue kaiwo: It is broken": func(c *fakeCluster) {
			c.queue.Status.Conditions = notReady(kueue.ClusterQueueActive)
		},
		"^queues warning: ClusterQueue team: .*quota-gpu has no effect; did you mean .*quota-gpus": func(c *fakeCluster) {
			c.add(team(keys.Prefix + "quota-gpu"))
		},
		"^queues warning: The guarantees of team come to 8 .* taint, such as kept:NoSchedule": func(c *fakeCluster) {
			c.node = fleet.MI300X("gpu").Taint("kept", "", corev1.TaintEffectNoSchedule).Node()
			c.add(team(keys.QuotaGPUs))
		},
		"^queues warning: ClusterQueue kaiwo covers pods": func(c *fakeCluster) {
			c.queue.Spec.ResourceGroups = []kueue.ResourceGroup{{
				CoveredResources: []corev1.ResourceName{corev1.ResourcePods},
				Flavors:          []kueue.FlavorQuotas{{Name: "mi300x-8x192gi-128c-1536gi"}},
			}}
		},
		"^partitioning warning: Plan split is Degraded.*It is broken": func(c *fakeCluster) {
			status := infra.PlanStatus{Phase: infra.PlanDegraded, Conditions: notReady(infra.ConditionReady)}
			c.add(&infra.PartitioningPlan{ObjectMeta: named, Status: status})
		},
		"^partitioning warning: Policy split is Invalid. It is broken": func(c *fakeCluster) {
			status := infra.PolicyStatus{Phase: infra.PolicyInvalid, Conditions: notReady(infra.ConditionReady)}
			c.add(&infra.PartitioningPolicy{ObjectMeta: named, Status: status})
		},
		"^partitioning warning: Node gpu is still held for the deleted plan gone": func(c *fakeCluster) {
			c.node.Labels[keys.Plan] = "gone"
		},
	} {
		t.Run(want, func(t *testing.T) {
			g, c := NewWithT(t), healthyCluster()
			spoil(c)
			report := c.check(t)
			g.Expect(problems(report)).To(ConsistOf(MatchRegexp(want)))
			g.Expect(report.Healthy()).To(Equal(strings.Contains(want, " warning: ")))
		})
	}
}

func TestAVendorsTaintGetsAdviceAndIsNoFault(t *testing.T) {
	c := healthyCluster()
	c.node = fleet.MI300X("gpu").Taint(string(fleet.GPU), "", corev1.TaintEffectNoSchedule).Node()
	NewWithT(t).Expect(c.check(t)).To(And(HaveEach(HaveField("Result", ok)),
		ContainElement(HaveField("Message", ContainSubstring("toleration {key: amd.com/gpu, operator: Exists}")))))
}

func TestNoCheckFollowsAFailedPrerequisite(t *testing.T) {
	c := healthyCluster()
	clear(c.kinds)
	NewWithT(t).Expect(c.check(t)).To(HaveLen(1))
}

func TestMissingKubeRayIsNoFault(t *testing.T) {
	c := healthyCluster()
	delete(c.kinds, "ray.io/v1")
	NewWithT(t).Expect(c.check(t)).
		To(And(HaveEach(HaveField("Result", ok)), ContainElement(HaveField("Message", HavePrefix("KubeRay is not")))))
}

func TestRefusedDryRuns(t *testing.T) {
	g, c := NewWithT(t), healthyCluster()
	c.createErr = apierrors.NewForbidden(schema.GroupResource{Resource: "jobs"}, "", errors.New("no right"))
	report := c.check(t)
	g.Expect(problems(report)).To(HaveEach(MatchRegexp("^(integrations|webhook|ray) unknown: ")))
	g.Expect(report.Healthy()).To(BeTrue(), "a missing right says nothing of the cluster")

	c.createErr = errors.New(`failed calling webhook "expand.kaiwo.silogen.ai"`)
	g.Expect(problems(c.check(t))).To(ContainElement(HavePrefix("webhook failed: No annotated object or KaiwoJob can be created.")))
}

func TestLongListOfFindingsIsCut(t *testing.T) {
	g, c := NewWithT(t), healthyCluster()
	for i := range 13 {
		c.add(fleet.MI300XStale(fmt.Sprint("stale-", i)).Node())
	}
	g.Expect(problems(c.check(t))).To(And(HaveLen(11), ContainElement("nodes warning: And 3 more.")))
}

func TestKueuesDefaultTimeoutGetsAdvice(t *testing.T) {
	advice := ContainElement(HaveField("Message", ContainSubstring("waitForPodsReady.timeout")))
	for config, want := range map[string]OmegaMatcher{
		"{}":                              advice,
		"waitForPodsReady: {timeout: 2h}": Not(advice),
		"featureGates: {DisableWaitForPodsReady: true}": Not(advice),
	} {
		c := healthyCluster()
		c.workloadSpec = workloadSpecs[kueue19]
		c.configureKueue(config)
		NewWithT(t).Expect(c.check(t)).To(And(HaveEach(HaveField("Result", ok)), want), config)
	}
}

func TestDRA(t *testing.T) {
	const (
		class    = "gpu.intel.com"
		mapping  = "resources: {deviceClassMappings: [{name: gpu.intel.com/dra, deviceClassNames: [gpu.intel.com]}]}\n"
		gateOf17 = "featureGates: {DynamicResourceAllocation: true}"
	)
	type spoiler func(*fakeCluster, *resourcev1.DeviceClass)
	standsForPlugin := func(_ *fakeCluster, class *resourcev1.DeviceClass) {
		class.Spec.ExtendedResourceName = new(string(fleet.GPU))
	}
	for name, test := range map[string]struct {
		release kueueRelease
		config  string
		spoil   spoiler
		want    string
	}{
		"0.17 with its gate":    {kueue17, mapping + gateOf17, nil, "^$"},
		"0.17 without it":       {kueue17, mapping, nil, "^dra failed: Kueue does not"},
		"0.19 needs no gate":    {kueue19, mapping, nil, "^$"},
		"0.19 with DRA off":     {kueue19, mapping + "featureGates: {KueueDRAIntegration: false}", nil, "^dra failed: Kueue does not"},
		"another quota name":    {kueue19, strings.Replace(mapping, "/dra", "/gpu", 1), nil, "^dra failed: Kueue does not"},
		"no ConfigMap":          {kueue17, "", nil, "^dra unknown: "},
		"0.19 takes a plugin's": {kueue19, mapping, standsForPlugin, "^dra failed: Kueue charges amd.com/gpu as gpu.intel.com/dra"},
		"0.19 as advised":       {kueue19, kueueSettings(kueue19, []string{class}), standsForPlugin, "^$"},
		"0.17 as advised":       {kueue17, kueueSettings(kueue17, []string{class}), standsForPlugin, "^$"},
		"no DeviceClass": {
			kueue19, mapping, func(_ *fakeCluster, class *resourcev1.DeviceClass) { class.Name = "other" }, "^dra failed: There is no Dev",
		},
		"early work is not freed": {
			kueue19, mapping, func(c *fakeCluster, _ *resourcev1.DeviceClass) { c.settings.ReleaseEarlyWorkloads = false },
			"^dra warning: .*releaseEarlyWorkloads.$",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), healthyCluster()
			deviceClass := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: class}}
			c.workloadSpec = workloadSpecs[test.release]
			c.add(fleet.CPU("dra").Node(), new(fleet.PublishedB60s("dra", 2).ResourceSlice), deviceClass)
			if test.spoil != nil {
				test.spoil(c, deviceClass)
			}
			if test.config != "" {
				c.configureKueue(test.config)
			}
			report := c.check(t)
			g.Expect(strings.Join(problems(report), "\n")).To(MatchRegexp(test.want))
			g.Expect(report.String()).To(ContainSubstring("- {name: gpu.intel.com/dra, deviceClassNames: [gpu.intel.com]}"))
			g.Expect(strings.Contains(report.String(), "DynamicResourceAllocation:")).
				To(Equal(test.release == kueue17), "a later Kueue does not start with that gate")
		})
	}
}
