package main

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
)

func TestCompareGoAPI(t *testing.T) {
	const (
		pool    = "package a\ntype Pool struct{ Free int }\nfunc (Pool) Name() string { return \"\" }\n"
		aliased = "package a\nimport \"example.com/m/a/internal/impl\"\ntype Pool = impl.Renamed\n"
		moved   = "package impl\ntype Renamed struct{ Free int }\nfunc (Renamed) Name() string { return \"\" }\n"
	)
	released := map[string]string{
		"go.mod":                  "module example.com/m\ngo 1.26\n",
		"a/a.go":                  pool,
		"a/driver.go":             "package a\ntype Driver interface{ Apply(Pool) }\n",
		"a/internal/impl/impl.go": "package impl\nfunc Helper() {}\n",
		"b/b.go":                  "package b\nimport \"example.com/m/a\"\nfunc Best() *a.Pool { return nil }\n",
		"test/tool/tool.go":       "package tool\nfunc Run() {}\n",
	}
	releasedDir := writeFiles(t, released)
	for name, test := range map[string]struct {
		edits map[string]string
		want  []string
	}{
		"an addition": {edits: map[string]string{"a/a.go": pool + "func New() {}"}},
		"a change that none can import": {
			edits: map[string]string{"a/internal/impl/impl.go": "package impl", "test/tool/tool.go": "package tool"},
		},
		"a type moved behind an alias": {edits: map[string]string{"a/a.go": aliased, "a/internal/impl/impl.go": moved}},
		"a moved type that lost a field and a method": {
			edits: map[string]string{"a/a.go": aliased, "a/internal/impl/impl.go": "package impl\ntype Renamed struct{}"},
			want:  []string{"a: Pool.Free: removed", "a: Pool.Name: removed"},
		},
		"a removed function": {edits: map[string]string{"b/b.go": "package b"}, want: []string{"b: Best: removed"}},
		"a removed package":  {edits: map[string]string{"b/b.go": "package main\nfunc main() {}"}, want: []string{"b: package removed"}},
		"a method added to an interface": {
			edits: map[string]string{"a/driver.go": "package a\ntype Driver interface{ Apply(Pool); Undo() }"},
			want:  []string{"a: Driver.Undo: added"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			current := maps.Clone(released)
			maps.Copy(current, test.edits)
			NewWithT(t).Expect(compareGoAPI(t.Context(), releasedDir, writeFiles(t, current))).To(ConsistOf(test.want))
		})
	}
}

func TestCompareGoAPIFailsOnCodeThatDoesNotCompile(t *testing.T) {
	dir := writeFiles(t, map[string]string{"go.mod": "module example.com/m\ngo 1.26\n", "a/a.go": "package a\nvar X Unknown"})
	NewWithT(t).Expect(compareGoAPI(t.Context(), dir, dir)).Error().To(MatchError(ContainSubstring("Unknown")))
}
