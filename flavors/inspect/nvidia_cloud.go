package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	gkePrefix       = "cloud.google.com/gke-"
	gkeAccelerator  = gkePrefix + "accelerator"
	coreWeavePrefix = "gpu.nvidia.com/"
)

// karpenterPrefixes are the prefixes of Karpenter's GPU labels in each cloud. They are followed by name, count and, on AWS, memory.
var karpenterPrefixes = []string{"karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-", "karpenter.azure.com/sku-gpu-"}

// cloudGPUs is what a cloud says of a machine's GPUs. That is not how the device plugin offers them.
type cloudGPUs struct {
	card NVIDIACard
	// gpus is their number, and mib the size of one if a label gives it. Either may be zero.
	gpus, mib int64
	// parts is the number of such GPUs that make a card, if each is a fraction of one, and otherwise zero.
	parts int64
}

// readCloudNVIDIA reads a node without GPU Feature Discovery: from the labels of GKE, Karpenter or CoreWeave, from what the admin has
// stated, or from its instance type.
func readCloudNVIDIA(e nodeInfo) ([]Devices, error) {
	offers, catalogue := e.activeOffers(), nvidiaEntriesWith(e.added)
	if len(offers) > 1 || offers[0].resource != nvidiaGPU && e.stated.kind == "" {
		return nil, inconsistent("no MIG or shared devices", offers, "start NVIDIA's GPU Feature Discovery on it")
	}
	machine, knownType := instanceGPUs(e, catalogue)
	coreWeaveModel := cmp.Or(e.labels[coreWeavePrefix+"model"], e.labels[coreWeavePrefix+"class"])
	karpenter := slices.IndexFunc(karpenterPrefixes, func(prefix string) bool { return e.labels[prefix+"name"] != "" })
	switch gke := e.labels[gkeAccelerator]; {
	case coreWeaveModel != "" && (gke != "" || e.stated.model == ""):
		// CoreWeave sets GKE's label too, with names of its own.
		return coreWeaveGPUs(e, catalogue, coreWeaveModel).devices(offers[0], e.stated)
	case gke != "":
		// GKE names a size only where it is not the smallest.
		return readGKE(e, catalogue.byModel(gke, 1), machine, offers[0])
	case karpenter >= 0 && (!knownType || e.labels[karpenterPrefixes[karpenter]+"memory"] != ""):
		return karpenterGPUs(e, catalogue, karpenterPrefixes[karpenter]).devices(offers[0], e.stated)
	case karpenter >= 0:
		// Without a size, Karpenter's name leaves open which card it is, and whether it is all of one.
		return machine.devices(offers[0], e.stated)
	case e.labels[nvidiaGPU+".count"] != "" && (e.stated.model == "" || e.stated.gib == 0):
		return nil, errors.New("feature discovery has written no label " + nvidiaGPU + ".product, as happens when the product's name " +
			"and a MIG profile make over 63 characters; use the mixed MIG strategy, or set the labels " +
			keys.StatedModel + ", " + keys.StatedVRAM + " and " + keys.StatedKind)
	case knownType && e.stated.model == "" && !gfdLabels(e.labels).expected():
		return machine.devices(offers[0], e.stated)
	}
	stated, err := e.asStated(kaiwo.NVIDIA)
	for i := range stated {
		stated[i].Isolated = stated[i].Kind == kaiwo.Partitioned
	}
	return stated, err
}

// instanceGPUs returns the GPUs of the node's instance type, if that is known.
func instanceGPUs(e nodeInfo, catalogue nvidiaEntries) (cloudGPUs, bool) {
	instance, known := e.instance(kaiwo.NVIDIA)
	if !known {
		return cloudGPUs{}, false
	}
	c := cloudGPUs{card: catalogue.byProduct(instance.product, 0), gpus: instance.gpus}
	if instance.parts > 1 {
		c.parts = instance.parts
	}
	return c, true
}

