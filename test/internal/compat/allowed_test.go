package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestCheckAllowed(t *testing.T) {
	g := NewWithT(t)
	list := []byte(`[{reason: Nothing used it., changes: ["a: removed"]}]`)
	g.Expect(checkAllowed(nil, []byte("# Only a comment"))).To(Succeed())
	g.Expect(checkAllowed([]string{"a: removed"}, list)).To(Succeed())
	g.Expect(checkAllowed([]string{"a: removed", "b: removed"}, list)).To(MatchError(MatchRegexp(`^incompatible .*"b: removed"$`)))
	g.Expect(checkAllowed(nil, list)).To(MatchError(ContainSubstring(`a change that was not made: "a: removed"`)))
	g.Expect(checkAllowed([]string{"a: removed"}, []byte(`[{changes: ["a: removed"]}]`))).To(MatchError(ContainSubstring("no reason")))
}
