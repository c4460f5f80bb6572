package inspect

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	nvidiaPrefix = "nvidia.com/"
	nvidiaGPU    = nvidiaPrefix + "gpu"
	migPrefix    = nvidiaPrefix + "mig-"
	sharedSuffix = ".shared"

	nvidiaDriver = "gpu.nvidia.com"
	migClass     = "mig.nvidia.com"
)

// nvidia describes NVIDIA's GPUs, as its device plugin, GPU Feature Discovery and its DRA driver present them.
var nvidia = register(vendor{
	name: kaiwo.NVIDIA, resource: nvidiaGPU,
	ambiguous: []corev1.ResourceName{nvidiaGPU},
	brands:    nvidiaBrands,
	models: func(added settings.Models) []string {
		return namesOf(nvidiaEntriesWith(added), func(e nvidiaEntry) string { return e.model })
	},
	describeProducts: func(added settings.Models, catalogue *vram.Catalogue) { nvidiaEntriesWith(added).describe(catalogue) },
	// Not every nvidia.com resource is a GPU: network cards use the domain too.
	isGPU: func(name corev1.ResourceName) bool {
		return name == nvidiaGPU || name == nvidiaGPU+sharedSuffix || strings.HasPrefix(string(name), migPrefix)
	},
	// The resource for a GPU that is given to virtual machines is named after the product, in capitals.
	isWithheld: func(name corev1.ResourceName) bool {
		product, own := strings.CutPrefix(string(name), nvidiaPrefix)
		return own && product != strings.ToLower(product)
	},
	isPresenceLabel: func(key, value string) bool {
		switch key {
		case nvidiaGPU + ".product", nvidiaGPU + ".count", nvidiaGPU + ".memory", gkeAccelerator, coreWeavePrefix + "model":
			return true
		case nvidiaGPU + ".present",
			"feature.node.kubernetes.io/pci-10de.present",
			"feature.node.kubernetes.io/pci-0300_10de.present",
			"feature.node.kubernetes.io/pci-0302_10de.present":
			return value == "true"
		}
		return value == "nvidia" && (strings.HasSuffix(key, "-gpu-manufacturer") || key == "kubernetes.azure.com/accelerator")
	},
	read: readNVIDIA,
	dra:  draDriver{name: nvidiaDriver, classes: []string{nvidiaDriver, migClass}, read: readNVIDIADRADevice},
})

var (
	nvidiaBrands = []string{"nvidia", "tesla", "geforce", "grid", "pro"}
	// vgpuProfile matches the product name of a vGPU, which ends in its memory and its class, as in GRID-V100DX-8Q.
	vgpuProfile = regexp.MustCompile(`^(.+?)(D|DX|X|XL|XM|L)?(-\d)?-\d+[ABCQ]$`)
)

// readNVIDIA works out a node's NVIDIA devices.
func readNVIDIA(e nodeInfo) ([]Devices, error) {
	devices, problem := readNVIDIALabels(e)
	return withHAMi(e, devices, problem)
}

// readNVIDIALabels reads the labels of GPU Feature Discovery, or a cloud's labels if those are missing.
func readNVIDIALabels(e nodeInfo) ([]Devices, error) {
	labels := gfdLabels(e.labels)
	product := labels.of(nvidiaGPU, "product")
	switch {
	case strings.HasPrefix(labels.of(nvidiaGPU, "workload.config"), "vm-"):
		return nil, passedThrough("NVIDIA")
	case strings.HasSuffix(product, "-MIG-INVALID"):
		return nil, unusable("the node's MIG layout is invalid under the single strategy, which needs one profile on every GPU; " +
			"apply a config such as all-disabled or all-1g.10gb, or use the mixed strategy")
	case len(e.offers) == 0:
		return nil, cmp.Or(e.offersOthers("NVIDIA"), offersNone("NVIDIA"))
	case product == "":
		return readCloudNVIDIA(e)
	case labels.allInMIG() && labels[nvidiaPrefix+"mig.strategy"] != "mixed":
		return nil, unusable("the node's GPUs are in MIG mode, and its device plugin offers the cards, which CUDA cannot use; " +
			"set the plugin's MIG strategy to single or mixed, or apply the config all-disabled")
	}
	return labels.read(e)
}

