package inspect

import (
	"cmp"
	"fmt"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	gkePrefix      = "cloud.google.com/gke-"
	gkeAccelerator = gkePrefix + "accelerator"
)

// karpenterPrefixes start the labels name, count and, on AWS, memory.
var karpenterPrefixes = []string{"karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-", "karpenter.azure.com/sku-gpu-"}

// readCloudNVIDIA reads a node without GPU Feature Discovery.
func readCloudNVIDIA(e evidence) ([]Devices, error) {
	offers := e.current()
	if len(offers) > 1 || offers[0].resource != nvidiaGPU && e.stated.kind == "" {
		return nil, inconsistent("no MIG or shared devices", offers, "start NVIDIA's GPU Feature Discovery on it")
	}
	if product := e.labels[gkeAccelerator]; product != "" {
		return []Devices{readGKE(e, product, offers[0])}, nil
	}
	for _, prefix := range karpenterPrefixes {
		if e.labels[prefix+"name"] != "" {
			return readKarpenter(e, prefix, offers[0])
		}
	}
	stated, err := e.asStated(kaiwo.NVIDIA)
	for i := range stated {
		stated[i].Isolated = stated[i].Kind == kaiwo.Partitioned
	}
	return stated, err
}

func readGKE(e evidence, product string, o offer) Devices {
	// GKE names a size only where it is not the smallest.
	card := nvidiaCardOf(product, 1)
	replicas := max(positive(e.labels[gkePrefix+"max-shared-clients-per-gpu"]), 1)
	d := Devices{Count: divideUp(o.capacity, replicas), Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1}}
	mib := card.MiB
	if profile := e.labels[gkePrefix+"gpu-partition-size"]; profile != "" {
		slice := card.Slice(profile)
		d.Kind, d.PerGPU, d.Isolated, mib = kaiwo.Partitioned, slice.PerGPU, true, slice.MiB
	}
	d = d.shared(mib, replicas, e.labels[gkePrefix+"gpu-sharing-strategy"] == "mps")
	d.GiB = cmp.Or(e.stated.gib, d.GiB)
	return d
}

// readKarpenter has labels of the instance type, which know nothing of how the device plugin offers its GPUs.
func readKarpenter(e evidence, prefix string, o offer) ([]Devices, error) {
	mib, count := positive(e.labels[prefix+"memory"]), e.labels[prefix+"count"]
	card := nvidiaCardOf(e.labels[prefix+"name"], mib)
	gpus := positive(count)
	d := Devices{Count: max(gpus, o.capacity), Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1}}
	switch split := gpus > 0 && o.capacity > gpus; {
	case split && e.stated.kind == "":
		return nil, inconsistent(fmt.Sprintf("%d GPUs", gpus), []offer{o}, "start NVIDIA's GPU Feature Discovery on it, or set the label "+keys.StatedKind)
	case split:
		d.Kind, d.PerGPU, d.GiB = e.stated.kind, divideUp(o.capacity, gpus), e.stated.gib
		if d.Isolated, d.Unreserved = d.Kind == kaiwo.Partitioned, d.Kind == kaiwo.Shared; d.Isolated {
			return []Devices{d}, nil
		}
	case count == "0":
		// An instance with a fraction of a GPU.
		d.Kind, d.PerGPU = kaiwo.Partitioned, max(1, card.MiB/max(mib, 1))
	}
	d.GiB = cmp.Or(gibOf(mib), e.stated.gib, gibOf(card.MiB))
	return []Devices{d}, nil
}
