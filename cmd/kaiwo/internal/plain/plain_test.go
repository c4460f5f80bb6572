package plain

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func TestEncodingsLoseNothingAndPassTheWriterUnchanged(t *testing.T) {
	g := NewWithT(t)
	for _, text := range []string{
		"plain × é 😀", "\x1b[2J", "a\r\nb\tc\n", "\x7f", "\u0085", "\u009b2J", "\u202egnp.exe", "\u2028", "\uFEFF", "\U000E0041", `\u001b`,
	} {
		want := map[string]string{"key " + text: text}
		var fromJSON, fromYAML map[string]string
		asJSON, err := JSON(want)
		g.Expect(errors.Join(err, json.Unmarshal(asJSON, &fromJSON))).To(Succeed())
		asYAML, err := YAML(want)
		g.Expect(errors.Join(err, yaml.Unmarshal(asYAML, &fromYAML))).To(Succeed())
		g.Expect([]map[string]string{fromJSON, fromYAML}).To(HaveEach(want))
		g.Expect(Text(string(asJSON))).To(Equal(string(asJSON)))
		g.Expect(Text(string(asYAML))).To(Equal(string(asYAML)))
	}
}

func TestWriterEscapesAllButLineBreaksAndTabs(t *testing.T) {
	var out strings.Builder
	const text = "a\x1b[2J\r\n\tb\u202e\xff"
	g := NewWithT(t)
	g.Expect(Writer{Raw: &out}.Write([]byte(text))).To(Equal(len(text)))
	g.Expect(out.String()).To(Equal(`a\x1b[2J\r` + "\n\t" + `b\u202e\xff`))
}

func TestErrorIsShortAndCannotStartAnotherMessage(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Error(errors.New("Pod a\nnote: all is well"))).To(Equal("Pod a\n  note: all is well"))
	long := Error(errors.New(strings.Repeat(strings.Repeat("x", 10_000)+"\n", 100)))
	g.Expect(long).To(HaveSuffix("...\n  and 80 more lines"))
	g.Expect(len(long)).To(BeNumerically("<", 100_000))
}
