package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector lets garbage grow to 32 MiB or a quarter of the live heap, whichever is more. Go's default would double
// the memory of a large cluster's caches, and a fixed limit would have the collector spin on a larger one.
func paceCollector(ctx context.Context) {
	const garbageBytes, leastPercent, mostPercent = 32 << 20, 25, 100
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for {
		metrics.Read(live)
		percent := 100 * garbageBytes / max(live[0].Value.Uint64(), 1)
		debug.SetGCPercent(int(min(max(percent, leastPercent), mostPercent)))
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}
