package main

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestReplayChargesForAChange(t *testing.T) {
	g := NewWithT(t)
	// One node is split, so the last small job must wait for another.
	jobs := slices.Repeat([]job{{arrival: warmUp, runtime: time.Hour}}, 65)
	fixed, following := replay(jobs, strategy{split: 1}), replay(jobs, strategy{split: 1, usesPolicy: true})
	g.Expect(fixed.small).To(Equal(mean{(time.Hour + tick).Minutes(), 65}))
	g.Expect(following.small).To(Equal(mean{(demandFor + changeTime).Minutes(), 65}))
	g.Expect(following.changes).To(Equal(1))
	g.Expect(replay(jobs, strategy{}).small.sum).To(BeZero(), "128 whole GPUs hold them all")
}

func TestDemandHasTheStatedLoad(t *testing.T) {
	var gpuHours float64
	for _, j := range drawJobs(shifting, 1) {
		gpuHours += max(float64(j.gpus), 1.0/8) * j.runtime.Hours()
	}
	NewWithT(t).Expect(gpuHours / simulatedTime.Hours() / nodes / gpusPerNode).To(BeNumerically("~", load, 0.05))
}
