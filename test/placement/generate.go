package main

import (
	"math"
	"math/rand/v2"
)

// generateTrace makes up a trace for when no real one is given: an AMD fleet and mostly small pods. In the tied list, a
// fifth of the pods accept only one GPU model, which is drawn in proportion to its number of GPUs.
func generateTrace() trace {
	t := trace{fleet: newFleet(map[shape]int64{
		{"mi210", 64, 4}: 16, {"mi250x", 64, 8}: 8, {"mi300a", 128, 4}: 16, {"mi300x", 192, 8}: 32, {"mi325x", 256, 8}: 8,
	})}
	random := rand.New(rand.NewPCG(0, 0))
	for range 5000 {
		p := pod{gpus: 1, milli: 1000, runtime: seconds(600 * math.Exp(1.5*random.NormFloat64()))}
		kind := random.IntN(100)
		switch {
		case kind < 5:
			p.gpus = 2 << random.IntN(3)
		case kind < 45:
			p.milli = 100 + random.Int64N(800)
		}
		t.untied = append(t.untied, p)
		if random.IntN(5) == 0 {
			p.models = []string{t.fleet.flavorsFor(p).draw(random).model}
		}
		t.tied = append(t.tied, p)
	}
	return t
}
