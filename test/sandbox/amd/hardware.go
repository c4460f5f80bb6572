package amd

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// mode is how one GPU is partitioned, such as the compute mode CPX with the memory mode NPS4.
type mode struct{ compute, memory string }

var whole = mode{"SPX", "NPS1"}

// name returns the mode as resources and labels spell it, such as cpx_nps4.
func (m mode) name() string { return strings.ToLower(m.compute + "_" + m.memory) }

// model is how one model of GPU can be partitioned.
type model struct {
	// partitions gives the devices that a GPU becomes in each compute mode.
	partitions map[string]int64
	// memoryModes lists the memory modes other than NPS1 that work with each compute mode.
	memoryModes map[string][]string
}

var (
	upToEightWays = map[string]int64{"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}

	mi300x = model{upToEightWays, map[string][]string{"DPX": {"NPS2"}, "QPX": {"NPS4"}, "CPX": {"NPS4"}}}
	mi350x = model{upToEightWays, map[string][]string{"DPX": {"NPS2"}, "QPX": {"NPS2"}, "CPX": {"NPS2"}}}
)

// modelsByDeviceID has the GPUs that can be split. Virtual functions are not among them: only their host can change their modes.
var modelsByDeviceID = map[string]model{
	"74a0": {partitions: map[string]int64{"SPX": 1, "CPX": 6}},
	"74a2": {map[string]int64{"SPX": 1, "DPX": 2, "CPX": 4}, mi300x.memoryModes},
	"74a1": mi300x, "74a9": mi300x, "74a5": mi300x, "75a0": mi350x, "75a3": mi350x,
}

// hardware is the true state of a node's GPUs, as the kernel driver sees it. The Node's labels and resources may lag behind it.
type hardware struct {
	deviceID          string
	gib, computeUnits int64
	// modes has an entry for each GPU. It is replaced, never edited, so copies are safe.
	modes []mode
}

// readHardware derives the hardware from the labels and capacity of a new Node, whose GPUs must all be in one mode. It
// returns false if the Node does not describe AMD GPUs.
func readHardware(node *corev1.Node) (hardware, bool) {
	number := func(label string) int64 {
		n, _ := strconv.ParseInt(strings.TrimSuffix(node.Labels[label], "G"), 10, 64) // Zero is checked below.
		return n
	}
	id := node.Labels[plainPrefix+"device-id"]
	gpus := number(betaPrefix + "device-id." + id)
	var devices int64
	for name, quantity := range node.Status.Capacity {
		if isGPU(name) {
			devices += quantity.Value()
		}
	}
	gib, computeUnits := number(plainPrefix+"vram"), number(plainPrefix+"cu-count")
	if min(gpus, devices, gib, computeUnits) <= 0 {
		return hardware{}, false
	}
	perGPU := (devices + gpus - 1) / gpus
	present := whole
	for compute, partitions := range modelsByDeviceID[id].partitions {
		if partitions == perGPU {
			present.compute = compute
		}
	}
	if _, memory, found := strings.Cut(node.Labels[partitionLabel], "_"); found {
		present.memory = strings.ToUpper(memory)
	}
	return hardware{id, gib * perGPU, computeUnits * perGPU, slices.Repeat([]mode{present}, int(gpus))}, true
}

func isGPU(name corev1.ResourceName) bool {
	return name == singleResource || strings.HasPrefix(string(name), resourcePrefix) && strings.Contains(string(name), "_nps")
}

func (h hardware) partitionable() bool { return modelsByDeviceID[h.deviceID].partitions != nil }

func (h hardware) supports(m mode) bool {
	gpu := modelsByDeviceID[h.deviceID]
	return gpu.partitions[m.compute] > 0 && (m.memory == whole.memory || slices.Contains(gpu.memoryModes[m.compute], m.memory))
}

// partitions returns the number of devices that one GPU becomes in the mode.
func (h hardware) partitions(m mode) int64 {
	return max(1, modelsByDeviceID[h.deviceID].partitions[m.compute])
}

// uniform reports whether all GPUs are in the same mode.
func (h hardware) uniform() bool { return len(slices.Compact(slices.Clone(h.modes))) == 1 }

// devices counts the devices that the driver shows in each mode. With oneShort, one partition of the last GPU is missing.
func (h hardware) devices(oneShort bool) map[mode]int64 {
	counts := map[mode]int64{}
	for _, m := range h.modes {
		counts[m] += h.partitions(m)
	}
	if last := h.modes[len(h.modes)-1]; oneShort && h.partitions(last) > 1 {
		counts[last]--
	}
	return counts
}
