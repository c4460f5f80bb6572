package render

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

func TestAnyUserMakesALabel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user := rapid.OneOf(rapid.StringN(1, 90, -1), rapid.StringMatching(`[a-z.@_-]{60,70}`)).Draw(t, "user")
		if label := userLabel(user); label == "" || len(validation.IsValidLabelValue(label)) > 0 {
			t.Fatalf("got %q", label)
		}
	})
}