func karpenterGPUs(e nodeInfo, catalogue nvidiaEntries, prefix string) cloudGPUs {
	mib, count := positive(e.labels[prefix+"memory"]), e.labels[prefix+"count"]
	c := cloudGPUs{card: catalogue.byModel(e.labels[prefix+"name"], mib), gpus: positive(count), mib: mib}
	// A count of 0 stands for an instance with a fraction of a GPU.
	if count == "0" {
		c.parts = max(1, c.card.MiB/cmp.Or(mib, c.card.MiB, 1))
	}
	return c
}

// coreWeaveGPUs reads CoreWeave's labels. Their size is rough, such as 81 for an H100, so it counts as decimal gigabytes, and only
// for a card that the catalogue lacks.
func coreWeaveGPUs(e nodeInfo, catalogue nvidiaEntries, model string) cloudGPUs {
	mib := positive(e.labels[coreWeavePrefix+"vram"]) * 1e9 >> 20
	c := cloudGPUs{card: catalogue.byModel(model, cmp.Or(mib, 1)), gpus: positive(e.labels[coreWeavePrefix+"count"])}
	c.card.MiB = cmp.Or(c.card.MiB, mib)
	return c
}

// size returns the MiB of one GPU by the catalogue.
func (c cloudGPUs) size() int64 { return c.card.MiB / max(c.parts, 1) }

// devices returns the devices on offer. If there are more of those than GPUs, the admin has to state their kind.
func (c cloudGPUs) devices(o offer, stated statedHardware) ([]Devices, error) {
	d := Devices{
		Count:  max(c.gpus, o.capacity),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: c.card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1},
	}
	d.GiB = cmp.Or(gibOf(c.mib), stated.gib, gibOf(c.size()))
	switch split := c.gpus > 0 && o.capacity > c.gpus; {
	case split && stated.kind == "":
		return nil, moreDevicesThanGPUs(c.gpus, o, ", or set the label "+keys.StatedKind)
	case split:
		d.Kind, d.PerGPU = stated.kind, divideUp(o.capacity, c.gpus)
		d.Isolated, d.Unreserved = d.Kind == kaiwo.Partitioned, d.Kind == kaiwo.Shared
		if d.Isolated {
			d.GiB = stated.gib
		}
	case c.parts > 0:
		d.Kind, d.PerGPU = kaiwo.Partitioned, c.parts
	}
	return []Devices{d}, nil
}

func moreDevicesThanGPUs(gpus int64, o offer, otherFix string) error {
	return inconsistent(fmt.Sprintf("%d GPUs", gpus), []offer{o},
		"if its device plugin slices or shares them, start NVIDIA's GPU Feature Discovery on it"+otherFix)
}

// readGKE reads a node's devices from GKE's labels, which also tell of MIG and sharing. The machine is zero if its type is unknown.
func readGKE(e nodeInfo, card NVIDIACard, machine cloudGPUs, o offer) ([]Devices, error) {
	replicas := max(positive(e.labels[gkePrefix+"max-shared-clients-per-gpu"]), 1)
	d := Devices{
		Count:  divideUp(o.capacity, replicas),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: o.resource, PerGPU: 1},
	}
	mib := card.MiB
	switch profile := e.labels[gkePrefix+"gpu-partition-size"]; {
	case profile != "":
		slice := card.Slice(profile)
		d.Kind, d.PerGPU, d.Isolated, mib = kaiwo.Partitioned, slice.PerGPU, true, slice.MiB
	case machine.gpus > 0 && d.Count > machine.gpus:
		// Another device plugin than GKE's has split the GPUs.
		return machine.devices(o, e.stated)
	case machine.parts > 0:
		d.Kind, d.PerGPU, mib = kaiwo.Partitioned, machine.parts, machine.size()
	}
	d = d.shared(mib, replicas, e.labels[gkePrefix+"gpu-sharing-strategy"] == "mps")
	d.GiB = cmp.Or(e.stated.gib, d.GiB)
	return []Devices{d}, nil
}
