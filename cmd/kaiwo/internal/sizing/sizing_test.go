package sizing

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

// listed is a model whose files are texts, or only sizes.
type listed struct {
	texts map[string]string
	sizes map[string]int64
}

func (l listed) Size(name string) (int64, bool) {
	if text, found := l.texts[name]; found {
		return int64(len(text)), true
	}
	size, found := l.sizes[name]
	return size, found
}

func (l listed) Read(name string) ([]byte, error) {
	if text, found := l.texts[name]; found {
		return []byte(text), nil
	}
	return nil, fs.ErrPermission
}

func modelOf(config string, weights int64) listed {
	return listed{map[string]string{"config.json": "{" + config + "}"}, map[string]int64{"model.safetensors": weights}}
}

func shaped(modelType string, layers, heads, kvHeads, headSize int) string {
	return fmt.Sprintf(`"model_type": %q, "num_hidden_layers": %d, "num_attention_heads": %d, "num_key_value_heads": %d, "head_dim": %d`,
		modelType, layers, heads, kvHeads, headSize)
}

// The measurements are those of llm-d-incubation/llm-d-planner (d3121e0), with vLLM 0.19.0 on an H100 and a context of 8,192.
func TestAgainstWhatVLLMNeeded(t *testing.T) {
	const h100 = 79.19
	for name, c := range map[string]struct {
		config                        string
		gpus                          int32
		bytesPerToken, tokens         int64
		weights, kvCache, utilization float64
	}{
		"Llama-3.1-8B":      {shaped("llama", 32, 32, 8, 0) + `, "hidden_size": 4096`, 1, 131_072, 476_016, 14.99, 58.11, 0.95},
		"Llama-3.3-70B FP8": {shaped("llama", 80, 64, 8, 128), 2, 163_840, 244_304, 33.88, 37.28, 0.95},
		"Qwen2.5-7B":        {shaped("qwen2", 28, 28, 4, 128), 1, 57_344, 1_096_000, 14.25, 58.53, 0.95},
		"Qwen3-8B":          {shaped("qwen3", 36, 32, 8, 128), 1, 147_456, 418_688, 15.27, 57.50, 0.95},
		"Qwen3-30B-A3B":     {shaped("qwen3_moe", 48, 32, 4, 128) + `, "hidden_size": 2048`, 1, 98_304, 168_288, 56.88, 15.41, 0.95},
		"Mixtral-8x7B":      {shaped("mixtral", 32, 32, 8, 128), 2, 65_536, 465_936, 43.51, 28.44, 0.95},
		"Mistral-Small-3.1-24B": {`"model_type": "mistral3", "text_config": {` + shaped("mistral", 40, 32, 8, 128) + "}",
			1, 163_840, 184_752, 44.76, 28.19, 0.95},
		"DeepSeek-V2-Lite": {shaped("deepseek_v2", 27, 16, 16, 0) + `, "kv_lora_rank": 512, "qk_rope_head_dim": 64`,
			1, 31_104, 1_505_552, 29.43, 43.61, 0.95},
		"gpt-oss-20b": {shaped("gpt_oss", 24, 64, 8, 64) + `, "layer_types": ["sliding_attention", "full_attention"]`,
			2, 24_576, 2_591_776, 7.01, 59.32, 0.9},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			// The files may be smaller than what is loaded from them, as gpt-oss's are by 0.6 GiB on each GPU.
			model, err := Read(modelOf(c.config, int64((c.weights-1)*gib)*int64(c.gpus)))
			g.Expect(err).NotTo(HaveOccurred())
			taken := h100*c.utilization - c.kvCache
			for tokens, kvCache := range map[int64]float64{8192: float64(8192*c.bytesPerToken) / gib, c.tokens: c.kvCache} {
				estimate, err := model.Estimate(Load{Context: tokens, Concurrency: 1})
				g.Expect(err).NotTo(HaveOccurred())
				split := estimate.Splits[slices.IndexFunc(estimate.Splits, func(s Split) bool { return s.GPUs == c.gpus })]
				g.Expect(split.KVBytesPerToken).To(Equal(c.bytesPerToken))
				g.Expect(float64(split.KVCacheBytes) / gib).To(BeNumerically("~", kvCache, 0.02))
				// A device may be almost a GiB smaller than its label says.
				needed := (taken+kvCache)/0.9 + 1
				g.Expect(float64(split.PerGPUBytes) / gib).To(And(BeNumerically(">=", needed), BeNumerically("<", needed+5)))
			}
		})
	}
}

func TestHowTheCacheIsDivided(t *testing.T) {
	for config, want := range map[string]map[int32]int64{
		shaped("qwen2", 28, 28, 4, 128):     {1: 57_344, 2: 28_672, 4: 14_336},
		shaped("qwen3_moe", 48, 32, 4, 128): {1: 98_304, 2: 49_152, 4: 24_576, 8: 24_576},
		`"model_type": "gemma3", "text_config": {"model_type": "gemma3_text", "num_hidden_layers": 34}`: {
			1: 139_264, 2: 69_632, 4: 34_816, 8: 34_816,
		},
		shaped("phi3", 40, 40, 10, 128): {1: 204_800, 2: 102_400},
		shaped("deepseek_v3", 61, 128, 128, 0) +
			`, "kv_lora_rank": 512, "qk_rope_head_dim": 64`: {1: 70_272, 2: 70_272, 4: 70_272, 8: 70_272},
	} {
		g := NewWithT(t)
		model, err := Read(modelOf(config, gib))
		g.Expect(err).NotTo(HaveOccurred())
		estimate, err := model.Estimate(Load{Context: 100, Concurrency: 3, FP8: true})
		g.Expect(estimate.Splits, err).To(HaveLen(len(want)), config)
		for _, split := range estimate.Splits {
			g.Expect(split.KVCacheBytes).To(Equal(want[split.GPUs]/2*300), config)
		}
	}
}

