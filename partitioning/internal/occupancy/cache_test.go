package occupancy

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
)

func withEnv(values ...string) trait {
	return func(pod *corev1.Pod) {
		for _, value := range values {
			env := []corev1.EnvVar{{Name: "OTHER", Value: "all"}, {Name: "NVIDIA_VISIBLE_DEVICES", Value: value}}
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Env: env})
		}
	}
}

func inInitContainers(give trait) trait {
	return func(pod *corev1.Pod) {
		var other corev1.Pod
		give(&other)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, other.Spec.Containers...)
	}
}

// A policy picks idle nodes from the cache, and preflight then checks them against the API server.
// If the two disagreed about a pod, the policy would decide on the node and withdraw again, once in every cooldown.
func TestTheCacheAndTheAPIServerAgreeAboutAPod(t *testing.T) {
	traits := map[string]trait{
		"nothing": func(*corev1.Pod) {}, "GPUs": holdingGPUs, "GPUs to start with": inInitContainers(holdingGPUs), "a claim": claiming,
		"a mirror annotation": mirrored, "a run ID": kaiwoJobs, "tolerations": tolerant, "a deletion": deleted,
		"a pod set label":         func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, keys.KueuePodSet, "main") },
		"an end":                  func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		"all GPUs visible":        withEnv("all"),
		"no GPUs visible":         withEnv("none", "void", ""),
		"GPUs visible in the 1st": withEnv("0,1", "void"),
		"GPUs visible in the 2nd": withEnv("none", "0,1"),
		"GPUs visible at first":   inInitContainers(withEnv("all")),
		"readiness": func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled}, {Type: corev1.PodReady, Status: corev1.ConditionTrue},
			}
		},
	}
	// conclusions has all that partitioning asks about a cached pod.
	conclusions := func(pod *corev1.Pod) map[string]bool {
		all := map[string]bool{"is a ready agent": driver.Serves("team/owner", []corev1.Pod{*pod}), "is static": isStatic(pod)}
		for _, m := range managers.All {
			all["keeps a node busy for "+m.Name] = KeepsBusy(pod, m)
			all["reaches the GPUs of "+m.Name] = m.Reaches != nil && m.Reaches(pod)
		}
		return all
	}
	g := NewWithT(t)
	for _, owner := range []string{"", "Job", "ReplicaSet", "DaemonSet", "Node"} {
		for first, giveFirst := range traits {
			for second, giveSecond := range traits {
				live := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod"}}
				if owner != "" {
					live.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Name: "owner", Controller: new(true)}}
				}
				giveFirst(live)
				giveSecond(live)
				cached := live.DeepCopy()
				g.Expect(inventory.Strip(cached)).To(BeIdenticalTo(cached))
				g.Expect(conclusions(cached)).To(Equal(conclusions(live)), "a pod of %q with %s and %s", owner, first, second)
			}
		}
	}
}

func TestADownloadDoesNotKeepANodeBusy(t *testing.T) {
	g, pod := NewWithT(t), &corev1.Pod{}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: "train-download", Controller: new(true)}}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, keys.RunID, "run"+keys.DownloadSuffix)
	g.Expect(KeepsBusy(pod, managers.All[0])).To(BeFalse())
	holdingGPUs(pod)
	g.Expect(KeepsBusy(pod, managers.All[0])).To(BeTrue())
}
