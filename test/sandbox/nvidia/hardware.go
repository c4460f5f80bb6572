package nvidia

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// card is a MIG-capable product, with seven compute slices and its memory in eighths.
type card struct {
	pciID  uint64
	slices map[string]slice
}

// slice is a MIG profile: the MiB that the driver reports for it, the eighths of the memory that it takes, and how many a GPU holds.
type slice struct{ mib, eighths, most int64 }

var (
	h100Slices = map[string]slice{
		"1g.10gb": {9984, 1, 7}, "1g.10gb+me": {9984, 1, 1}, "2g.20gb": {20096, 2, 3}, "3g.40gb": {40320, 4, 2},
	}
	h200Slices = map[string]slice{
		"1g.18gb": {16384, 1, 7}, "1g.35gb": {33024, 2, 4}, "2g.35gb": {33024, 2, 3}, "3g.71gb": {71168, 4, 2},
	}
)

var cards = map[string]card{
	"NVIDIA-A100-SXM4-40GB": {0x20B010DE, map[string]slice{
		"1g.5gb": {4864, 1, 7}, "1g.10gb": {9984, 2, 4}, "2g.10gb": {9984, 2, 3}, "3g.20gb": {20096, 4, 2},
	}},
	"NVIDIA-H100-80GB-HBM3": {0x233010DE, h100Slices},
	"NVIDIA-H800":           {0x232410DE, h100Slices},
	"NVIDIA-H200":           {0x233510DE, h200Slices},
	"NVIDIA-H200-NVL":       {0x233B10DE, h200Slices},
	// Drivers give this slice from 20.5 to 22 GiB. This is the most, where Kaiwo's catalogue has the least.
	"NVIDIA-B200": {0x290110DE, map[string]slice{"1g.23gb": {22528, 1, 7}}},
}

// hardware is the true state of a node's GPUs, as the kernel driver sees it. The Node's labels and resources may lag behind it.
type hardware struct {
	card

	product string
	mib     int64
	// gpus is replaced, never edited, so copies are safe.
	gpus []gpu
}

// gpu is the state of one GPU: whether it is in MIG mode, and how many slices of each profile it has.
type gpu struct {
	mig       bool
	instances map[string]int64
}

func (g gpu) equals(other gpu) bool {
	return g.mig == other.mig && maps.Equal(g.instances, other.instances)
}

// sameModes reports whether the same GPUs are in MIG mode in both lists, whatever their slices.
func sameModes(a, b []gpu) bool {
	return slices.EqualFunc(a, b, func(x, y gpu) bool { return x.mig == y.mig })
}

// readHardware derives the hardware from the labels of a new Node, whose GPUs must be whole, and reports whether it
// could. To start with slices, give the Node a config label, which the manager applies at once.
func readHardware(node *corev1.Node) (hardware, bool) {
	product := strings.TrimSuffix(node.Labels[plainGPU+".product"], "-SHARED")
	mib, mibErr := strconv.ParseInt(node.Labels[plainGPU+".memory"], 10, 64)
	count, countErr := strconv.ParseUint(node.Labels[plainGPU+".count"], 10, 8)
	h := hardware{card: cards[product], product: product, mib: mib, gpus: make([]gpu, count)}
	return h, mibErr == nil && countErr == nil && count > 0 && !strings.Contains(product, "-MIG-")
}

// wanted returns the GPUs as they would be under the named config in the MIG manager's file, and whether the manager finds that config.
func (h hardware) wanted(file, name string) ([]gpu, bool) {
	entries, found := readConfigs(file)[name]
	gpus := slices.Clone(h.gpus)
	for _, entry := range entries {
		for i := range gpus {
			if entry.isFor(h.pciID, i) {
				gpus[i] = entry.gpu
			}
		}
	}
	return gpus, found
}

// holds reports whether the card has room for the slices that each GPU is to have.
func (h hardware) holds(gpus []gpu) bool {
	for _, g := range gpus {
		var compute, eighths int64
		for profile, count := range g.instances {
			if count > h.slices[profile].most {
				return false
			}
			compute, eighths = compute+count*int64(profile[0]-'0'), eighths+count*h.slices[profile].eighths
		}
		if compute > 7 || eighths > 8 {
			return false
		}
	}
	return true
}
