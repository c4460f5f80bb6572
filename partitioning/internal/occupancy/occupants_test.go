package occupancy

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

type trait func(*corev1.Pod)

func holdingGPUs(pod *corev1.Pod) {
	one := corev1.ResourceList{fleet.GPU: resource.MustParse("1")}
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: one, Limits: one}}}
}
func claiming(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }
func tolerant(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}
func mirrored(pod *corev1.Pod) {
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""}
}
func deleted(pod *corev1.Pod)   { pod.DeletionTimestamp = new(metav1.Now()) }
func kaiwosOwn(pod *corev1.Pod) { pod.Namespace = "kaiwo-system" }
func kaiwoJobs(pod *corev1.Pod) { pod.Labels = map[string]string{keys.RunID: "run"} }

func restarting(policy corev1.RestartPolicy) trait {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = policy }
}

func seeingAllGPUs(pod *corev1.Pod) {
	pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}}}}
}

var (
	underDCM    = infra.Target{Driver: "dcm"}
	underMIG    = infra.Target{Driver: "mig"}
	underReboot = infra.Target{Driver: "mig", MayReboot: true}
)

func groupOf(owner string, force bool, traits ...trait) string {
	return groupUnder(underDCM, owner, force, traits...)
}

// groupUnder says which group of occupants a pod is in, given the kind of its owner. A pod that is in none stays.
func groupUnder(target infra.Target, owner string, force bool, traits ...trait) (group string) {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod"}}
	if owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Name: "owner", Controller: new(true)}}
	}
	for _, give := range traits {
		give(&pod)
	}
	o := Classify([]corev1.Pod{pod}, target, "kaiwo-system", force)
	for name, count := range map[string]int{
		"service": len(o.Services), "batch": len(o.Batch), "tainted off": len(o.RemovedByTaint),
		"terminating": len(o.Terminating), "blocks": len(o.Blockers),
	} {
		if count > 0 {
			group += name
		}
	}
	if o.CheckGone() == nil {
		group += "stays"
	}
	return group
}

func TestClassify(t *testing.T) {
	for name, tc := range map[string]struct{ got, want string }{
		"a workflow's step":              {groupOf("Workflow", false, holdingGPUs, restarting(corev1.RestartPolicyNever)), "blocks"},
		"a retried step, forced":         {groupOf("TaskRun", true, holdingGPUs, restarting(corev1.RestartPolicyOnFailure)), "batch"},
		"an unknown kind's server":       {groupOf("Notebook", false, holdingGPUs, restarting(corev1.RestartPolicyAlways)), "service"},
		"a Deployment's":                 {groupOf("ReplicaSet", false, holdingGPUs), "service"},
		"a tolerant Deployment's":        {groupOf("ReplicaSet", false, tolerant), "stays"},
		"one that would bring GPUs back": {groupOf("ReplicaSet", true, tolerant, holdingGPUs), "blocks"},
		"a tolerant bare Pod, by force":  {groupOf("", true, tolerant, holdingGPUs), "batch"},
		"a bare Pod":                     {groupOf("", false), "blocks"},
		"a bare Pod, by force":           {groupOf("", true), "batch"},
		"a Job's":                        {groupOf("Job", false), "blocks"},
		"a PyTorchJob's":                 {groupOf("PyTorchJob", false), "blocks"},
		"a RayCluster's":                 {groupOf("RayCluster", false), "blocks"},
		"a KaiwoJob's":                   {groupOf("Job", false, kaiwoJobs), "batch"},
		"on its way":                     {groupOf("", false, deleted, holdingGPUs), "terminating"},
		"a DaemonSet's":                  {groupOf("DaemonSet", false), "tainted off"},
		"a tolerant DaemonSet's":         {groupOf("DaemonSet", false, tolerant), "stays"},
		"tolerant, with GPUs":            {groupOf("DaemonSet", true, tolerant, holdingGPUs), "blocks"},
		"tolerant, with a claim":         {groupOf("DaemonSet", true, tolerant, claiming), "blocks"},
		"static":                         {groupOf("Node", false, mirrored), "stays"},
		"static, with GPUs":              {groupOf("Node", true, mirrored, holdingGPUs), "blocks"},
		"the operator":                   {groupOf("ReplicaSet", false, kaiwosOwn, tolerant), "stays"},
		"GPU work in its namespace":      {groupOf("ReplicaSet", false, kaiwosOwn, holdingGPUs), "service"},

		"MIG: no GPUs":                {groupUnder(underMIG, "", false), "stays"},
		"MIG: GPUs":                   {groupUnder(underMIG, "ReplicaSet", false, holdingGPUs), "service"},
		"MIG: a claim":                {groupUnder(underMIG, "Job", false, kaiwoJobs, claiming), "batch"},
		"MIG: GPUs without a request": {groupUnder(underMIG, "ReplicaSet", false, seeingAllGPUs), "service"},
		"MIG: NVIDIA's own DaemonSet": {groupUnder(underMIG, "DaemonSet", false, seeingAllGPUs), "stays"},
		"MIG: a DaemonSet with GPUs":  {groupUnder(underMIG, "DaemonSet", true, holdingGPUs), "blocks"},
		"reboot: no GPUs":             {groupUnder(underReboot, "ReplicaSet", false), "service"},
		"reboot: a bare Pod":          {groupUnder(underReboot, "", false), "blocks"},
		"reboot: a DaemonSet's":       {groupUnder(underReboot, "DaemonSet", false), "stays"},
		"reboot: it would come back":  {groupUnder(underReboot, "ReplicaSet", false, tolerant), "stays"},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %q, want %q", name, tc.got, tc.want)
		}
	}
}

func TestEveryPodHasOneGroupAndNoneKeepsItsGPUs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		owner := rapid.SampledFrom([]string{"", "Job", "ReplicaSet", "DaemonSet"}).Draw(t, "owner")
		traits := rapid.SliceOfN(rapid.SampledFrom([]trait{tolerant, mirrored, deleted, kaiwosOwn, kaiwoJobs}), 0, 4).Draw(t, "traits")
		force, leaving := rapid.Bool().Draw(t, "force"), BeElementOf("service", "batch", "tainted off", "terminating", "blocks")
		target := rapid.SampledFrom([]infra.Target{underDCM, underMIG, underReboot}).Draw(t, "target")
		g.Expect(groupUnder(target, owner, force, traits...)).To(Or(leaving, Equal("stays")))
		g.Expect(groupUnder(target, owner, force, append(traits, holdingGPUs)...)).To(leaving)
	})
}
