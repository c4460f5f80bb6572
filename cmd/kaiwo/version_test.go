package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestVersionPrefersTheStamp(t *testing.T) {
	g := NewWithT(t)
	g.Expect(execute("", "version").Stdout).To(MatchRegexp(`^kaiwo \S+ go\S+ \w+/\w+\n$`))
	stampedVersion = "v1.2.3"
	t.Cleanup(func() { stampedVersion = "" })
	g.Expect(execute("", "version").Stdout).To(HavePrefix("kaiwo v1.2.3 "))
}
