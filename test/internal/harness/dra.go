package harness

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

const draQueue = "kaiwo-dra"

// AddDRANodes makes a node for each slice, and the drivers' classes. It waits until the queue is active with quota for them all.
func AddDRANodes(ctx context.Context, published ...fleet.Slice) {
	GinkgoHelper()
	for class, selector := range map[string]string{
		"gpu.intel.com": `device.driver == "gpu.intel.com"`, "gpu.amd.com": `device.driver == "gpu.amd.com"`,
		"gpu.nvidia.com": `device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"`,
		"mig.nvidia.com": `device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "mig"`,
	} {
		Expect(client.IgnoreAlreadyExists(K8s.Create(ctx, &resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: class},
			Spec: resourcev1.DeviceClassSpec{
				Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}},
			},
		}))).To(Succeed())
	}
	want := ClaimableQuota(ctx)
	for _, slice := range published {
		for _, device := range slice.Spec.Devices {
			shares := device.Capacity["shares"].Value
			want += max(shares.Value(), 1)
		}
		Expect(K8s.Create(ctx, &slice.ResourceSlice)).To(Succeed())
		node := fleet.CPU(*slice.Spec.NodeName).Node()
		Expect(K8s.Create(ctx, node)).To(Succeed())
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(keys.NodePool, HavePrefix("dra-"))))
	}
	Eventually(ctx, ClaimableQuota).Should(Equal(want))
}

// ClaimableQuota sums the devices in the queue of the DRA flavors, once Kueue has taken them in.
func ClaimableQuota(ctx context.Context) (devices int64) {
	var queue kueue.ClusterQueue
	if K8s.Get(ctx, client.ObjectKey{Name: draQueue}, &queue) != nil ||
		!meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive) {
		return 0
	}
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				if inspect.ClassOf(quota.Name) != "" {
					devices += quota.NominalQuota.Value()
				}
			}
		}
	}
	return devices
}

// AllocatedNodes lists, for each allocated ResourceClaim in the spec's namespace, the node of each of its devices, such as "a a".
func AllocatedNodes(ctx context.Context) (claims []string) {
	GinkgoHelper()
	var list resourcev1.ResourceClaimList
	Expect(K8s.List(ctx, &list, client.InNamespace(Namespace))).To(Succeed())
	for _, claim := range list.Items {
		if claim.Status.Allocation != nil {
			var pools []string
			for _, result := range claim.Status.Allocation.Devices.Results {
				pools = append(pools, result.Pool)
			}
			claims = append(claims, strings.Join(pools, " "))
		}
	}
	return claims
}
