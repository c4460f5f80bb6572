package records

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func strippedPod(t *testing.T) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(busyPod), pod); err != nil {
		t.Fatal(err)
	}
	Strip(pod)
	return pod
}

func TestAlikePodsShareTheirMemory(t *testing.T) {
	first, second := strippedPod(t), strippedPod(t)
	Share(first)
	Share(second)
	if &first.Spec.Containers[0] != &second.Spec.Containers[0] || &first.OwnerReferences[0] != &second.OwnerReferences[0] {
		t.Error("each pod has its own container or owner")
	}
	if reflect.ValueOf(OfPod(first).Requests).Pointer() != reflect.ValueOf(OfPod(second).Requests).Pointer() {
		t.Error("each record has its own requests")
	}
}

// There are more sizes here than hashes, so some collide.
func TestSharingChangesNoObject(t *testing.T) {
	model := strippedPod(t)
	for i := range 1500 {
		pod, node := model.DeepCopy(), fleet.MI300X("node").CPUs(strconv.Itoa(i+1)).Node()
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewQuantity(int64(i), resource.DecimalSI)
		pod.OwnerReferences[0].UID = types.UID(strconv.Itoa(i))
		for _, object := range []runtime.Object{pod, node} {
			want := object.DeepCopyObject()
			if Share(object); !reflect.DeepEqual(want, object) {
				t.Fatalf("(-want +got):\n%s", cmp.Diff(want, object))
			}
		}
	}
}
