package churn

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

// A run passes if the operator is right, and also if an invariant is blind. So each is shown a history that breaks it.
func TestInvariantsNoticeABrokenCluster(t *testing.T) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	node := fleet.MI300X("gpu").Label(keys.NodePool, "whole").Label(keys.NodeVRAM, "192Gi")
	job := func(s kaiwo.State) *kaiwo.KaiwoJob {
		return &kaiwo.KaiwoJob{ObjectMeta: named("train"), Status: kaiwo.WorkloadStatus{Status: s}}
	}
	pod := func(name, gpus string, phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				batchv1.JobNameLabel: "train", batchv1.ControllerUidLabel: name,
			}},
			Spec: corev1.PodSpec{NodeName: "gpu", Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: harness.PlainGPUs(gpus)},
			}}},
			Status: corev1.PodStatus{Phase: phase},
		}
	}
	workload := &kueue.Workload{ObjectMeta: named("train"), Spec: kueue.WorkloadSpec{
		PodSets: []kueue.PodSet{{Count: 2, Template: corev1.PodTemplateSpec{Spec: pod("", "4", "").Spec}}},
	}}
	standby := func(admission *kueue.Admission) *kueue.Workload {
		labelled := workload.DeepCopy()
		labelled.Labels, labelled.Status.Admission = map[string]string{keys.Standby: "run", keys.Name: "train"}, admission
		return labelled
	}
	succeeded := &batchv1.Job{ObjectMeta: named("train"), Status: batchv1.JobStatus{Succeeded: 1}}
	added := func(objects ...client.Object) (changes []change) {
		for _, object := range objects {
			changes = append(changes, change{Object: object})
		}
		return changes
	}

	for want, changes := range map[string][]change{
		"no job is lost":                     added(job(kaiwo.StateFailed)),
		"a finished job stays finished":      added(job(kaiwo.StateComplete), job(kaiwo.StatePending)),
		"no job is run again":                {{Object: succeeded, Deleted: true}, {Object: &batchv1.Job{ObjectMeta: named("train")}}},
		"no job runs twice at once":          added(pod("a", "1", corev1.PodRunning), pod("b", "1", corev1.PodRunning)),
		"no node is overbooked":              added(node.Node(), pod("a", "5", corev1.PodRunning), pod("b", "4", corev1.PodPending)),
		"no GPU is partitioned while in use": added(node.Node(), pod("a", "1", corev1.PodRunning), node.Split(2).Node()),
		"no work is lost: train is gone":     nil,
		"deleted work leaves nothing":        added(&batchv1.Job{ObjectMeta: named("deleted")}),
		"holds quota without a job":          added(job(kaiwo.StatePending), standby(&kueue.Admission{})),
		"waits for a job that does not":      added(job(kaiwo.StateRunning), standby(nil)),
		"admitted pods run":                  added(pod("a", "1", corev1.PodPending)),
		"stranded: gpu has a cordon":         added(node.Cordoned().Node()),
		"stranded: gpu has the taint":        added(node.Taint(keys.TaintFailed, "", corev1.TaintEffectNoSchedule).Node()),
		"stranded: gpu has no flavor":        added(fleet.MI300X("gpu").Node()),
		"plans finish":                       added(node.Node(), &infra.PartitioningPlan{ObjectMeta: named("gpu")}),
		"quota equals the usable nodes":      added(node.Node()),
		"no Workload waits":                  added(node.Node(), workload),
		"no KaiwoJob waits":                  added(node.Node(), job(kaiwo.StatePending)),
	} {
		c := &churn{history: &history{pending: changes, past: state{}}, submissions: []*submission{
			{object: kaiwoJob("train", ""), request: request{gib: 230, pods: 4}, exitCode: "0"},
			{object: kaiwoJob("deleted", ""), deleted: true},
		}}
		err := errors.Join(c.history.replay(c.checkChange), c.checkSettled(c.history.past))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
