package webhooks

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	applier "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	"pgregory.net/rapid"
)

func anyJSON(depth int) *rapid.Generator[any] {
	leaf := rapid.SampledFrom([]any{nil, true, "", "text", int64(1), 0.5})
	if depth == 0 {
		return leaf
	}
	return rapid.OneOf(leaf, rapid.SliceOfN(anyJSON(depth-1), 0, 3).AsAny(), anyMapping(depth-1).AsAny())
}

func anyMapping(depth int) *rapid.Generator[map[string]any] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "a/b", "~1", "0"}), anyJSON(depth), 0, 3)
}

// The library that applies the patch is the API server's.
func TestAPatchTurnsOneObjectIntoTheOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func(value any) []byte {
			encoded, err := json.Marshal(value)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
		before, after := anyMapping(2).Draw(t, "before"), anyMapping(2).Draw(t, "after")
		patch, err := applier.DecodePatch(text(appendDiff([]jsonpatch.Operation{}, "", before, after)))
		if err != nil {
			t.Fatal(err)
		}
		patched, err := patch.Apply(text(before))
		var got map[string]any
		if err = errors.Join(err, json.Unmarshal(patched, &got)); err != nil || !bytes.Equal(text(got), text(after)) {
			t.Fatalf("got %s, %v; want %s", patched, err, text(after))
		}
	})
}
