package webhooks

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

const plainTemplate = "template: {spec: {containers: [{name: ray}]}}"

// queuedRay returns a RayCluster with the fields of its head and of its one worker group.
func queuedRay(t *testing.T, head, workers, request string) *unstructured.Unstructured {
	t.Helper()
	return object(t, fmt.Sprintf("{apiVersion: ray.io/v1, kind: RayCluster, metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo}}, "+
		"spec: {headGroupSpec: {%s}, workerGroupSpecs: [{groupName: w, %s %s}]}}", head, workers, plainTemplate), request)
}

// groupsOf returns the worker group and the head of such a cluster, and not copies of them.
func groupsOf(o *unstructured.Unstructured) (workers, head map[string]any) {
	k, _ := kindOf(o.GroupVersionKind())
	templates := k.rawTemplates(o)
	return templates[0].ancestor(1), templates[1].ancestor(1)
}

func TestARayGroupWithResourcesGetsItsGPUsThere(t *testing.T) {
	const request = "{count: 2, partitioned: true}"
	snapshot, g := offline.Snapshot(fleet.MI300XMixed("m")), NewWithT(t)
	have := func(resources string) OmegaMatcher {
		return And(HaveKeyWithValue("rayStartParams", BeEmpty()),
			HaveKeyWithValue("resources", WithTransform(yaml.Marshal, MatchYAML(resources))))
	}
	stored := admit(t, snapshot, queuedRay(t, "resources: {CPU: '0'}, "+plainTemplate, "resources: {CPU: '4'},", request), nil)
	workers, head := groupsOf(stored)
	g.Expect(head).To(have("{CPU: '0', GPU: '0'}"))
	g.Expect(workers).To(have("{CPU: '4', GPU: '2'}"))

	workers, _ = groupsOf(admit(t, snapshot, requesting(stored, "{count: 3, partitioned: true}"), stored))
	g.Expect(workers).To(have("{CPU: '4', GPU: '3'}"))

	workers, _ = groupsOf(admit(t, snapshot, queuedRay(t, plainTemplate, "resources: {gpu: '1'},", request), nil))
	g.Expect(workers).To(have("{gpu: '1'}"), "the user's own count")

	stored = admit(t, snapshot, queuedRay(t, plainTemplate, "", request), nil)
	sent := stored.DeepCopy()
	_, head = groupsOf(sent)
	head["resources"] = map[string]any{"CPU": "0"}
	_, head = groupsOf(admit(t, snapshot, sent, stored))
	g.Expect(head).To(have("{CPU: '0', GPU: '0'}"), "resources that were added later")
}

func TestARayGroupIsSolvedAndChargedWithinItsBounds(t *testing.T) {
	for fields, want := range map[string]int64{
		"replicas: 0, minReplicas: 4,":                 4,
		"minReplicas: 4,":                              4,
		"replicas: 9, maxReplicas: 3,":                 3,
		"replicas: 2, minReplicas: 1, maxReplicas: 5,": 2,
	} {
		g, manifest := NewWithT(t), queuedRay(t, plainTemplate, fields, "count: 8")
		stored := manifest.DeepCopy()
		g.Expect(warningsFor(t, onlyBig, stored)).To(ContainSubstring(": %d replicas of 8 GPUs", want), fields)
		workers, _ := groupsOf(stored)
		g.Expect(workers).To(HaveKeyWithValue("replicas", want), fields)
		g.Expect(admit(t, onlyBig, manifest, stored)).To(Equal(stored), fields)
	}
}

func TestAHeadWithItsOwnGPUIsToleratedOnlyWhenSolvedAfresh(t *testing.T) {
	g := NewWithT(t)
	manifest := queuedRay(t, "template: {spec: {containers: [{name: ray, resources: {limits: {amd.com/gpu: 1}}}]}}", "", "count: 1")
	stored := admit(t, onlyBig, manifest, nil)
	pods := podsOf(t, stored)
	g.Expect(pods[1].Spec.Tolerations).To(Equal(pods[0].Spec.Tolerations))
	g.Expect(admit(t, onlyBig, manifest, stored)).To(Equal(stored))

	_, head := groupsOf(stored)
	unstructured.RemoveNestedField(head, "template", "spec", "tolerations")
	g.Expect(admit(t, onlyBig, manifest, stored)).To(Equal(stored), "as an earlier release stored it")
}
