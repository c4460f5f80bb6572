package budget

import (
	"runtime"
	"testing"
)

// recorder notes a failure instead of failing the test.
type recorder struct {
	testing.TB
	failed bool
}

func (r *recorder) Errorf(string, ...any) { r.failed = true }

func TestLimitFailsOnlyWhatCostsTooMuch(t *testing.T) {
	for bytes, want := range map[int]bool{1 << 20: false, 2 * baseAllocated: true} {
		r := &recorder{TB: t}
		check := Limit(r, 10)
		runtime.KeepAlive(make([]byte, bytes))
		check()
		if r.failed != want {
			t.Errorf("allocating %d bytes: failed is %t, want %t", bytes, r.failed, want)
		}
	}
}
