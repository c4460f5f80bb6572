package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

// The least waste of any scheduler is a linear programme: give each job's time to sorts of node, so that the least memory is held and no
// sort gives more GPU time than it has. Nothing is lost to fragments or to changes of layout, and each GPU can be cut by itself.
//
// It is solved through its dual. Put a price on the GPU time of each sort of node, and let every job take its cheapest offer. The total,
// less the price of all GPU time, is a lower bound at any prices, and equals the optimum at the best ones.

// offer is the least that a job takes on one sort of node.
type offer struct {
	sort      int
	gib, gpus float64
}

// class is the jobs that have the same offers, with their run times summed.
type class struct {
	offers  []offer
	seconds float64
}

// leastWaste returns a lower bound, in percent, on the waste of any scheduler that runs the window's jobs within its length. It is NaN
// if none can.
func leastWaste(fleet model.Fleet, cuts []int64, jobs []model.Job, w window) float64 {
	sorts := fleet.Layouts()
	supply := make([]float64, len(sorts))
	for _, node := range fleet {
		supply[slices.Index(sorts, node)] += float64(node.GPUs) * float64(w.to-w.from)
	}
	var classes []*class
	byNeed := map[string]*class{}
	var asked, mostHeld float64
	for _, job := range jobs {
		if job.Arrival < w.from {
			continue
		}
		request := job.Demand.Request
		neededGiB := (request.TotalBytes + gib - 1) / gib
		key := fmt.Sprint(neededGiB, request.Models)
		if byNeed[key] == nil {
			byNeed[key] = &class{offers: offersFor(neededGiB, request.Models, sorts, cuts)}
			classes = append(classes, byNeed[key])
		}
		byNeed[key].seconds += float64(job.Runtime)
		asked += float64(request.TotalBytes) / gib * float64(job.Runtime)
	}
	for _, c := range classes {
		mostHeld += c.seconds * slices.MaxFunc(c.offers, func(a, b offer) int { return int(a.gib - b.gib) }).gib
	}
	held := bestBound(classes, supply)
	if held > mostHeld {
		return math.NaN()
	}
	return 100 * (held - asked) / max(held, 1)
}

// offersFor lists, for each sort of node that holds a job, the smallest partition or else the fewest GPUs that do.
func offersFor(neededGiB int64, models []string, sorts []model.Node, cuts []int64) []offer {
	var offers []offer
	for i, node := range sorts {
		if len(models) > 0 && !slices.Contains(models, node.Model) {
			continue
		}
		gpus := math.Inf(1)
		for _, count := range allowedCounts {
			if int64(count) <= node.GPUs && int64(count)*node.GiB >= neededGiB {
				gpus = min(gpus, float64(count))
			}
		}
		for _, cut := range cuts {
			if node.GiB/cut >= neededGiB {
				gpus = min(gpus, 1/float64(cut))
			}
		}
		if !math.IsInf(gpus, 1) {
			offers = append(offers, offer{i, gpus * float64(node.GiB), gpus})
		}
	}
	return offers
}

// bestBound returns the most GiB-seconds that any prices prove to be held. It raises the price of what is overbooked and lowers the
// others, in ever smaller steps.
func bestBound(classes []*class, supply []float64) (best float64) {
	const rounds, firstStep, decay = 2000, 20.0, 0.995
	prices := make([]float64, len(supply))
	for round, step := 0, firstStep; round < rounds; round, step = round+1, step*decay {
		var bound float64
		booked := make([]float64, len(supply))
		for _, c := range classes {
			cost := func(o offer) float64 { return o.gib + prices[o.sort]*o.gpus }
			cheapest := c.offers[0]
			for _, o := range c.offers {
				if cost(o) < cost(cheapest) {
					cheapest = o
				}
			}
			bound, booked[cheapest.sort] = bound+c.seconds*cost(cheapest), booked[cheapest.sort]+c.seconds*cheapest.gpus
		}
		total := slices.Max(supply)
		for i := range prices {
			bound -= prices[i] * supply[i]
			prices[i] = max(0, prices[i]+step*(booked[i]-supply[i])/max(supply[i], total/10))
		}
		best = max(best, bound)
	}
	return best
}
