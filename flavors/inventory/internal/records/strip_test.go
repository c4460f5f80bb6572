package records

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// busyPod has something in every field that decides what a pod takes and where it goes.
const busyPod = `
metadata:
  labels: {kaiwo.silogen.ai/run-id: run, app: train}
  annotations: {kueue.x-k8s.io/workload: job-train, note: text}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: uid, controller: true}]
spec:
  nodeName: node
  nodeSelector: {disk: ssd}
  tolerations: [{key: reserved, operator: Exists}]
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
    {matchExpressions: [{key: kaiwo.silogen.ai/node.gpu.vendor, operator: In, values: [amd]}]}]}}}
  overhead: {cpu: 250m}
  runtimeClassName: kata
  resources: {limits: {memory: 100Gi}}
  resourceClaims: [{name: gpus, resourceClaimTemplateName: kaiwo-2-gpu.intel.com}]
  initContainers:
    - {name: fetch, resources: {requests: {memory: 64Gi}}}
    - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 1}}}
  containers:
    - {name: main, resources: {requests: {cpu: 4}, limits: {amd.com/gpu: 2, memory: 8Gi, rdma/hca: 1}}}
`

// checkSameRecord fails if the cache's stripped copy of an object, also when stripped twice, has another record than the whole one.
func checkSameRecord[T runtime.Object, R any](t *testing.T, whole T, recordOf func(T) *R) {
	t.Helper()
	stripped, _ := whole.DeepCopyObject().(T)
	for range 2 {
		Strip(stripped)
		want, got := recordOf(whole), recordOf(stripped)
		// A pod set points to its whole pod, of which only what goes into its keys is read.
		options := []cmp.Option{cmpopts.IgnoreFields(PodSet{}, "Pod"), cmpopts.EquateComparable(Workload{}.Shape),
			cmp.AllowUnexported(PodSet{})}
		if diff := cmp.Diff(want, got, options...); want == nil || diff != "" {
			t.Errorf("the record of a %T is nil, or differs:\n%s", whole, diff)
		}
	}
}

func TestStrippingChangesNoRecord(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(busyPod), &pod); err != nil {
		t.Fatal(err)
	}
	checkSameRecord(t, &pod, OfPod)

	workload := &kueue.Workload{}
	workload.Spec.PodSets = []kueue.PodSet{{Count: 3, Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}}}
	checkSameRecord(t, workload, OfWorkload)

	namespace := &corev1.Namespace{}
	namespace.Annotations = map[string]string{openShiftUsers: "5000/10", openShiftGroups: "6000-6009"}
	checkSameRecord(t, namespace, OfNamespace)

	node := fleet.MI300X("node").Label(keys.NodePool, "pool").Taint("reserved", "", corev1.TaintEffectNoSchedule)
	checkSameRecord(t, node.Node(), OfNode)
	checkSameRecord(t, node.NotReady().Node(), OfNode)
}
