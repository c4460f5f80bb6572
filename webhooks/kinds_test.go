package webhooks

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

const (
	inQueue   = "labels: {kueue.x-k8s.io/queue-name: kaiwo}"
	asks      = "annotations: {kaiwo.silogen.ai/gpu-resources: 'count: 1'}"
	plainSpec = "spec: {containers: [{name: main}]}"
	plainPod  = "{" + plainSpec + "}"
	askingPod = "{metadata: {" + asks + "}, " + plainSpec + "}"
)

// queuedKind returns an object in the default queue with the fields of its spec.
func queuedKind(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, %s}, spec: {%s}}", apiVersion, kind, inQueue, spec)
}

// admitForGood expands a new object. It checks that nothing changes if the result is expanded again, or is sent back, or if the manifest
// is sent again to a fleet on which the choice would differ.
func admitForGood(t *testing.T, sent *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	g, stored := NewWithT(t), admit(t, twoSizes, sent, nil)
	g.Expect(admit(t, twoSizes, stored, nil)).To(BeComparableTo(stored), "created again")
	g.Expect(admit(t, onlyBig, stored, stored)).To(BeComparableTo(stored), "sent back")
	g.Expect(admit(t, onlyBig, sent, stored)).To(BeComparableTo(stored), "sent afresh")
	return stored
}

func TestOnlyTheRolesThatComputeTakeTheObjectsRequest(t *testing.T) {
	roles := func(kind, field string, names ...string) string {
		const role = ": {template: " + plainPod + "}, "
		return queuedKind("kubeflow.org/v1", kind, field+"ReplicaSpecs: {"+strings.Join(names, role)+role+"}")
	}
	server := queuedKind("kubeflow.org/v1", "TFJob", "tfReplicaSpecs: {PS: {template: "+askingPod+"}}")
	for manifest, want := range map[string]string{
		roles("TFJob", "tf", "Worker", "Chief", "Master", "PS", "Evaluator"): "2×128Gi, 2×128Gi, 2×128Gi, none, none",
		roles("XGBoostJob", "xgb", "Worker", "Master"):                       "2×128Gi, 2×128Gi",
		roles("PaddleJob", "paddle", "Worker", "Master"):                     "2×128Gi, none",
		roles("JAXJob", "jax", "Worker"):                                     "2×128Gi",
		server:                                                               "1×128Gi",
	} {
		NewWithT(t).Expect(describeTemplates(t, admitForGood(t, object(t, manifest, "totalVram: 230Gi")))).To(Equal(want), manifest)
	}
}

func TestAnMPIJobGetsASlotForEachGPU(t *testing.T) {
	mpiJob := func(fields, worker string) *unstructured.Unstructured {
		return object(t, queuedKind("kubeflow.org/v2beta1", "MPIJob",
			fields+" mpiReplicaSpecs: {Launcher: {template: "+plainPod+"}, "+worker+"}"), "totalVram: 230Gi")
	}
	describe := func(o *unstructured.Unstructured) string {
		return fmt.Sprintf("%s; %v slots", describeTemplates(t, o), mappingAt(o.Object, "spec")[mpiSlots])
	}
	const workers = "Worker: {replicas: 2, template: " + plainPod + "}"
	g := NewWithT(t)
	for _, c := range []struct{ fields, worker, want string }{
		{"", workers, "2×128Gi, none; 2 slots"},
		{"slotsPerWorker: 1,", workers, "2×128Gi, none; 2 slots"},
		{"slotsPerWorker: 16,", workers, "2×128Gi, none; 16 slots"},
		{"runLauncherAsWorker: true,", workers, "2×128Gi, 2×128Gi; 2 slots"},
		{"runLauncherAsWorker: true,", "", "2×128Gi; 2 slots"},
	} {
		g.Expect(describe(admitForGood(t, mpiJob(c.fields, c.worker)))).To(Equal(c.want), c.fields)
	}
	stored := admit(t, twoSizes, mpiJob("", workers), nil)
	g.Expect(describe(admit(t, twoSizes, requesting(stored, "count: 3"), stored))).To(Equal("3×128Gi, none; 3 slots"))
	g.Expect(describe(admit(t, twoSizes, requesting(stored, ""), stored))).To(Equal("none, none; 1 slots"))
}

func TestANotebookHasItsRecordInItsOwnAnnotations(t *testing.T) {
	g := NewWithT(t)
	for _, version := range []string{"v1", "v1beta1"} {
		stored := admitForGood(t, object(t, queuedKind("kubeflow.org/"+version, "Notebook", "template: "+plainPod), "totalVram: 230Gi"))
		g.Expect(limitsOf(t, stored)).To(Equal("main:amd.com/gpu=2"))
		g.Expect(stored.GetAnnotations()).To(HaveKey(keys.GPUChoice))
		g.Expect(mappingAt(stored.Object, "spec", "template")).To(And(HaveLen(1), HaveKeyWithValue("spec", HaveKey("affinity"))))
		g.Expect(Expand(twoSizes, requesting(stored, "count: 1"), stored)).Error().
			To(MatchError(ContainSubstring("a Notebook cannot change")))
		g.Expect(Expand(twoSizes, requesting(stored, "count: x"), nil)).Error().To(MatchError(HavePrefix("metadata.annotations[")))
	}
}

// JobSet's schema gives every replicated job the same groupName.
func TestEachJobOfAJobSetKeepsItsOwnChoice(t *testing.T) {
	const job = "{name: %s, groupName: default, template: {spec: {template: %s}}}"
	stored := admitForGood(t, object(t, queuedKind("jobset.x-k8s.io/v1alpha2", "JobSet",
		fmt.Sprintf("replicatedJobs: ["+job+", "+job+"]", "a", askingPod, "b", plainPod)), "totalVram: 230Gi"))
	NewWithT(t).Expect(describeTemplates(t, stored)).To(Equal("1×128Gi, 2×128Gi"))
}
