package inspect_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestDRANode(t *testing.T) {
	intel, nvidia, amd := fleet.Published("n", "gpu.intel.com"), fleet.Published("n", "gpu.nvidia.com"), fleet.Published("n", "gpu.amd.com")
	const a100, b60s = "type=gpu, productName=NVIDIA A100-PCIE-40GB", "2 gpu.intel.com/dra: b60 whole 24Gi 1/1, 2 healthy"
	const flexAt = "pciId=0x56c0, resource.kubernetes.io/pciBusID=0000:"
	overlapping := fleet.PublishedMIG("n", 7).With(1, "40Gi", a100)
	overlapping.Spec.Devices[0].ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: "gpu-0"}}
	tainted := fleet.PublishedMI300Xs("n", 8)
	tainted.Spec.Devices[3].Taints = []resourcev1.DeviceTaint{{Key: "ecc", Effect: resourcev1.DeviceTaintEffectNoSchedule}}

	for name, c := range map[string]struct {
		stated string
		slices []fleet.Slice
		want   string
	}{
		"Intel": {slices: []fleet.Slice{fleet.PublishedB60s("n", 2)}, want: b60s},
		"AMD": {
			slices: []fleet.Slice{fleet.PublishedMI300Xs("n", 8)}, want: "8 gpu.amd.com/dra: mi300x whole 192Gi 1/1, 8 healthy",
		},
		"NVIDIA": {
			slices: []fleet.Slice{nvidia.With(2, "40Gi", a100).With(2, "40Gi", "type=vfio")},
			want:   "2 gpu.nvidia.com/dra: a100 whole 40Gi 1/1, 2 healthy",
		},
		"MIG": {
			slices: []fleet.Slice{fleet.PublishedMIG("n", 7)}, want: "7 mig.nvidia.com/dra: a100 partitioned 5Gi 1/7 isolated, 7 healthy",
		},
		"AMD's partitions": {
			slices: []fleet.Slice{amd.With(16, "24560Mi", "type=amdgpu-partition, deviceID=0x74b5, partitionProfile=cpx_nps4")},
			want:   "16 gpu.amd.com/dra: mi300x partitioned 24Gi 1/8, 16 healthy",
		},
		"a card's number as an id": {
			slices: []fleet.Slice{amd.With(1, "0", "gpu.amd.com/type=amdgpu, deviceID=4711, productName=AMD_Instinct_MI325_OAM")},
			want:   "1 gpu.amd.com/dra: mi325x whole 256Gi 1/1, 1 healthy",
		},
		"SR-IOV on a host": {
			slices: []fleet.Slice{intel.With(1, "24480Mi", "type=gpu, pciId=0xe211").With(3, "8000Mi", "type=vf, pciId=0xe211")},
			want:   "3 gpu.intel.com/dra: b60 partitioned 8Gi 1/3, 3 healthy",
		},
		"with addresses and no types": {
			slices: []fleet.Slice{intel.With(1, "14248Mi", flexAt+"4d:00.0").With(2, "7000Mi", flexAt+"4d:00.1")},
			want:   "2 gpu.intel.com/dra: flex170 partitioned 7Gi 1/2, 2 healthy",
		},
		"beside a GPU that is not split": {
			slices: []fleet.Slice{
				intel.With(1, "14248Mi", flexAt+"4d:00.0").With(2, "7000Mi", flexAt+"4d:00.1").With(1, "14248Mi", flexAt+"9a:00.0"),
			},
			want: "(1 whole flex170 of 14Gi, 2 partitioned flex170 of 7Gi)",
		},
		"AMD's integrated GPU alone": {slices: []fleet.Slice{amd.With(1, "512Mi", "type=amdgpu, deviceID=0x164e")}, want: "no GPUs, 0"},
		"SR-IOV in a guest": {
			slices: []fleet.Slice{intel.With(4, "3500Mi", "type=vf, pciId=0x56c0")},
			want:   "4 gpu.intel.com/dra: flex170 partitioned 4Gi 1/4, 4 healthy",
		},
		"SR-IOV without a type": {
			slices: []fleet.Slice{intel.With(2, "7000Mi", "model=Flex 170")},
			want:   "2 gpu.intel.com/dra: flex170 partitioned 7Gi 1/2, 2 healthy",
		},
		"unknown memory": {slices: []fleet.Slice{intel.With(2, "0", "type=gpu, pciId=0xe211")}, want: b60s},
		"of a function": {
			slices: []fleet.Slice{intel.With(2, "0", "type=vf, pciId=0xe211")}, want: "set the label kaiwo.silogen.ai/stated.gpu.vram",
		},
		"which an admin states": {
			stated: "vram=12Gi",
			slices: []fleet.Slice{intel.With(2, "0", "type=vf, pciId=0xe211")},
			want:   "2 gpu.intel.com/dra: b60 partitioned 12Gi 1/2, 2 healthy",
		},
		"an unknown model": {
			slices: []fleet.Slice{intel.With(1, "32Gi", "type=gpu, model=Unknown, pciId=0xe299")}, want: "no label says which model",
		},
		"a sick device": {
			slices: []fleet.Slice{fleet.PublishedB60s("n", 1).With(1, "24480Mi", "pciId=0xe211, health=Unhealthy")},
			want:   "2 gpu.intel.com/dra: b60 whole 24Gi 1/1, 1 healthy",
		},
		"a tainted one": {slices: []fleet.Slice{tainted}, want: "7 healthy"},
		"a stale generation": {
			slices: []fleet.Slice{fleet.PublishedB60s("n", 5).Part(1, 1), fleet.PublishedB60s("n", 2).Part(2, 1)}, want: b60s,
		},
		"a pool in two slices": {
			slices: []fleet.Slice{fleet.PublishedB60s("n", 1).Part(2, 2), fleet.PublishedB60s("n", 1).Part(2, 2)}, want: b60s,
		},
		"half of one": {
			slices: []fleet.Slice{fleet.PublishedB60s("n", 2).Part(1, 1), fleet.PublishedB60s("n", 1).Part(2, 2)},
			want:   "published 1 of the node's 2",
		},
		"other nodes and drivers": {
			slices: []fleet.Slice{
				fleet.PublishedB60s("n", 2), fleet.PublishedB60s("m", 3), fleet.Published("n", "net.example.com").With(4, "0", "a=b"),
			},
			want: b60s,
		},
		"overlapping devices": {slices: []fleet.Slice{overlapping}, want: "overlap and cannot be counted"},
		"two types": {
			slices: []fleet.Slice{fleet.PublishedMIG("n", 7).With(1, "40Gi", a100)},
			want:   "(1 whole a100 of 40Gi, 7 partitioned a100 of 5Gi)",
		},
		"an integrated GPU alone": {slices: []fleet.Slice{intel.With(1, "0", "pciId=0x7d67")}, want: "no GPUs"},
		"beside another vendor's": {
			slices: []fleet.Slice{intel.With(1, "0", "pciId=0x7d67"), fleet.PublishedMI300Xs("n", 1)}, want: "1 gpu.amd.com/dra",
		},
		"beside its own vendor's": {
			slices: []fleet.Slice{fleet.PublishedB60s("n", 1).With(1, "0", "pciId=0x7d67")}, want: "several types",
		},
		"passed through": {
			slices: []fleet.Slice{amd.With(8, "0", "type=vfio, deviceID=0x74a1")}, want: "passes its AMD GPUs through",
		},
		"a driver that has gone": {want: "publishes no GPUs"},
	} {
		t.Run(name, func(t *testing.T) {
			var all []resourcev1.ResourceSlice
			for _, slice := range c.slices {
				all = append(all, slice.ResourceSlice)
			}
			shape, healthy, err := inspect.New(settings.Default()).DRANode(stating(cpu, c.stated).Node(), inspect.SortSlices(all))
			got := fmt.Sprintf("%s, %d healthy", cmp.Or(summary(shape), "no GPUs"), healthy)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestTemplateNamesAreReadBackOnlyIfTheyAreOurs(t *testing.T) {
	for name, want := range map[string]int64{
		inspect.TemplateName("mig.nvidia.com", 12): 12, "kaiwo-02-gpu.amd.com": 0, "kaiwo-0-gpu.amd.com": 0,
		"2-gpu.amd.com": 0, "kaiwo-2-net.example.com": 0, "kaiwo": 0,
	} {
		if _, count := inspect.ParseTemplateName(name); count != want {
			t.Errorf("%s: got %d, want %d", name, count, want)
		}
	}
}
