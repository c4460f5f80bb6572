package paired

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// noisy returns a side whose times scatter around a median, by a factor whose logarithm has the given deviation.
func noisy(random *rand.Rand, median time.Duration, deviation float64) Side {
	return func() []time.Duration {
		return []time.Duration{time.Duration(float64(median) * math.Exp(deviation*random.NormFloat64()))}
	}
}

func TestTheIntervalHoldsTheTrueRatioNineteenTimesInTwenty(t *testing.T) {
	const trials = 400
	random, held := rand.New(rand.NewPCG(2, 2)), 0
	for range trials {
		plan := Plan{Turns: 1, MinRounds: 30, MaxRounds: 1000, MaxTime: time.Hour}
		timings := plan.Run(noisy(random, 12*time.Millisecond, 0.1), noisy(random, 10*time.Millisecond, 0.1))
		ratio := timings[0].Over(timings[1])
		NewWithT(t).Expect(ratio.Margin()).To(BeNumerically("<=", Precision))
		if ratio.Low <= 1.2 && 1.2 <= ratio.High {
			held++
		}
	}
	NewWithT(t).Expect(float64(held) / trials).To(BeNumerically("~", 0.95, 0.03))
}

func TestLoadThatFallsOnBothSidesLeavesTheRatio(t *testing.T) {
	var ours, theirs Timings
	for _, load := range []int{1, 9, 2, 30, 1, 4, 7, 1, 12, 3} {
		unit := time.Duration(load) * time.Second
		ours, theirs = append(ours, []time.Duration{3 * unit}), append(theirs, []time.Duration{2 * unit})
	}
	g := NewWithT(t)
	g.Expect(ours.Over(theirs)).To(Equal(Ratio{Value: 1.5, Low: 1.5, High: 1.5}))
	g.Expect(ours[:5].Over(theirs[:5]).Margin()).To(Equal(math.Inf(1)))
	g.Expect(theirs.Total()).To(Equal(140 * time.Second))
	g.Expect(theirs.Percentile(99)).To(Equal(time.Minute))
}

func TestWhenAComparisonStops(t *testing.T) {
	for name, c := range map[string]struct {
		deviation float64
		maxTime   time.Duration
		rounds    int
	}{
		"steady sides, after the fewest rounds": {0, time.Hour, 10},
		"one wild side, after the most rounds":  {2, time.Hour, 50},
		"one wild side, when the time is up":    {2, 0, 10},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 3))
			steady := noisy(random, time.Second, 0)
			plan := Plan{Turns: 3, MinRounds: 10, MaxRounds: 50, MaxTime: c.maxTime}
			timings := plan.Run(steady, steady, noisy(random, time.Second, c.deviation))
			NewWithT(t).Expect(timings).To(HaveEach(And(HaveLen(c.rounds), HaveEach(HaveLen(3)))))
		})
	}
}
