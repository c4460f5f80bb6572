package inspect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// unusableError marks the error of a node whose devices are known to be of no use to containers, whatever resources it advertises.
type unusableError struct{ error }

func unusable(format string, args ...any) error {
	return unusableError{fmt.Errorf(format, args...)}
}

// Unusable reports whether an error from reading a node means that its devices must not be used. Any other error means
// only that the node cannot be read just now.
func Unusable(problem error) bool {
	return errors.As(problem, new(unusableError))
}

// passedThrough returns the error for a node that gives its GPUs to virtual machines.
func passedThrough(brand string) error {
	return unusable("the node passes its %s GPUs through to virtual machines, so containers cannot use them; "+
		"leave it out with the setting excludeNodes", brand)
}

// offersNone returns the error for a node that has GPUs but advertises no resource for them.
func offersNone(brand string) error {
	return doubtError{fmt.Errorf("the node has %s GPUs but offers none; check that %[1]s's device plugin runs on it", brand)}
}

// offersOthers returns an error if a plugin that Kaiwo does not know offers the node's GPUs, which shows in the names of its resources.
func (e nodeInfo) offersOthers(brand string) error {
	var others []string
	for name, quantity := range e.capacity {
		_, own, _ := strings.Cut(string(name), "/")
		if strings.Contains(own, "gpu") && quantity.Sign() > 0 {
			others = append(others, fmt.Sprintf("%d %s", vram.AmountOf(name, quantity), name))
		}
	}
	if len(others) == 0 {
		return nil
	}
	slices.Sort(others)
	return fmt.Errorf("the node offers its %s GPUs as %s, from a device plugin that Kaiwo cannot request from; "+
		"run %[1]s's own plugin on it, or leave it out with the setting excludeNodes",
		brand, strings.Join(others[:min(len(others), 8)], " and "))
}

// inconsistent returns the error for a node whose labels and resources disagree. labelled is what the labels describe,
// and fix is the advice.
func inconsistent(labelled string, offers []offer, fix string) error {
	offered := namesOf(offers, func(o offer) string { return fmt.Sprintf("%d %s", o.capacity, o.resource) })
	return fmt.Errorf("the node is inconsistent: its labels describe %s, but it offers %s; %s",
		labelled, strings.Join(offered, " and "), fix)
}
