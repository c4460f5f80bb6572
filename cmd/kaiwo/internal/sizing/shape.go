package sizing

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// attention is how an architecture fills its KV cache.
type attention int

const (
	// ordinary keeps a key and a value for each KV head, whose size is head_dim or else follows from hidden_size.
	ordinary attention = iota
	// ownHeadSize is the same, but the architecture has a default of its own for head_dim, which is not guessed.
	ownHeadSize
	// latent keeps one compressed vector for all heads, which tensor parallelism does not divide.
	latent
)

// architectures are those that are known, by model_type. One that keeps any other state, as Mamba does, must not be added.
var architectures = map[string]attention{
	"llama": ordinary, "mistral": ordinary, "mixtral": ordinary, "phi3": ordinary, "granite": ordinary, "olmo2": ordinary,
	"qwen2": ordinary, "qwen2_moe": ordinary, "qwen3": ownHeadSize, "qwen3_moe": ownHeadSize,
	"gemma": ownHeadSize, "gemma2": ownHeadSize, "gemma3_text": ownHeadSize, "llama4_text": ownHeadSize,
	"glm4": ownHeadSize, "glm4_moe": ownHeadSize, "gpt_oss": ownHeadSize,
	"deepseek_v2": latent, "deepseek_v3": latent, "kimi_k2": latent,
}

// withImages are the known architectures that put an image encoder in front of one of those, which is their text_config.
var withImages = []string{"mistral3", "gemma3", "llama4"}

// attentionLayers are the layer_types that need no more than full attention, as which they are counted.
var attentionLayers = []string{"full_attention", "sliding_attention", "chunked_attention"}

const (
	// maxDimension bounds each figure of a configuration, far above any real one.
	maxDimension = 1 << 17
	// maxTokens bounds a context.
	maxTokens = 1 << 30
)

// config has the fields of a config.json that matter.
type config struct {
	ModelType  string   `json:"model_type"`
	TextConfig *config  `json:"text_config"`
	LayerTypes []string `json:"layer_types"`

	Layers     int64 `json:"num_hidden_layers"`
	Heads      int64 `json:"num_attention_heads"`
	KVHeads    int64 `json:"num_key_value_heads"`
	HeadSize   int64 `json:"head_dim"`
	HiddenSize int64 `json:"hidden_size"`
	LatentRank int64 `json:"kv_lora_rank"`
	RopeSize   int64 `json:"qk_rope_head_dim"`

	Positions      int64        `json:"max_position_embeddings"`
	RopeScaling    *ropeScaling `json:"rope_scaling"`
	RopeParameters *ropeScaling `json:"rope_parameters"`
}

type ropeScaling struct {
	Type              string  `json:"type"`
	RopeType          string  `json:"rope_type"`
	Factor            float64 `json:"factor"`
	OriginalPositions int64   `json:"original_max_position_embeddings"`
}

// shape is what a configuration says of a model's KV cache.
type shape struct {
	// Architecture is its model_type.
	Architecture string
	// MaxContext is the context that vLLM takes by default. It is 0 if the configuration states none.
	MaxContext int64

	layers, heads int64
	// kvHeads is 1 for latent attention, and perHead is how many numbers each keeps of a token in a layer.
	kvHeads, perHead int64
}

func readShape(text []byte) (shape, error) {
	var c config
	err := decode(text, &c)
	s := shape{Architecture: c.ModelType}
	if slices.Contains(withImages, c.ModelType) && c.TextConfig != nil {
		c = *c.TextConfig
	}
	if c.ModelType == "gemma3_text" {
		// Its published configurations leave out what is the default of Gemma3TextConfig.
		c.Layers, c.Heads, c.KVHeads = cmp.Or(c.Layers, 26), cmp.Or(c.Heads, 8), cmp.Or(c.KVHeads, 4)
		c.HeadSize, c.Positions = cmp.Or(c.HeadSize, 256), cmp.Or(c.Positions, 131_072)
	}
	kind, known := architectures[c.ModelType]
	switch {
	case err != nil && (known || s.Architecture == ""):
		return s, err
	case s.Architecture == "":
		return s, errors.New("it has no model_type")
	case !known:
		names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(withImages), maps.Keys(architectures))))
		return s, fmt.Errorf("the architecture %.64s is not one whose memory Kaiwo knows, so ask for totalVram yourself; it knows %s",
			cmp.Or(c.ModelType, s.Architecture), strings.Join(names, ", "))
	}
	for _, layer := range c.LayerTypes {
		if !slices.Contains(attentionLayers, layer) {
			return s, fmt.Errorf("it has layers of the type %.64s, whose memory Kaiwo does not know; ask for totalVram yourself", layer)
		}
	}
	if err := c.check(kind); err != nil {
		return s, err
	}
	s.layers, s.heads, s.MaxContext = c.Layers, c.Heads, c.maxContext()
	s.kvHeads, s.perHead = cmp.Or(c.KVHeads, c.Heads), 2*cmp.Or(c.HeadSize, c.HiddenSize/c.Heads)
	if kind == latent {
		s.kvHeads, s.perHead = 1, c.LatentRank+c.RopeSize
	}
	return s, nil
}

// check refuses a configuration that lacks a figure which the architecture needs.
func (c config) check(kind attention) error {
	needed := map[string]int64{"num_hidden_layers": c.Layers, "num_attention_heads": c.Heads, "num_key_value_heads": cmp.Or(c.KVHeads, 1)}
	switch {
	case kind == latent:
		needed["kv_lora_rank"], needed["qk_rope_head_dim"] = c.LatentRank, c.RopeSize
	case kind == ownHeadSize || c.HeadSize != 0:
		needed["head_dim"] = c.HeadSize
	default:
		needed["hidden_size"] = c.HiddenSize
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if needed[name] < 1 || needed[name] > maxDimension {
			return fmt.Errorf("it must state %s, from 1 to %d", name, maxDimension)
		}
	}
	return nil
}

// maxContext stretches the positions by the scaling of the rotary embedding, where vLLM does.
func (c config) maxContext() int64 {
	tokens := float64(c.Positions)
	if scaling := cmp.Or(c.RopeParameters, c.RopeScaling); scaling != nil && c.ModelType != "gemma3_text" {
		switch cmp.Or(scaling.RopeType, scaling.Type) {
		case "yarn":
			tokens = float64(cmp.Or(scaling.OriginalPositions, c.Positions)) * cmp.Or(scaling.Factor, 1)
		case "linear", "dynamic":
			tokens *= cmp.Or(scaling.Factor, 1)
		}
	}
	return int64(min(max(tokens, 0), maxTokens))
}

// counts returns the numbers of GPUs in one node over which vLLM can divide the model.
func (s shape) counts() []int32 {
	return slices.DeleteFunc([]int32{1, 2, 4, 8}, func(count int32) bool {
		n := int64(count)
		return s.heads%n != 0 || s.kvHeads%n != 0 && n%s.kvHeads != 0
	})
}

// kvPerToken returns how many numbers each of so many GPUs keeps of a token. With more GPUs than KV heads, each has a copy of one.
func (s shape) kvPerToken(count int32) int64 {
	return s.layers * max(1, s.kvHeads/int64(count)) * s.perHead
}
