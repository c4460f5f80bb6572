package nvidia

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// card is a MIG-capable product.
type card struct {
	pciID string

	// slices gives the MiB of each profile, and how many a GPU holds.
	slices map[string]struct{ mib, most int64 }
}

var cards = map[string]card{
	"NVIDIA-A100-SXM4-40GB": {"0x20B010DE", map[string]struct{ mib, most int64 }{
		"1g.5gb": {4864, 7}, "1g.10gb": {9984, 4}, "2g.10gb": {9984, 3}, "3g.20gb": {20096, 2},
	}},
	"NVIDIA-H100-80GB-HBM3": {"0x233010DE", map[string]struct{ mib, most int64 }{
		"1g.10gb": {9984, 7}, "1g.10gb+me": {9984, 1}, "2g.20gb": {20096, 3}, "3g.40gb": {40320, 2},
	}},
	"NVIDIA-H200": {"0x233510DE", map[string]struct{ mib, most int64 }{"1g.18gb": {16384, 7}}},
	// Drivers give this slice from 20.5 to 22 GiB. This is the most, where Kaiwo's catalogue has the least.
	"NVIDIA-B200": {"0x290110DE", map[string]struct{ mib, most int64 }{"1g.23gb": {22528, 7}}},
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

// wanted returns the GPUs as they would be under the named config in the MIG manager's file, and whether the file has that config.
func (h hardware) wanted(file, name string) ([]gpu, bool) {
	var parsed struct {
		Configs map[string][]struct {
			Filter    any              `json:"device-filter"`
			Devices   any              `json:"devices"`
			Enabled   bool             `json:"mig-enabled"`
			Instances map[string]int64 `json:"mig-devices"`
		} `json:"mig-configs"`
	}
	if yaml.Unmarshal([]byte(file), &parsed) != nil || parsed.Configs[name] == nil {
		return nil, false
	}
	among := func(value, oneOrList any) bool {
		list, _ := oneOrList.([]any)
		return oneOrList == value || slices.Contains(list, value)
	}
	gpus := slices.Clone(h.gpus)
	for _, entry := range parsed.Configs[name] {
		for i := range gpus {
			if (entry.Filter == nil || among(h.pciID, entry.Filter)) && (entry.Devices == "all" || among(float64(i), entry.Devices)) {
				gpus[i] = gpu{entry.Enabled, entry.Instances}
			}
		}
	}
	return gpus, true
}

// holds reports whether the card has room for the number of slices that each GPU is to have of each profile.
func (h hardware) holds(gpus []gpu) bool {
	for _, g := range gpus {
		for profile, count := range g.instances {
			if count > h.slices[profile].most {
				return false
			}
		}
	}
	return true
}
