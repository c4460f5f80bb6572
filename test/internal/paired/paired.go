// Package paired compares the speed of several ways to do one thing, on a machine whose load changes. The sides take turns, so that a
// change falls on all alike, and they go on until the ratios between them are known well enough.
package paired

import (
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/perf/benchmath"
)

const (
	confidence = 0.95
	// Precision is how far either end of an interval may be from its ratio for a comparison to stop.
	Precision = 0.05
)

// Side takes one turn, and returns how long each thing took that it did.
type Side func() []time.Duration

// Plan bounds a comparison.
type Plan struct {
	// Turns is how often each side is called in a round.
	Turns int
	// MinRounds are run however long they take. The intervals are looked at after each multiple of them.
	MinRounds, MaxRounds int
	MaxTime              time.Duration
}

// Timings are those of one side, round by round.
type Timings [][]time.Duration

// Run calls the sides until the first one's ratio to each other is precise, or the plan allows no more. It returns the timings of each.
func (p Plan) Run(sides ...Side) []Timings {
	timings, started := make([]Timings, len(sides)), time.Now()
	imprecise := func(baseline Timings) bool { return timings[0].Over(baseline).Margin() > Precision }
	// A fixed order would have one side always pay for what another leaves behind.
	order := rand.New(rand.NewPCG(1, 1))
	for round := range p.MaxRounds {
		// Looking after every round would stop at an interval that is narrow by luck, and so wrong more often than it says.
		precise := round > 0 && round%p.MinRounds == 0 && !slices.ContainsFunc(timings[1:], imprecise)
		if precise || round >= p.MinRounds && time.Since(started) >= p.MaxTime {
			break
		}
		for i := range timings {
			timings[i] = append(timings[i], nil)
		}
		for range p.Turns {
			for _, i := range order.Perm(len(sides)) {
				timings[i][round] = append(timings[i][round], sides[i]()...)
			}
		}
	}
	return timings
}

// Percentile is that of all rounds together, for a percentage below 100.
func (t Timings) Percentile(percent int) time.Duration {
	all := slices.Concat(t...)
	slices.Sort(all)
	return all[len(all)*percent/100]
}

// Total is the sum of all rounds.
func (t Timings) Total() (total time.Duration) {
	for _, took := range slices.Concat(t...) {
		total += took
	}
	return total
}

// Ratio is an estimate with its 95% confidence interval. The interval is infinite if there are fewer than six rounds.
type Ratio struct {
	Value, Low, High float64
}

// Margin is the distance to the farther end of the interval.
func (r Ratio) Margin() float64 {
	return max(r.High-r.Value, r.Value-r.Low)
}

// Over divides each round's median by that of a baseline in the same round, and returns the median of those ratios. Its interval comes
// from their ranks, so it assumes no distribution, and a round that other work has disturbed counts for no more than any other.
func (t Timings) Over(baseline Timings) Ratio {
	ratios := make([]float64, len(t))
	for i := range t {
		ratios[i] = t[i:i+1].Percentile(50).Seconds() / baseline[i:i+1].Percentile(50).Seconds()
	}
	summary := benchmath.AssumeNothing.Summary(benchmath.NewSample(ratios, &benchmath.DefaultThresholds), confidence)
	return Ratio{Value: summary.Center, Low: summary.Lo, High: summary.Hi}
}
