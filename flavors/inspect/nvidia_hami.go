package inspect

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// HAMiAnnotation lists a node's NVIDIA GPUs if HAMi shares them. HAMi's plugin offers the shares as nvidia.com/gpu, and no label says so.
const HAMiAnnotation = "hami.io/node-nvidia-register"

// hamiGPU is one GPU in that annotation.
type hamiGPU struct {
	Shares  int64  `json:"count"`
	MiB     int64  `json:"devmem"`
	Product string `json:"type"`
	Mode    string `json:"mode"`
}

// parseHAMi reads the annotation, and returns nil if it is malformed. Recent releases write JSON. Older ones end each GPU with a colon,
// and put commas between its id, shares, MiB, percent of cores, product, NUMA node, health and, later, index and mode.
func parseHAMi(text string) []hamiGPU {
	var gpus []hamiGPU
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		if json.Unmarshal([]byte(text), &gpus) != nil {
			return nil
		}
	} else {
		for gpu := range strings.FieldsFuncSeq(strings.TrimSpace(text), func(r rune) bool { return r == ':' }) {
			fields := append(strings.SplitN(gpu, ",", 10), make([]string, 8)...)
			gpus = append(gpus, hamiGPU{Shares: positive(fields[1]), MiB: positive(fields[2]), Product: fields[4], Mode: fields[8]})
		}
	}
	if slices.ContainsFunc(gpus, func(g hamiGPU) bool { return min(g.Shares, g.MiB) <= 0 || max(g.Shares, g.MiB) >= 1<<20 }) {
		return nil
	}
	return gpus
}

// withHAMi corrects what the labels gave, which is devices or a problem, for a node whose GPUs HAMi shares. The annotation outlasts
// HAMi, so it does not count where the labels account for the node's capacity.
func withHAMi(e nodeInfo, labelled []Devices, problem error) ([]Devices, error) {
	text, offers := e.annotations[HAMiAnnotation], e.activeOffers()
	if text == "" || len(offers) != 1 || offers[0].resource != nvidiaGPU || Unusable(problem) {
		return labelled, problem
	}
	gpus, capacity := parseHAMi(text), offers[0].capacity
	counted := e.labels[nvidiaGPU+".count"] != ""
	if problem == nil && (counted || labelled[0].Kind != kaiwo.Whole) || capacity <= int64(len(gpus)) {
		return labelled, problem
	}
	if len(gpus) == 0 {
		return nil, unusable("HAMi shares the node's GPUs, and its annotation %s cannot be read; "+
			"restart HAMi's device plugin, or remove the annotation if HAMi is gone", HAMiAnnotation)
	}
	first := gpus[0]
	shares := first.Shares * int64(len(gpus))
	switch {
	case first.Mode == "mig" || slices.ContainsFunc(gpus, func(g hamiGPU) bool { return g != first }):
		return nil, unusable("HAMi slices the node's GPUs on demand, or shares GPUs that are not alike, so its devices have no one size; " +
			"leave the node out with the setting excludeNodes")
	case capacity > shares:
		return nil, inconsistent("fewer of HAMi's shares", offers,
			"restart HAMi's device plugin, or remove the annotation "+HAMiAnnotation+" if HAMi is gone")
	}
	// HAMi can be set to claim more memory than a card has.
	card := nvidiaEntriesWith(e.added).byProduct(first.Product, first.MiB)
	mib := min(first.MiB, cmp.Or(positive(e.labels[nvidiaGPU+".memory"]), card.MiB, first.MiB))
	whole := Devices{
		Count:  int64(len(gpus)),
		Device: vram.Device{Vendor: kaiwo.NVIDIA, Model: card.Model, Kind: kaiwo.Whole, Resource: nvidiaGPU, PerGPU: 1},
	}
	return []Devices{whole.shared(mib, first.Shares, false)}, nil
}
