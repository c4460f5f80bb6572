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

// karpenterPrefixes are the prefixes of Karpenter's GPU labels in each cloud. They are followed by name, count and, on AWS, memory.
var karpenterPrefixes = []string{"karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-", "karpenter.azure.com/sku-gpu-"}

// readCloudNVIDIA reads a node without GPU Feature Discovery, from the labels of GKE or Karpenter, or else from what
// the admin has stated.
func readCloudNVIDIA(e nodeInfo) ([]Devices, error) {
	offers := e.activeOffers()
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

// readGKE reads a node's devices from GKE's labels, which also tell of MIG and sharing.
func readGKE(e nodeInfo, product string, o offer) Devices {
	// GKE names a size only where it is not the smallest.
	card := nvidiaCardOf(product, 1)
	replicas := max(positive(e.labels[gkePrefix+"max-shared-clients-per-gpu"]), 1)
	d := Devices{
		Count:  divideUp(o.capacity, replicas),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1},
	}
	mib := card.MiB
	if profile := e.labels[gkePrefix+"gpu-partition-size"]; profile != "" {
		slice := card.Slice(profile)
		d.Kind, d.PerGPU, d.Isolated, mib = kaiwo.Partitioned, slice.PerGPU, true, slice.MiB
	}
	d = d.shared(mib, replicas, e.labels[gkePrefix+"gpu-sharing-strategy"] == "mps")
	d.GiB = cmp.Or(e.stated.gib, d.GiB)
	return d
}

// readKarpenter reads a node's devices from Karpenter's labels. Those describe the instance type, and not how the
// device plugin offers its GPUs, so if there are more devices than GPUs the admin has to state their kind.
func readKarpenter(e nodeInfo, prefix string, o offer) ([]Devices, error) {
	mib, count := positive(e.labels[prefix+"memory"]), e.labels[prefix+"count"]
	card := nvidiaCardOf(e.labels[prefix+"name"], mib)
	gpus := positive(count)
	d := Devices{
		Count:  max(gpus, o.capacity),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1},
	}
	split := gpus > 0 && o.capacity > gpus
	switch {
	case split && e.stated.kind == "":
		return nil, inconsistent(fmt.Sprintf("%d GPUs", gpus), []offer{o},
			"start NVIDIA's GPU Feature Discovery on it, or set the label "+keys.StatedKind)
	case split:
		d.Kind, d.PerGPU, d.GiB = e.stated.kind, divideUp(o.capacity, gpus), e.stated.gib
		d.Isolated, d.Unreserved = d.Kind == kaiwo.Partitioned, d.Kind == kaiwo.Shared
		if d.Isolated {
			return []Devices{d}, nil
		}
	case count == "0":
		// A count of 0 stands for an instance with a fraction of a GPU.
		d.Kind, d.PerGPU = kaiwo.Partitioned, max(1, card.MiB/max(mib, 1))
	}
	d.GiB = cmp.Or(gibOf(mib), e.stated.gib, gibOf(card.MiB))
	return []Devices{d}, nil
}
