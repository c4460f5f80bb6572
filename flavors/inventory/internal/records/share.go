package records

import (
	"hash/maphash"
	"reflect"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// alike hands out one copy of values that are equal, as package unique does for comparable ones. A cluster has thousands of pods and
// nodes but few sizes of them, and a small map takes hundreds of bytes. It keeps one value for each of a fixed number of hashes, so a
// collision costs only some sharing.
type alike[T any] [1024]atomic.Pointer[T]

var (
	hashSeed = maphash.MakeSeed()

	alikeAmounts    alike[vram.Amounts]
	alikeLists      alike[corev1.ResourceList]
	alikeContainers alike[[]corev1.Container]
	alikeOwners     alike[[]metav1.OwnerReference]
)

// share returns a value that equals the given one. Neither may be changed afterwards.
func (a *alike[T]) share(hash uint64, value T) T {
	slot := &a[hash%uint64(len(a))]
	if known := slot.Load(); known != nil && reflect.DeepEqual(*known, value) {
		return *known
	}
	slot.Store(&value)
	return value
}

// Share has a stripped Pod or Node use the same memory as others for the parts in which they are alike. It is for an object that nobody
// will change.
func Share(object any) {
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Capacity = alikeLists.share(hashOfList(o.Status.Capacity), o.Status.Capacity)
		o.Status.Allocatable = alikeLists.share(hashOfList(o.Status.Allocatable), o.Status.Allocatable)
	case *corev1.Pod:
		o.Spec.Containers = alikeContainers.share(hashOfList(o.Spec.Containers[0].Resources.Requests), o.Spec.Containers)
		if len(o.OwnerReferences) > 0 {
			o.OwnerReferences = alikeOwners.share(maphash.Comparable(hashSeed, o.OwnerReferences[0].UID), o.OwnerReferences)
		}
	}
}

// shared returns amounts that equal the given ones, for a record.
func shared(amounts vram.Amounts) vram.Amounts {
	var hash uint64
	for name, amount := range amounts {
		hash += hashOfAmount(name, amount)
	}
	return alikeAmounts.share(hash, amounts)
}

func hashOfList(list corev1.ResourceList) (hash uint64) {
	for name, quantity := range list {
		hash += hashOfAmount(name, vram.AmountOf(name, quantity))
	}
	return hash
}

func hashOfAmount(name corev1.ResourceName, amount int64) uint64 {
	return maphash.Comparable(hashSeed, struct {
		name   corev1.ResourceName
		amount int64
	}{name, amount})
}