func TestTheDefaultContext(t *testing.T) {
	for scaling, want := range map[string]int64{
		`null`: 4096, `{"rope_type": "llama3", "factor": 8}`: 4096, `{"type": "linear", "factor": 2.0}`: 8192,
		`{"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 1024}`: 32_768,
	} {
		NewWithT(t).Expect(Read(modelOf(shaped("llama", 1, 1, 1, 1)+`, "max_position_embeddings": 4096, "rope_scaling": `+scaling, gib))).
			To(HaveField("MaxContext", want), scaling)
	}
}

func TestOnlyTheWeightsThatAreLoadedCount(t *testing.T) {
	g, files := NewWithT(t), modelOf(shaped("llama", 1, 1, 1, 1), 0)
	files.texts["model.safetensors.index.json"] = `{"metadata": {"total_size": 77}, "weight_map": {"a": "1", "b": "1", "c": "2"}}`
	files.sizes = map[string]int64{"1": 10, "2": 20, "consolidated.safetensors": 30, "pytorch_model.bin": 30}
	g.Expect(Read(files)).To(HaveField("Weights", int64(30)))
	delete(files.sizes, "2")
	g.Expect(Read(files)).To(HaveField("Weights", int64(77)))
}

func TestWhatIsNotGuessed(t *testing.T) {
	for says, files := range map[string]listed{
		"the architecture jamba is not one":   modelOf(shaped("jamba", 1, 1, 1, 1), gib),
		"the architecture deepseek_v4":        modelOf(shaped("deepseek_v4", 1, 1, 1, 1), gib),
		"the architecture llava":              modelOf(`"model_type": "llava", "text_config": {`+shaped("llama", 1, 1, 1, 1)+"}", gib),
		"the architecture t5":                 modelOf(`"model_type": "t5", "head_dim": [1]`, gib),
		"layers of the type linear_attention": modelOf(shaped("qwen3", 1, 1, 1, 1)+`, "layer_types": ["linear_attention"]`, gib),
		"it must state head_dim":              modelOf(shaped("gemma2", 1, 1, 1, 0)+`, "hidden_size": 64`, gib),
		"it must state num_attention_heads":   modelOf(shaped("llama", 1, 0, 1, 1), gib),
		"it must state num_key_value_heads":   modelOf(shaped("llama", 1, 1, -1, 1), gib),
		"the architecture nemotron_h":         modelOf(`"model_type": "nemotron_h", "time_step_limit": [0.0, Infinity]`, gib),
		"line 2 is not valid JSON":            modelOf("\n,", gib),
		"head_dim must be a whole number":     modelOf(`"model_type": "llama", "head_dim": "64"`, gib),
		"it has no model_type":                modelOf("", gib),
		"it has no config.json":               {},
		"would be 0 bytes":                    modelOf(shaped("llama", 1, 1, 1, 1), 0),
		"size of its weights is unknown":      {texts: modelOf(shaped("llama", 1, 1, 1, 1), 0).texts},
	} {
		NewWithT(t).Expect(Read(files)).Error().To(MatchError(ContainSubstring(says)))
	}
}

func TestEveryRequestIsSafeOnAnyDevice(t *testing.T) {
	bytesOf := func(size *intstr.IntOrString) int64 {
		gibs, _ := strconv.ParseInt(strings.TrimSuffix(size.String(), "Gi"), 10, 64) // No size is 0.
		return gibs * gib
	}
	rapid.Check(t, func(t *rapid.T) {
		g, kvHeads := NewWithT(t), rapid.SampledFrom([]int{1, 2, 4, 8, 10}).Draw(t, "KV heads")
		model, err := Read(modelOf(shaped("llama", 32, kvHeads*rapid.IntRange(1, 8).Draw(t, "group"), kvHeads, 128),
			rapid.Int64Range(1, 700*gib).Draw(t, "weights")))
		g.Expect(err).NotTo(HaveOccurred())
		estimate, err := model.Estimate(Load{Context: rapid.Int64Range(1, 1<<20).Draw(t, "context"), Concurrency: 1})
		g.Expect(err).NotTo(HaveOccurred())
		for device := int64(gib); device <= 300*gib; device += gib {
			for _, request := range estimate.Requests() {
				// The solver takes the fewest of the allowed counts that hold the total.
				i := slices.IndexFunc(request.AllowedCounts, func(n int32) bool { return int64(n)*device >= bytesOf(request.TotalVRAM) })
				if i >= 0 && device >= bytesOf(request.MinVRAMPerGPU) && estimate.Splits[i].PerGPUBytes > device {
					t.Fatalf("%v gives %d GPUs of %d GiB, which are too small.", request, request.AllowedCounts[i], device/gib)
				}
			}
		}
	})
}
