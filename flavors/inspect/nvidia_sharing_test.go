package inspect_test

import (
	"fmt"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestHAMisSharesAreNotWholeGPUs(t *testing.T) {
	const l4 = "GPU-a,6,23034,100,NVIDIA-NVIDIA L4,0,true:"
	const l40s = `{"id": "GPU-a", "count": 5, "devmem": 46068, "devcore": 100, "type": "NVIDIA L40S", "mode": "hami-core", "health": true}`
	const sixShares = "6 nvidia.com/gpu: l4 shared 23Gi 1/6 unreserved"
	gkeL4, twoL40S := onGKE(offering("6"), "accelerator=nvidia-l4"), fleet.L40S("n").Resource(fleet.NVIDIAGPU, "10")
	for name, tc := range map[string]struct {
		node             fleet.Builder
		annotation, want string
	}{
		"on GKE":                 {gkeL4, l4, sixShares},
		"with no labels":         {offering("6"), l4, sixShares},
		"on an instance type":    {instance("g6.xlarge", 6), l4, sixShares},
		"stated without a kind":  {stating(offering("6"), "model=l4 vram=23Gi"), l4, sixShares},
		"with scaled memory":     {gkeL4, strings.Replace(l4, "23034", "46068", 1), sixShares},
		"with feature discovery": {twoL40S, "[" + l40s + "," + l40s + "]", "10 nvidia.com/gpu: l40s shared 45Gi 1/5 unreserved"},

		"gone, on GKE":             {gkeL4.Resource(fleet.NVIDIAGPU, "1"), l4, "1 nvidia.com/gpu: l4 whole 23Gi 1/1"},
		"gone, and MIG since":      {fleet.A100Single("n"), l4, "56 nvidia.com/gpu: a100 partitioned"},
		"gone, and malformed":      {h100, "[", "8 nvidia.com/gpu: h100 whole"},
		"malformed":                {gkeL4, "GPU-a,many:", "HAMi shares the node's GPUs, and its annotation"},
		"a count beyond all sense": {gkeL4, `[{"count": 9000000000000000000, "devmem": 1}]`, "cannot be read"},
		"MIG on demand":            {twoL40S, "[" + strings.Replace(l40s, "hami-core", "mig", 1) + "]", "HAMi slices"},
		"two models":               {gkeL4, l4 + "GPU-b,6,15360,100,NVIDIA-Tesla T4,0,true:", "not alike"},
		"more than it lists":       {gkeL4.Resource(fleet.NVIDIAGPU, "12"), l4, "restart HAMi's device plugin"},
	} {
		node := tc.node.Node()
		node.Annotations = map[string]string{inspect.HAMiAnnotation: tc.annotation}
		shape, err := inspect.New(settings.Default()).Node(node)
		if got := fmt.Sprint(summary(shape), err); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAdviceNamesWhatSharesTheGPUs(t *testing.T) {
	none := fleet.L4("n").Resource(fleet.NVIDIAGPU, "0")
	expectProblems(t, cases{
		"Volcano": {
			none.Resource("volcano.sh/vgpu-number", "20").Resource("rdma/ib", "4"),
			"GPUs as 20 volcano.sh/vgpu-number, from a device plugin",
		},
		"nos": {
			none.Resource(gfd+"gpu-4gb", "3").Resource(gfd+"gpu-8gb", "1"), "as 1 nvidia.com/gpu-8gb and 3 nvidia.com/gpu-4gb",
		},
		"a plugin that has gone": {none.Resource("volcano.sh/vgpu-number", "0"), "offers none"},
		"shares under their own name": {
			none.Resource(gfd+"gpu.shared", "12"),
			"describe 2 nvidia.com/gpu, but it offers 12 nvidia.com/gpu.shared; the plugin shares GPUs and the labels do not say so: give",
		},
		"shares under the usual name": {fleet.L4("n").Resource(fleet.NVIDIAGPU, "12"), "if the plugin shares GPUs, give feature discovery"},
	})
}

func TestDRADevicesThatSeveralClaimsCanShare(t *testing.T) {
	withDefault := func(all, each string) resourcev1.DeviceCapacity {
		policy := &resourcev1.CapacityRequestPolicy{Default: new(resource.MustParse(each))}
		return resourcev1.DeviceCapacity{Value: resource.MustParse(all), RequestPolicy: policy}
	}
	for want, capacity := range map[string]map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
		"6 gpu.nvidia.com/dra: h100 shared 80Gi 1/3 unreserved, 6 healthy": {
			"memory": withDefault("80Gi", "0"), "shares": withDefault("3", "1"),
		},
		"8 gpu.nvidia.com/dra: h100 shared 20Gi 1/4, 8 healthy": {"gpu.nvidia.com/memory": withDefault("80Gi", "20Gi")},
		"2 gpu.nvidia.com/dra: h100 whole 80Gi 1/1, 2 healthy":  {"memory": withDefault("80Gi", "80Gi")},
		"2 gpu.nvidia.com/dra: h100 whole 79Gi 1/1, 2 healthy":  {"memory": {Value: resource.MustParse("79Gi")}},
		"lets any number of claims share":                       {"memory": withDefault("80Gi", "0")},
	} {
		slice := fleet.Published("n", "gpu.nvidia.com").With(2, "0", "type=gpu, productName=NVIDIA H100 80GB HBM3")
		for i := range slice.Spec.Devices {
			slice.Spec.Devices[i].AllowMultipleAllocations, slice.Spec.Devices[i].Capacity = new(true), capacity
		}
		published := inspect.SortSlices([]resourcev1.ResourceSlice{slice.ResourceSlice})
		shape, healthy, err := inspect.New(settings.Default()).DRANode(cpu.Node(), published)
		if got := fmt.Sprintf("%s, %d healthy, %v", summary(shape), healthy, err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
