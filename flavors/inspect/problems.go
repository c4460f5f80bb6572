package inspect

import (
	"errors"
	"fmt"
	"strings"
)

// unusableError is the problem of a node whose devices are known to be of no use, whatever it offers.
type unusableError struct{ error }

func unusable(format string, args ...any) error {
	return unusableError{fmt.Errorf(format, args...)}
}

// Unusable tells a node that must offer nothing from one that merely cannot be read just now.
func Unusable(problem error) bool {
	return errors.As(problem, new(unusableError))
}

func passedThrough(brand string) error {
	return unusable("the node passes its %s GPUs through to virtual machines, so containers cannot use them; leave it out with the setting excludeNodes", brand)
}

func offersNone(brand string) error {
	return fmt.Errorf("the node has %s GPUs but offers none; check that %[1]s's device plugin runs on it", brand)
}

func inconsistent(labelled string, offers []offer, fix string) error {
	offered := namesOf(offers, func(o offer) string { return fmt.Sprintf("%d %s", o.capacity, o.resource) })
	return fmt.Errorf("the node is inconsistent: its labels describe %s, but it offers %s; %s", labelled, strings.Join(offered, " and "), fix)
}
