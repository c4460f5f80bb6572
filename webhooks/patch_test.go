package webhooks

import (
	"encoding/json"
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// jsonObject draws from few keys and values, so that two objects have much in common.
func jsonObject(depth int) *rapid.Generator[map[string]any] {
	value := rapid.SampledFrom([]any{nil, true, "", "text", 0.5})
	if depth > 0 {
		inner := jsonObject(depth - 1).AsAny()
		value = rapid.OneOf(value, inner, rapid.SliceOfN(rapid.OneOf(value, inner), 0, 2).AsAny())
	}
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "example.com/b", "~1", "0"}), value, 0, 3)
}

func TestThePatchTurnsOneObjectIntoTheOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := jsonObject(3).Draw(t, "before"), jsonObject(3).Draw(t, "after")
		if needless := appendPatch(nil, "", before, before); len(needless) > 0 {
			t.Fatalf("an unchanged object gets %v", needless)
		}
		text, textErr := json.Marshal(before)
		encoded, encodeErr := json.Marshal(appendPatch(nil, "", before, after))
		patch, decodeErr := jsonpatch.DecodePatch(encoded)
		patched, applyErr := patch.Apply(text)
		var got map[string]any
		if err := errors.Join(textErr, encodeErr, decodeErr, applyErr, json.Unmarshal(patched, &got)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(after, got); diff != "" {
			t.Fatalf("%s gives (-want +got):\n%s", encoded, diff)
		}
	})
}
