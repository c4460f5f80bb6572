package webhooks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// Kueue's keys for a pod group, which is a set of plain Pods that it admits together.
const (
	podGroupName  = "kueue.x-k8s.io/pod-group-name"
	podGroupCount = "kueue.x-k8s.io/pod-group-total-count"
	// roleHash names the pod set that a pod belongs to.
	roleHash      = "kueue.x-k8s.io/role-hash"
	admissionGate = "kueue.x-k8s.io/admission"
)

// generatedHash matches a role hash that Kueue computed, as opposed to the name of a pod set that someone chose.
var generatedHash = regexp.MustCompile(`^[0-9a-f]{8}$`)

// podGroupSize returns the number of pods in a Pod's group. It is 0 for a Pod without a group, and for any other kind.
func podGroupSize(t *template) int32 {
	if t.path != self || cmp.Or(t.pod.Labels[podGroupName], t.pod.Annotations[podGroupName]) == "" {
		return 0
	}
	size, _ := strconv.ParseInt(t.pod.Annotations[podGroupCount], 10, 32) // Kueue refuses what is not a number.
	return int32(size)
}

// solvePodGroup solves one pod as a gang of its whole group. The pods come one by one, so it ignores room, which could change between
// them and give them different GPUs.
//
// The group may also hold pods that ask for less, such as a launcher, and we cannot see them. So a group that is too large is not
// denied: it gets a warning, and the choice that holds the most of its pods.
func (a *annotated) solvePodGroup(pod inventory.Part, size int32) inventory.Solution {
	snapshot := a.snapshot.IgnoringRoom()
	solve := func(pods int) inventory.Solution {
		pod.Demand.Replicas, pod.Demand.Gang = int32(pods), true
		return snapshot.SolveAll([]inventory.Part{pod})
	}
	whole := solve(int(size))
	if whole.Refusal == nil {
		return whole
	}
	if affinityValues(pod.Target.Pod) > maxSearchedAffinity {
		single := solve(1)
		if single.Refusal == nil {
			a.warn("its pod group can never run if all its %d pods ask for this (%s): %s",
				size, whole.Refusal.Reason, whole.Refusal.Message)
		}
		return single
	}
	most := sort.Search(int(size), func(pods int) bool { return solve(pods+1).Refusal != nil })
	if most == 0 {
		return whole
	}
	a.warn("its pod group can never run if more than %d of its %d pods ask for this (%s): %s",
		most, size, whole.Refusal.Reason, whole.Refusal.Message)
	return solve(most)
}

// maxSearchedAffinity is the largest node affinity for which solvePodGroup searches for the most pods that fit. Each of the search's
// steps, of which there may be 31, matches the affinity against every node.
const maxSearchedAffinity = 32

// affinityValues counts the requirements in a pod's required node affinity, and their values.
func affinityValues(pod *corev1.PodSpec) (count int) {
	for _, term := range podspec.RequiredTerms(pod) {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			count += 1 + len(requirement.Values)
		}
	}
	return count
}

// renewRoleHash folds a Pod's GPUs into its role hash, if Kueue's webhook ran before ours and so computed that without them. Otherwise
// pods that differ only in their GPUs would share one pod set, and all be charged as the first.
func renewRoleHash(t *template, record expand.Record) {
	hash := t.pod.Annotations[roleHash]
	gated := slices.Contains(t.pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: admissionGate})
	if _, expanded := t.sent.Annotations[keys.GPUChoice]; t.path != self || expanded || !gated || !generatedHash.MatchString(hash) {
		return
	}
	sum := sha256.Sum256(fmt.Appendln(nil, hash, record.Resource, record.Count, record.Container, t.pod.Spec.Affinity))
	t.pod.Annotations[roleHash] = fmt.Sprintf("%x", sum[:4])
}
