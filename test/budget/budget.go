// Package budget measures what a piece of code costs, and fails a test or a fuzz input that costs too much. It counts the CPU time
// and the allocations of the whole process, so a busy machine does not change the result, but a parallel test does.
package budget

import (
	"fmt"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"
)

// An input may cost a fixed amount, and a further amount for each of its bytes.
const (
	baseCPU          = time.Second
	cpuPerByte       = 2 * time.Microsecond
	baseAllocated    = 100 << 20
	allocatedPerByte = 1 << 10

	// An input that has not returned at this multiple of its budget is taken never to return.
	runawayFactor = 10
)

// Cost is CPU time and memory.
type Cost struct {
	CPU time.Duration
	// Allocated counts bytes whether or not they were freed again, so it is never less than the growth of the heap.
	Allocated uint64
}

func (c Cost) String() string {
	return fmt.Sprintf("%v of CPU and %d MiB", c.CPU.Round(time.Millisecond), c.Allocated>>20)
}

// Start begins a measurement. The function that it returns gives the cost so far.
func Start() func() Cost {
	before := used()
	return func() Cost {
		now := used()
		return Cost{CPU: now.CPU - before.CPU, Allocated: now.Allocated - before.Allocated}
	}
}

// Limit fails the test if the code up to the call of the returned function costs too much for an input of the given size:
//
//	defer budget.Limit(t, len(input))()
//
// Code that runs far over its budget cannot be stopped, so Limit then panics. The fuzzer keeps the input in either case.
func Limit(tb testing.TB, inputBytes int) func() {
	tb.Helper()
	allowed := Cost{
		CPU:       slowdown * (baseCPU + time.Duration(inputBytes)*cpuPerByte),
		Allocated: baseAllocated + uint64(inputBytes)*allocatedPerByte,
	}
	cost, done := Start(), make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
				if spent := cost(); spent.exceeds(allowed, runawayFactor) {
					panic(fmt.Sprintf("%s has used %v and is still running; it may use %v", tb.Name(), spent, allowed))
				}
			}
		}
	}()
	return func() {
		tb.Helper()
		close(done)
		if spent := cost(); spent.exceeds(allowed, 1) {
			tb.Errorf("an input of %d bytes used %v; it may use %v", inputBytes, spent, allowed)
		}
	}
}

func (c Cost) exceeds(allowed Cost, factor int) bool {
	return c.CPU > allowed.CPU*time.Duration(factor) || c.Allocated > allowed.Allocated*uint64(factor)
}

// used returns what the process has cost since it started.
func used() Cost {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	return Cost{CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), Allocated: allocated[0].Value.Uint64()}
}
