package follow

import (
	"strings"
	"testing"
)

func TestALogThatIsReadAgainRepeatsNoLine(t *testing.T) {
	const second = "2030-01-01T00:00:00."
	var out strings.Builder
	lines := &lineWriter{out: &sharedWriter{to: &out}, prefix: "[a] "}
	for _, stream := range [][]string{{"1Z one\n", "2Z two\n", "2Z too\n"}, {"1Z one\n", "2Z two\n", "2Z too\n", "3Z \n", "4Z last"}} {
		lines.skipUntil = lines.last
		for _, line := range stream {
			if _, err := lines.Write([]byte(second + line)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if want := "[a] one\n[a] two\n[a] too\n[a] \n[a] last\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
