package sandbox

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestACommandCanRunAgainWithItsInput(t *testing.T) {
	box := &Sandbox{dir: t.TempDir(), processes: &processGroup{}}
	command := box.Shell(t.Context(), "cat").Stdin("text")
	for range 2 {
		NewWithT(t).Expect(command.Run()).To(Equal(Output{Stdout: "text"}))
	}
}
