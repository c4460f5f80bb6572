package submit

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

func TestAShellGivesTheArgumentsBackAsTheyWere(t *testing.T) {
	pieces := []string{"'", `"`, "$", "(", ")", "`", `\`, " ", "\n", "\r", "\t", "*", ";", "#", "a", "é", "\xff", "\xc3", "\ufffd", "%s"}
	random := rand.New(rand.NewPCG(1, 2))
	args := make([]string, 500)
	for i := range args {
		for range random.IntN(6) {
			args[i] += pieces[random.IntN(len(pieces))]
		}
	}
	g, script := NewWithT(t), Script(append([]string{"printf", `%s\0`}, args...))
	g.Expect(utf8.ValidString(script) && !strings.Contains(script, "\r")).To(BeTrue(), "it must survive JSON and the tidying of line ends")
	printed, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(strings.TrimSuffix(string(printed), "\x00"), "\x00")).To(Equal(args))
}

func TestFlagsBecomeFields(t *testing.T) {
	t.Setenv("TOKEN", "a$(B)")
	g := NewWithT(t)
	job, err := Flags{Image: "i", VRAM: "80Gi", Nodes: 2, Storage: "1Ti", Env: []string{"A=b=c", "TOKEN"}}.Job("train", []string{"ls"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(job.MarshalJSON()).To(MatchYAML(`{apiVersion: kaiwo.silogen.ai/v1alpha1, kind: KaiwoJob, metadata: {name: train}, spec: {
  image: i, entrypoint: "exec 'ls'", nodes: 2, gpuResources: {totalVram: 80Gi}, storage: {storageEnabled: true, data: {storageSize: 1Ti}},
  env: [{name: A, value: b=c}, {name: TOKEN, value: a$$(B)}]}}`))
	g.Expect(Flags{Env: []string{"NOT_SET_HERE"}}.Job("a", nil)).Error().To(MatchError(ContainSubstring("NAME=VALUE")))
	g.Expect(Flags{TTY: true}.Job("a", nil)).Error().To(MatchError("-t needs -i"))
}
