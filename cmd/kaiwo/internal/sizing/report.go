package sizing

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Report is the output of `kaiwo size`.
type Report struct {
	Model string `json:"model"`
	Estimate

	// GPUResources is the request to make.
	GPUResources kaiwo.GPUResources `json:"gpuResources"`
	// Fit is nil without a cluster.
	Fit *Fit `json:"fit,omitempty"`
}

// Fit is what the solver makes of a request.
type Fit struct {
	Schedulable bool             `json:"schedulable"`
	Message     string           `json:"message"`
	Choice      *kaiwo.Choice    `json:"choice"`
	Candidates  []vram.Candidate `json:"candidates"`
}

// Better says whether a request runs on more pools than another, or on as many with fewer GPUs.
func (f Fit) Better(than Fit) bool {
	score := func(f Fit) (pools, gpus int64) {
		for _, c := range f.Candidates {
			if c.Fits {
				pools, gpus = pools+1, gpus+c.Count
			}
		}
		return pools, gpus
	}
	pools, gpus := score(f)
	otherPools, otherGPUs := score(than)
	return pools > otherPools || pools == otherPools && gpus < otherGPUs
}

var splitColumns = []table.Column{
	{Heading: "GPUS", Right: true}, {Heading: "WEIGHTS", Right: true}, {Heading: "KV CACHE", Right: true},
	{Heading: "OVERHEAD", Right: true}, {Heading: "UNUSED", Right: true},
	{Heading: "PER GPU", Right: true}, {Heading: "IN ALL", Right: true},
}

var poolColumns = []table.Column{{Heading: "POOL"}, {Heading: "VRAM", Right: true}, {Heading: "GPUS", Right: true}, {Heading: "VERDICT"}}

// String gives the parts of the memory, the request to paste, and where that fits.
func (r Report) String() string {
	var text strings.Builder
	text.WriteString(table.Wrap("", fmt.Sprintf("%s (%s) has %s of weights. For inference on %d × %d tokens, each GPU needs:",
		r.Model, r.Architecture, download.Size(r.WeightsBytes), r.Concurrency, r.Context)))
	var rows [][]string
	for _, s := range r.Splits {
		row := []string{strconv.Itoa(int(s.GPUs))}
		for _, bytes := range []int64{s.WeightsBytes, s.KVCacheBytes, s.OverheadBytes, s.UnusedBytes, s.PerGPUBytes, s.TotalBytes} {
			row = append(row, fmt.Sprintf("%.1fGi", float64(bytes)/gib))
		}
		rows = append(rows, row)
	}
	text.WriteString("\n" + table.Format(splitColumns, rows) + "\n")
	for _, note := range r.Notes {
		text.WriteString(table.Wrap("", note))
	}
	text.WriteString("Ask for this, and give vLLM --tensor-parallel-size $NUM_GPUS_PER_REPLICA:\n\n" + r.request())
	if r.Fit != nil {
		text.WriteString("\n" + r.Fit.text())
	}
	return text.String()
}

func (r Report) request() string {
	request := r.GPUResources
	text := fmt.Sprintf("  gpuResources:\n    totalVram: %s\n    allowedCounts: %s\n",
		request.TotalVRAM, strings.ReplaceAll(fmt.Sprint(request.AllowedCounts), " ", ", "))
	if request.MinVRAMPerGPU != nil {
		text += fmt.Sprintf("    minVramPerGpu: %s\n", request.MinVRAMPerGPU)
	}
	if request.Vendor != "" {
		text += fmt.Sprintf("    vendor: %s\n", request.Vendor)
	}
	return text
}

func (f Fit) text() string {
	verdict := "It fits. "
	if !f.Schedulable {
		verdict = "It does not fit. "
	}
	var rows [][]string
	for _, c := range f.Candidates {
		switch {
		case c.Chosen:
			rows = append(rows, []string{c.Flavor, c.VRAMPerGPU, strconv.FormatInt(c.Count, 10), "fits best"})
		case c.Fits:
			rows = append(rows, []string{c.Flavor, c.VRAMPerGPU, strconv.FormatInt(c.Count, 10), "fits"})
		default:
			rows = append(rows, []string{c.Flavor, c.VRAMPerGPU, "", c.Message})
		}
	}
	if len(rows) == 0 {
		return table.Wrap("", verdict+f.Message)
	}
	return table.Wrap("", verdict+f.Message) + "\n" + table.Format(poolColumns, rows)
}
