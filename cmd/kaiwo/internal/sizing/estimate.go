package sizing

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

const (
	gib = 1 << 30
	// overhead is what vLLM takes of each GPU for activations, graphs and its libraries. This is the most that has been published for it.
	// Recent versions take 1 to 5.5 GiB, which leaves room for a device's size being rounded up to a whole GiB.
	overhead = 7.5 * gib
	// utilization is the part of a GPU that vLLM uses at least, unless it is told otherwise.
	utilization = 0.9
	// usualGPU is the size for which a request is made if no cluster is at hand.
	usualGPU = 80 * gib
	// maxKV is above what any node has.
	maxKV = 1 << 46
)

// Load is how a model is to be used.
type Load struct {
	// Context is the tokens of a sequence, prompt and answer together. 0 stands for the most that the model takes.
	Context int64
	// Concurrency is how many sequences of that length are held at once.
	Concurrency int64
	// FP8 is set if the KV cache has one byte for a number, and not two.
	FP8 bool
}

// Estimate is the memory that a model needs under a load.
type Estimate struct {
	Architecture string `json:"architecture"`
	WeightsBytes int64  `json:"weightsBytes"`
	Context      int64  `json:"context"`
	Concurrency  int64  `json:"concurrency"`
	// Splits has an entry for each number of GPUs over which the model can be divided.
	Splits []Split `json:"splits"`
	// Notes say where the figures may mislead.
	Notes []string `json:"notes,omitempty"`
}

// Split is what each of so many GPUs must hold.
type Split struct {
	GPUs            int32 `json:"gpus"`
	WeightsBytes    int64 `json:"weightsBytes"`
	KVBytesPerToken int64 `json:"kvBytesPerToken"`
	KVCacheBytes    int64 `json:"kvCacheBytes"`
	OverheadBytes   int64 `json:"overheadBytes"`
	// UnusedBytes is the part of the GPU that vLLM leaves alone.
	UnusedBytes int64 `json:"unusedBytes"`
	PerGPUBytes int64 `json:"perGpuBytes"`
	// TotalBytes is that of all the GPUs together.
	TotalBytes int64 `json:"totalBytes"`
}

// Estimate works out the memory for a load.
func (m Model) Estimate(load Load) (Estimate, error) {
	e := Estimate{
		Architecture: m.Architecture, WeightsBytes: m.Weights, Context: cmp.Or(load.Context, m.MaxContext), Concurrency: load.Concurrency,
	}
	perNumber := int64(2)
	if load.FP8 {
		perNumber = 1
	}
	switch tokens := float64(e.Context) * float64(e.Concurrency); {
	case e.Context == 0:
		return e, errors.New(configFile + " has no max_position_embeddings; give --context")
	case tokens*float64(m.kvPerToken(1)*perNumber) > maxKV:
		return e, fmt.Errorf("the KV cache would be over %d TiB; lower --context or --concurrency", maxKV>>40)
	}
	for _, count := range m.counts() {
		n := int64(count)
		s := Split{
			GPUs: count, WeightsBytes: (m.Weights + n - 1) / n, KVBytesPerToken: m.kvPerToken(count) * perNumber, OverheadBytes: overhead,
		}
		s.KVCacheBytes = s.KVBytesPerToken * e.Context * e.Concurrency
		used := s.WeightsBytes + s.KVCacheBytes + s.OverheadBytes
		s.PerGPUBytes = int64(math.Ceil(float64(used) / utilization))
		s.UnusedBytes, s.TotalBytes = s.PerGPUBytes-used, s.PerGPUBytes*n
		e.Splits = append(e.Splits, s)
	}
	switch {
	case load.Context == 0:
		e.Notes = append(e.Notes, "The context is the model's longest, which vLLM takes by default. A shorter --context needs less.")
	case load.Context < m.MaxContext:
		e.Notes = append(e.Notes, fmt.Sprintf("Give vLLM --max-model-len %d, or it wants room for %d tokens.", load.Context, m.MaxContext))
	case load.Context > m.MaxContext && m.MaxContext > 0:
		e.Notes = append(e.Notes, fmt.Sprintf("The model takes only %d tokens, unless you change its configuration.", m.MaxContext))
	}
	if slices.Contains(withImages, m.Architecture) {
		e.Notes = append(e.Notes, "Prompts with many images may need more overhead.")
	}
	return e, nil
}

// Requests returns a request for each split, the one for the usual GPU first. Each is safe on any device that the solver picks for it.
//
// The total grows with the number of GPUs, since each has its overhead. So a split's total is also enough on fewer and larger GPUs. For
// more and smaller ones, the request has the least size of a GPU in the next split.
func (e Estimate) Requests() []kaiwo.GPUResources {
	var counts []int32
	for _, s := range e.Splits {
		counts = append(counts, s.GPUs)
	}
	requests := make([]kaiwo.GPUResources, len(e.Splits))
	for i, s := range e.Splits {
		requests[i] = kaiwo.GPUResources{TotalVRAM: wholeGiB(s.TotalBytes), AllowedCounts: counts}
		if i+1 < len(e.Splits) {
			requests[i].MinVRAMPerGPU = wholeGiB(e.Splits[i+1].PerGPUBytes)
		}
	}
	usual := slices.IndexFunc(e.Splits, func(s Split) bool { return s.PerGPUBytes <= usualGPU })
	if usual < 0 {
		usual = len(requests) - 1
	}
	return slices.Concat(requests[usual:usual+1], requests[:usual], requests[usual+1:])
}

// RequestFor returns the request for exactly so many GPUs.
func (e Estimate) RequestFor(count int32) (kaiwo.GPUResources, error) {
	for _, s := range e.Splits {
		if s.GPUs == count {
			return kaiwo.GPUResources{Count: &count, TotalVRAM: wholeGiB(s.TotalBytes)}, nil
		}
	}
	return kaiwo.GPUResources{}, fmt.Errorf("the model cannot be divided over %d GPUs, only over %v", count, e.Requests()[0].AllowedCounts)
}

func wholeGiB(bytes int64) *intstr.IntOrString {
	return new(intstr.FromString(fmt.Sprintf("%dGi", (bytes+gib-1)/gib)))
}