// readNVIDIADRADevice describes one device that NVIDIA's DRA driver publishes. It gives no class to a device of the
// type vfio, which is in a DeviceClass of its own, so that the caller skips it.
func readNVIDIADRADevice(p publishedDevice, e nodeInfo) (d vram.Device, integrated bool) {
	d = vram.Device{Vendor: kaiwo.NVIDIA, Kind: kaiwo.Whole, GiB: cmp.Or(p.gib(), e.stated.gib), PerGPU: 1}
	switch p.text("type") {
	case "gpu":
		card := nvidiaEntriesWith(e.added).byProduct(p.text("productName"), 1024*p.gib())
		d.Class, d.Model, d.GiB = nvidiaDriver, card.Model, cmp.Or(d.GiB, gibOf(card.MiB))
	case "mig":
		card := nvidiaEntriesWith(e.added).byProduct(p.text("productName"), 0)
		slice := card.Slice(p.text("profile"))
		d.Class, d.Model, d.GiB = migClass, card.Model, cmp.Or(d.GiB, gibOf(slice.MiB))
		d.Kind, d.PerGPU, d.Isolated = kaiwo.Partitioned, slice.PerGPU, true
	}
	return d, false
}

// gfdLabels are a node's labels, read as GPU Feature Discovery writes them: each resource has a set under its own name.
type gfdLabels map[string]string

// of returns one label of a resource, such as nvidia.com/gpu.memory.
func (l gfdLabels) of(resource, fact string) string {
	return l[resource+"."+fact]
}

// expected reports whether the GPU Operator runs GPU Feature Discovery on the node, so that its labels are only late.
func (l gfdLabels) expected() bool {
	deploy := l.of(nvidiaGPU, "deploy.gpu-feature-discovery")
	return deploy != "" && deploy != "false"
}

// allInMIG reports whether every GPU of the node is in MIG mode, which the labels show as zero replicas of nvidia.com/gpu.
func (l gfdLabels) allInMIG() bool {
	return l.of(nvidiaGPU, "replicas") == "0"
}

// product splits a product label such as NVIDIA-A100-SXM4-40GB-MIG-1g.5gb-SHARED into the card and the MIG profile, if any.
func (l gfdLabels) product() (card, migProfile string) {
	card, migProfile, _ = strings.Cut(strings.TrimSuffix(l.of(nvidiaGPU, "product"), "-SHARED"), "-MIG-")
	return card, migProfile
}

