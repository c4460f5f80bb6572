package vram

import (
	"strings"
	"testing"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func TestLimitsAreExactAndNamed(t *testing.T) {
	items := func(key, item string, n int) string { return key + ": [" + strings.Repeat(item+",", n) + "]" }
	padded := func(n int) string { return "count: 1" + strings.Repeat(" ", n-len("count: 1")) }
	for _, c := range []struct{ atLimit, over, refusal string }{
		{padded(4096), padded(4097), "may not be more than 4096 bytes"},
		{items("models", "a", 64), items("models", "a", 65), "at most 64 items"},
		{items("allowedCounts", "1", 64), items("allowedCounts", "1", 65), "at most 64 items"},
		{"container: &a l4\nmodels: [*a]", "a: &a " + strings.Repeat("x", 1000) + "\n" + items("models", "*a", 64), "aliases"},
		{"count: 65536", "count: 65537", "to 65536"},
		{"allowedCounts: [65536]", "allowedCounts: [65537]", "to 65536"},
		{"totalVram: 64Ti", "totalVram: 65537Gi", "at most 64Ti"},
		{"minVramPerGpu: 64Ti", "minVramPerGpu: 65537Gi", "at most 64Ti"},
	} {
		if _, errs := ParseAnnotation(c.atLimit, catalogue, field.NewPath("request")); len(errs) > 0 {
			t.Errorf("%.30q is refused: %v", c.atLimit, errs)
		}
		_, errs := ParseAnnotation(c.over, catalogue, field.NewPath("request"))
		if len(errs) != 1 || !strings.Contains(errs[0].Error(), c.refusal) {
			t.Errorf("%.30q gives %v, want %q", c.over, errs, c.refusal)
		}
	}
}

func FuzzParseAnnotation(f *testing.F) {
	for _, seed := range []string{
		`{"count": "2", "models": "MI300X"}`, "totalVram: 1.5 TiB\nminVramPerGpu: 80GB", "allowedCounts: [8, 1]\npartitioned: true",
		"count: 0\ncontainer: main", "vendor: &a amd\nmodels: [*a]", "count:2", "totalVram: 1e999",
		"a: &a [x, x]\nb: &b [*a, *a]\nmodels: [*b, *b]", `"\e[2J": 1`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		defer budget.Limit(t, len(text))()
		r, errs := ParseAnnotation(text, catalogue, field.NewPath("request"))
		if len(errs) > 0 {
			if message := errs.ToAggregate().Error(); len(message) > 16<<10 || strings.ContainsFunc(message, unicode.IsControl) {
				t.Errorf("the refusal is long, or not plain text: %.2000q", message)
			}
			return
		}
		if r.Count < 0 || r.Count > maxCount || min(r.TotalBytes, r.MinBytes) < 0 || max(r.TotalBytes, r.MinBytes) > maxGiB*gib ||
			max(len(r.Models), len(r.AllowedCounts)) > maxListItems {
			t.Errorf("accepted %+v, which is outside the limits", r)
		}
		if r.WantsGPUs() && r.Count == 0 && r.TotalBytes == 0 {
			t.Errorf("accepted %+v, which says neither how many nor how much", r)
		}
	})
}
