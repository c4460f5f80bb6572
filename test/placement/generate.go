package main

import (
	"math"
	"math/rand/v2"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

// generateTrace makes up a trace for when no real one is given: an AMD fleet and mostly small pods. In the tied list, a
// fifth of the pods accept only one GPU model, which is drawn in proportion to its number of GPUs.
func generateTrace() trace {
	t := trace{fleet: fleetOf(map[model.Node]int{
		whole("mi210", 64, 4): 16, whole("mi250x", 64, 8): 8, whole("mi300a", 128, 4): 16, whole("mi300x", 192, 8): 32,
		whole("mi325x", 256, 8): 8,
	})}
	random := rand.New(rand.NewPCG(0, 0))
	for range 5000 {
		p := pod{gpus: 1, milli: 1000, runtime: model.Seconds(600 * math.Exp(1.5*random.NormFloat64()))}
		kind := random.IntN(100)
		switch {
		case kind < 5:
			p.gpus = 2 << random.IntN(3)
		case kind < 45:
			p.milli = 100 + random.Int64N(800)
		}
		t.untied = append(t.untied, p)
		if random.IntN(5) == 0 {
			p.models = []string{p.drawNode(t.fleet, random).Model}
		}
		t.tied = append(t.tied, p)
	}
	return t
}