// read takes the types of device from the labels, and checks that the node offers just those.
func (l gfdLabels) read(e nodeInfo) ([]Devices, error) {
	var names []string
	for key := range l {
		if name, counted := strings.CutSuffix(key, ".count"); counted && strings.HasPrefix(name, migPrefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	sliced := len(names) > 0
	if !l.allInMIG() {
		names = append(names, nvidiaGPU)
	}
	offers, card := e.activeOffers(), l.card(nvidiaEntriesWith(e.added))
	all := make([]Devices, len(names))
	agree := len(offers) == len(names)
	for i, name := range names {
		d := l.devices(name, card, e.stated)
		at := slices.IndexFunc(offers, func(o offer) bool { return strings.TrimSuffix(string(o.resource), sharedSuffix) == name })
		if at >= 0 {
			replicas := max(positive(l.of(name, "replicas")), 1)
			if d.Count == 0 || name == nvidiaGPU && sliced {
				// Take the count from the capacity: the label is missing, or counts the cards that are in MIG mode too.
				d.Count = divideUp(offers[at].capacity, replicas) * replicas
			}
			d.Resource = offers[at].resource
			// A few missing devices are a hardware fault, and are tolerated. But a split node that offers no more
			// devices than it has GPUs has a device plugin that has not seen the split.
			stale := name == nvidiaGPU && d.Count > offers[at].capacity && d.PerGPU > 1 && offers[at].capacity <= d.Count/d.PerGPU
			agree = agree && offers[at].capacity <= d.Count && !stale && (replicas > 1 || string(d.Resource) == name)
		}
		all[i], agree = d, agree && at >= 0
	}
	if !agree {
		labelled := namesOf(all, func(d Devices) string {
			if d.Kind != kaiwo.Shared {
				d.Resource = corev1.ResourceName(strings.TrimSuffix(string(d.Resource), sharedSuffix))
			}
			return fmt.Sprintf("%d %s", d.Count, d.Resource)
		})
		return nil, inconsistent(cmp.Or(strings.Join(labelled, " and "), "no device"), offers, mismatchAdvice(all, offers))
	}
	return all, nil
}

// mismatchAdvice says how to bring the labels in line with what is on offer. If the device plugin shares GPUs and feature discovery
// lacks its config, no restart helps.
func mismatchAdvice(labelled []Devices, offers []offer) string {
	const restart = "restart NVIDIA's feature discovery and device plugin on it"
	const configure = "give feature discovery the device plugin's sharing config"
	for _, o := range offers {
		i := slices.IndexFunc(labelled, func(d Devices) bool { return d.Resource == o.resource })
		switch {
		case i < 0 || labelled[i].Kind == kaiwo.Shared:
		case strings.HasSuffix(string(o.resource), sharedSuffix):
			return "the plugin shares GPUs and the labels do not say so: " + configure
		case o.capacity > labelled[i].Count && o.capacity%labelled[i].Count == 0:
			return "if the plugin shares GPUs, " + configure + ", and otherwise " + restart
		}
	}
	return restart + ", and keep one model in a node"
}

// devices returns the devices that the labels of one resource name describe.
func (l gfdLabels) devices(name string, card NVIDIACard, stated statedHardware) Devices {
	mib := positive(l.of(name, "memory"))
	d := Devices{
		Count:  positive(l.of(name, "count")),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: corev1.ResourceName(name), PerGPU: 1},
	}
	_, profile := l.product()
	if own, sliced := strings.CutPrefix(name, migPrefix); sliced {
		// Under the mixed strategy, the plain labels still describe the card.
		profile, card.MiB = own, cmp.Or(card.MiB, positive(l.of(nvidiaGPU, "memory")))
	}
	switch {
	case profile != "":
		slice := card.Slice(profile)
		d.Kind, d.PerGPU, d.Isolated, mib = kaiwo.Partitioned, slice.PerGPU, true, cmp.Or(mib, slice.MiB)
	case l.isVGPU():
		// A vGPU with over three quarters of the card's memory is the whole card, since the driver reserves some and
		// the largest fraction has half. If the card is unknown, assume a fraction.
		guess := kaiwo.Partitioned
		if card.MiB > 0 && 4*mib > 3*card.MiB {
			guess = kaiwo.Whole
		}
		if d.Kind = cmp.Or(stated.kind, guess); d.Kind == kaiwo.Partitioned {
			d.PerGPU = partsOf(card.MiB, mib)
		}
	case mib == 0:
		mib = cmp.Or(stated.gib*1024, card.MiB)
	}
	return d.shared(cmp.Or(mib, stated.gib*1024), positive(l.of(name, "replicas")), l.of(name, "sharing-strategy") == "mps")
}

// shared returns the devices with their size set from mib. If each is shared as several replicas, it returns the shares
// instead. MPS caps a share's memory; time-slicing does not.
func (d Devices) shared(mib, replicas int64, mps bool) Devices {
	if replicas > 1 {
		d.Kind, d.Count, d.PerGPU, d.Isolated, d.Unreserved = kaiwo.Shared, d.Count*replicas, d.PerGPU*replicas, false, !mps
		if mps {
			mib /= replicas
		}
	}
	d.GiB = gibOf(mib)
	return d
}

// isVGPU reports whether the node is a virtual machine whose GPUs are vGPUs.
func (l gfdLabels) isVGPU() bool {
	return l[nvidiaPrefix+"vgpu.present"] == "true" || l[nvidiaPrefix+"vgpu.host-driver-version"] != ""
}

// card looks up the physical card behind the node's devices.
func (l gfdLabels) card(catalogue nvidiaEntries) NVIDIACard {
	product, profile := l.product()
	if match := vgpuProfile.FindStringSubmatch(product); match != nil && l.isVGPU() {
		// D stands for the card with double the memory, so pick the model's largest size, and otherwise its smallest.
		if strings.HasPrefix(match[2], "D") {
			return catalogue.byModel(match[1], math.MaxInt32)
		}
		return catalogue.byModel(match[1], 1)
	}
	if profile != "" {
		return catalogue.byProduct(product, 0)
	}
	return catalogue.byProduct(product, positive(l.of(nvidiaGPU, "memory")))
}
