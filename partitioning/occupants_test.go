package partitioning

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

var managersTaint = corev1.Taint{Key: "amd-dcm", Value: "up", Effect: corev1.TaintEffectNoExecute}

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

func seeingAllGPUs(pod *corev1.Pod) {
	pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}}}}
}

var (
	underDCM    = infra.Target{Driver: "dcm"}
	underMIG    = infra.Target{Driver: "mig"}
	underReboot = infra.Target{Driver: "mig", MayReboot: true}
)

func fateOf(owner string, force bool, traits ...trait) string {
	return fateUnder(underDCM, owner, force, traits...)
}

// fateUnder says where a pod ends up, whose owner is of the given kind.
func fateUnder(target infra.Target, owner string, force bool, traits ...trait) (fate string) {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod"}}
	if owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Name: "owner", Controller: new(true)}}
	}
	for _, give := range traits {
		give(&pod)
	}
	o := sortOccupants([]corev1.Pod{pod}, target, "kaiwo-system", force)
	for name, count := range map[string]int{
		"service": len(o.services), "batch": len(o.batch), "swept": len(o.swept), "terminating": len(o.terminating), "blocks": len(o.blockers),
	} {
		if count > 0 {
			fate += name
		}
	}
	if o.gone() == nil {
		fate += "stays"
	}
	return fate
}

func TestSortOccupants(t *testing.T) {
	for name, tc := range map[string]struct{ got, want string }{
		"a Deployment's":                 {fateOf("ReplicaSet", false, holdingGPUs), "service"},
		"a tolerant Deployment's":        {fateOf("ReplicaSet", false, tolerant), "stays"},
		"one that would bring GPUs back": {fateOf("ReplicaSet", true, tolerant, holdingGPUs), "blocks"},
		"a tolerant bare Pod, by force":  {fateOf("", true, tolerant, holdingGPUs), "batch"},
		"a bare Pod":                     {fateOf("", false), "blocks"},
		"a bare Pod, by force":           {fateOf("", true), "batch"},
		"a Job's":                        {fateOf("Job", false), "blocks"},
		"a PyTorchJob's":                 {fateOf("PyTorchJob", false), "blocks"},
		"a RayCluster's":                 {fateOf("RayCluster", false), "blocks"},
		"a KaiwoJob's":                   {fateOf("Job", false, kaiwoJobs), "batch"},
		"on its way":                     {fateOf("", false, deleted, holdingGPUs), "terminating"},
		"a DaemonSet's":                  {fateOf("DaemonSet", false), "swept"},
		"a tolerant DaemonSet's":         {fateOf("DaemonSet", false, tolerant), "stays"},
		"tolerant, with GPUs":            {fateOf("DaemonSet", true, tolerant, holdingGPUs), "blocks"},
		"tolerant, with a claim":         {fateOf("DaemonSet", true, tolerant, claiming), "blocks"},
		"static":                         {fateOf("Node", false, mirrored), "stays"},
		"static, with GPUs":              {fateOf("Node", true, mirrored, holdingGPUs), "blocks"},
		"the operator":                   {fateOf("ReplicaSet", false, kaiwosOwn, tolerant), "stays"},
		"GPU work in its namespace":      {fateOf("ReplicaSet", false, kaiwosOwn, holdingGPUs), "service"},

		"MIG: no GPUs":                {fateUnder(underMIG, "", false), "stays"},
		"MIG: GPUs":                   {fateUnder(underMIG, "ReplicaSet", false, holdingGPUs), "service"},
		"MIG: a claim":                {fateUnder(underMIG, "Job", false, kaiwoJobs, claiming), "batch"},
		"MIG: GPUs without a request": {fateUnder(underMIG, "ReplicaSet", false, seeingAllGPUs), "service"},
		"MIG: NVIDIA's own DaemonSet": {fateUnder(underMIG, "DaemonSet", false, seeingAllGPUs), "stays"},
		"MIG: a DaemonSet with GPUs":  {fateUnder(underMIG, "DaemonSet", true, holdingGPUs), "blocks"},
		"reboot: no GPUs":             {fateUnder(underReboot, "ReplicaSet", false), "service"},
		"reboot: a bare Pod":          {fateUnder(underReboot, "", false), "blocks"},
		"reboot: a DaemonSet's":       {fateUnder(underReboot, "DaemonSet", false), "stays"},
		"reboot: it would come back":  {fateUnder(underReboot, "ReplicaSet", false, tolerant), "stays"},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %q, want %q", name, tc.got, tc.want)
		}
	}
}

func TestEveryPodHasOneFateAndNoneKeepsItsGPUs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		owner := rapid.SampledFrom([]string{"", "Job", "ReplicaSet", "DaemonSet"}).Draw(t, "owner")
		traits := rapid.SliceOfN(rapid.SampledFrom([]trait{tolerant, mirrored, deleted, kaiwosOwn, kaiwoJobs}), 0, 4).Draw(t, "traits")
		force, leaving := rapid.Bool().Draw(t, "force"), BeElementOf("service", "batch", "swept", "terminating", "blocks")
		target := rapid.SampledFrom([]infra.Target{underDCM, underMIG, underReboot}).Draw(t, "target")
		g.Expect(fateUnder(target, owner, force, traits...)).To(Or(leaving, Equal("stays")))
		g.Expect(fateUnder(target, owner, force, append(traits, holdingGPUs)...)).To(leaving)
	})
}
