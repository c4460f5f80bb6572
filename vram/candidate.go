package vram

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// These are the reasons why a pool that fits the demand was not chosen.
const (
	noRoom      Reason = "NoRoom"
	needsNodes  Reason = "NeedsNewNodes"
	moreWaste   Reason = "MoreWaste"
	moreDevices Reason = "MoreDevices"
	wholeGPU    Reason = "WholeGPU"
	lessRoom    Reason = "LessRoom"
	laterName   Reason = "LaterName"
)

// Candidate explains the outcome for one pool (one type of device in one flavor): whether it fits the demand, and why
// it was not chosen.
type Candidate struct {
	Flavor     string              `json:"flavor"`
	Model      string              `json:"model,omitempty"`
	Kind       kaiwo.DeviceKind    `json:"kind,omitempty"`
	Resource   corev1.ResourceName `json:"resource,omitempty"`
	VRAMPerGPU string              `json:"vramPerGpu,omitempty"`
	// Count and Waste are per replica.
	Count int64  `json:"count,omitempty"`
	Waste string `json:"waste,omitempty"`
	// Fits is set if the pool could run the demand, now or once other work ends.
	Fits bool `json:"fits"`
	// Room is how many replicas could start now, in all the pools that give the same choice.
	Room   int64 `json:"room"`
	Chosen bool  `json:"chosen"`
	// Reason and Message say why the pool lost.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// candidates returns a Candidate for each pool: first those that fit, from best to worst, and then those that do not.
func (s solver) candidates(ranked []*option, trials []*trial, policy Policy) []Candidate {
	rows := make([]Candidate, 0, len(trials))
	for i, o := range ranked {
		for _, t := range o.trials {
			row := s.row(t)
			row.Fits, row.Room, row.Chosen = true, o.room, i == 0
			if !row.Chosen {
				row.Reason, row.Message = s.whyOutranked(o, ranked[0], policy)
			}
			rows = append(rows, row)
		}
	}
	for _, t := range trials {
		if t.lost != nil {
			row := s.row(t)
			row.Reason, row.Message = t.lost.Reason, t.lost.Message
			rows = append(rows, row)
		}
	}
	return rows
}

// row fills in the fields of a Candidate that do not depend on the ranking.
func (s solver) row(t *trial) Candidate {
	row := Candidate{Flavor: t.Flavor, Model: t.Device.Model, Kind: t.Device.Kind, Resource: t.Device.Resource}
	if t.Device.Resource != "" {
		row.VRAMPerGPU = t.Device.size()
	}
	if t.matches {
		row.Count = t.count
		if s.Request.TotalBytes > 0 {
			row.Waste = formatSize(t.waste)
		}
	}
	return row
}

// whyOutranked returns the first criterion of the ranking by which the loser is worse than the winner.
func (s solver) whyOutranked(loser, winner *option, policy Policy) (Reason, string) {
	lost, won := loser.trials[0], winner.trials[0]
	switch {
	case !policy.IgnoreRoom && loser.room < s.replicas && winner.room >= s.replicas:
		return noRoom, "has no room now"
	case !policy.IgnoreRoom && s.readiness(loser.supply) < s.readiness(winner.supply):
		return needsNodes, "has room only on nodes that would have to be added"
	case lost.waste > won.waste:
		return moreWaste, "wastes " + formatSize(lost.waste-won.waste) + " more"
	case lost.count > won.count:
		return moreDevices, "takes more devices"
	case lost.Device.Kind != won.Device.Kind:
		return wholeGPU, "takes a whole GPU, where a partition serves"
	case !policy.IgnoreRoom && loser.room < winner.room:
		return lessRoom, "has less room"
	}
	return laterName, "is as good, but later by name"
}
