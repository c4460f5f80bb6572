package webhooks

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

func annotate(o *unstructured.Unstructured, key, value string) *unstructured.Unstructured {
	annotations := o.GetAnnotations()
	annotations[key] = value
	o.SetAnnotations(annotations)
	return o
}

// groupPod returns a pod of a queued group, with the gate that Kueue's webhook adds.
func groupPod(t *testing.T, size int, request string) *unstructured.Unstructured {
	t.Helper()
	return annotate(object(t, `{apiVersion: v1, kind: Pod,
		metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo, kueue.x-k8s.io/pod-group-name: g}},
		spec: {containers: [{name: main}], schedulingGates: [{name: kueue.x-k8s.io/admission}]}}`, request),
		"kueue.x-k8s.io/pod-group-total-count", fmt.Sprint(size))
}

func TestAPodGroupIsSolvedAsAGang(t *testing.T) {
	g := NewWithT(t)
	snapshot := offline.Snapshot(fleet.MI300A("small"), fleet.MI300X("big-1"), fleet.MI300X("big-2"))
	for size, want := range map[int]struct{ devices, warning string }{
		4: {"2×128Gi", ""},
		5: {"2×192Gi", ""},
		9: {"2×192Gi", "can never run if more than 8 of its 9 pods ask for this (TooFewNodes)"},
	} {
		pod := groupPod(t, size, "totalVram: 230Gi")
		g.Expect(warningsFor(t, snapshot, pod)).To(sayOrBeEmpty(want.warning))
		g.Expect(devicesOf(t, pod)).To(Equal(want.devices), "%d pods", size)
	}
	g.Expect(Expand(snapshot, groupPod(t, 2, "totalVram: 2Ti"), nil)).To(HaveField("Denied", true))
}

// devicesOf prints the recorded choice of an object's first template, as count×size.
func devicesOf(t *testing.T, o *unstructured.Unstructured) string {
	t.Helper()
	record, _ := expand.RecordOf(podsOf(t, o)[0])
	return fmt.Sprintf("%d×%s", record.Count, record.VRAMPerGPU)
}

func TestThePodsOfAGroupGetTheSameGPUsAsRoomChanges(t *testing.T) {
	g := NewWithT(t)
	objects := offline.Objects(fleet.MI300A("small"), fleet.MI300X("big"))
	all := corev1.ResourceList{fleet.GPU: resource.MustParse("8")}
	objects.Pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: corev1.PodSpec{
		NodeName: "small", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: all}}},
	}}}
	busy, pod := inventory.NewSnapshot(settings.Default(), objects), groupPod(t, 2, "totalVram: 230Gi")
	g.Expect(admit(t, busy, pod, nil)).To(Equal(admit(t, twoSizes, pod, nil)))

	pod.SetLabels(nil)
	g.Expect(devicesOf(t, admit(t, busy, pod, nil))).To(Equal("2×192Gi"), "a lone pod goes where there is room")
}

func TestPodsThatDifferInTheirGPUsDifferInKueuesRoleHash(t *testing.T) {
	const key = "kueue.x-k8s.io/role-hash"
	g := NewWithT(t)
	hashed := func(hash, request string) *unstructured.Unstructured {
		return admit(t, twoSizes, annotate(groupPod(t, 2, request), key, hash), nil)
	}
	hash := func(o *unstructured.Unstructured) string { return o.GetAnnotations()[key] }
	pod := hashed("0123abcd", "totalVram: 100Gi")
	g.Expect(hash(pod)).To(And(MatchRegexp("^[0-9a-f]{8}$"), Equal(hash(hashed("0123abcd", "totalVram: 100Gi")))))
	g.Expect(hash(pod)).NotTo(BeElementOf(
		hash(hashed("0123abcd", "totalVram: 230Gi")), hash(hashed("0123abcd", "totalVram: 190Gi")),
		hash(hashed("aaaabbbb", "totalVram: 100Gi"))))
	g.Expect(hash(admit(t, twoSizes, pod, nil))).To(Equal(hash(pod)), "expanded twice")
	g.Expect(hash(hashed("workers", "count: 1"))).To(Equal("workers"), "a pod set that the user named")
}

func TestAJobIsDeniedOnlyIfItsMinimumParallelismCannotRun(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo}},
		spec: {parallelism: 10, template: {spec: {containers: [{name: main}]}}}}`
	for least, denied := range map[string]bool{"4": false, "5": true, "": true} {
		sent := annotate(object(t, job, "totalVram: 230Gi"), "kueue.x-k8s.io/job-min-parallelism", least)
		NewWithT(t).Expect(Expand(onlyBig, sent, nil)).To(HaveField("Denied", denied), "at least %q", least)
	}
}
