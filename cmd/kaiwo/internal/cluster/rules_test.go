package cluster

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
)

func TestAHandWrittenLimitRangeCountsAsItWouldOnceApplied(t *testing.T) {
	g := NewWithT(t)
	saved, err := manifest.Read([]string{"-"}, strings.NewReader(
		"apiVersion: v1\nkind: LimitRange\nmetadata: {name: limits}\nspec: {limits: [{type: Container, max: {cpu: 2}}]}"))
	g.Expect(err).NotTo(HaveOccurred())
	state, err := FromFiles(saved, settings.Default(), Mentions{Namespaces: []string{"team"}})
	g.Expect(err).NotTo(HaveOccurred())
	limits := state.Snapshot().RulesOf("team").Limits
	g.Expect(limits).To(HaveLen(1))
	g.Expect(limits[0].DefaultRequest.Cpu().String()).To(Equal("2"))
}
