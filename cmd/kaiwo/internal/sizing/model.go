// Package sizing works out the GPU memory that a language model needs for inference, from its configuration and the sizes of its files.
// It follows the test with which vLLM decides whether it can start.
package sizing

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
)

const (
	configFile = "config.json"
	// maxWeights is above any model, and keeps the sums far from overflowing.
	maxWeights = 1 << 48
)

// weightFiles are the names of a model's weights, in the order in which libraries look. Weights in several files have an index.
var weightFiles = []string{"model.safetensors", "pytorch_model.bin", "consolidated.safetensors"}

// Files are those of a model, on the Hub or in a folder.
type Files interface {
	// Size returns false if there is no such file.
	Size(name string) (int64, bool)
	Read(name string) ([]byte, error)
}

// Model is what decides the memory that a model needs.
type Model struct {
	shape

	// Weights is their size in bytes.
	Weights int64
}

// Read reads a model's configuration, and adds up its weights without reading them.
func Read(files Files) (Model, error) {
	if _, found := files.Size(configFile); !found {
		return Model{}, errors.New("it has no " + configFile + "; for a LoRA adapter or a GGUF file, size the model that it is made from")
	}
	text, err := files.Read(configFile)
	if err != nil {
		return Model{}, err
	}
	var model Model
	if model.shape, err = readShape(text); err != nil {
		return Model{}, fmt.Errorf("%s: %w", configFile, err)
	}
	if model.Weights, err = weigh(files); err != nil {
		return Model{}, err
	}
	if model.Weights <= 0 || model.Weights > maxWeights {
		return Model{}, fmt.Errorf("its weights would be %d bytes, which cannot be right", model.Weights)
	}
	return model, nil
}

// notANumber finds the values that Python writes and JSON lacks.
var notANumber = regexp.MustCompile(`([:,\[]\s*)(-?Infinity|NaN)\b`)

// decode reads JSON as Python's libraries write it. Its errors name the line or the field.
func decode(text []byte, into any) error {
	text = notANumber.ReplaceAll(text, []byte("${1}null"))
	err := json.Unmarshal(text, into)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is && wrong.Type.Kind() == reflect.Int64 {
		return fmt.Errorf("%s must be a whole number, with no quotes or point", wrong.Field)
	}
	return err
}

// weigh counts only the files that would be loaded, since a repository may hold the same weights in several formats.
func weigh(files Files) (int64, error) {
	for _, name := range weightFiles {
		if _, found := files.Size(name + ".index.json"); found {
			return weighShards(files, name+".index.json")
		}
		if size, found := files.Size(name); found {
			return size, nil
		}
	}
	return 0, fmt.Errorf("it has neither %s nor an index of such files, so the size of its weights is unknown", weightFiles[0])
}

func weighShards(files Files, indexFile string) (int64, error) {
	text, err := files.Read(indexFile)
	if err != nil {
		return 0, err
	}
	var index struct {
		Metadata struct {
			TotalSize json.Number `json:"total_size"`
		} `json:"metadata"`
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := decode(text, &index); err != nil {
		return 0, fmt.Errorf("%s: %w", indexFile, err)
	}
	// The index's own figure stands in for a file that is missing, or not yet whole.
	stated, unstated := index.Metadata.TotalSize.Float64()
	total, whole := int64(0), true
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.WeightMap))) {
		size, found := files.Size(shard)
		if (!found || !filepath.IsLocal(shard)) && unstated != nil {
			return 0, fmt.Errorf("%s names %s, which is missing, and has no metadata.total_size", indexFile, shard)
		}
		whole, total = whole && found, min(total+min(size, maxWeights), maxWeights+1)
	}
	// The Hub lists only whole files, and a quantized model there may have kept the figure of its original.
	if _, local := files.(Folder); local || !whole {
		total = max(total, int64(min(stated, maxWeights+1)))
	}
	return total, nil
}
