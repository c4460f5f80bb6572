package churn

import (
	"errors"
	"fmt"
)

// always lists what must hold after every single change.
var always = []struct {
	name  string
	check func(*churn, moment) error
}{
	{"no job is lost", (*churn).endsOnlyAsTold},
	{"a finished job stays finished", (*churn).staysFinished},
	{"no job is run again", (*churn).makesNoChildAfterSuccess},
	{"no job runs twice at once", (*churn).runsOneChild},
	{"no node is overbooked", (*churn).fitsItsNode},
	{"no GPU is partitioned while in use", (*churn).keepsLayoutInUse},
}

// onceSettled lists what must come to hold when the steps stop. Each check returns what is wrong. Beside these, one replica must lead
// and the operator must write nothing.
var onceSettled = []struct {
	name  string
	check func(*churn, state) []string
}{
	{"no work is lost", (*churn).lostWork},
	{"deleted work leaves nothing", (*churn).leftovers},
	{"no standby strays", (*churn).strayStandbys},
	{"admitted pods run", (*churn).podsNotRunning},
	{"no node is stranded", (*churn).strandedNodes},
	{"plans finish", (*churn).unfinishedPlans},
	{"quota equals the usable nodes", (*churn).wrongQuota},
	{"no Workload waits beside free GPUs that it may use", (*churn).workloadsThatFit},
	{"no KaiwoJob waits beside a free pool that fits it", (*churn).jobsThatFit},
}

func (c *churn) checkChange(at moment) error {
	for _, invariant := range always {
		if err := invariant.check(c, at); err != nil {
			return fmt.Errorf("%s: %w", invariant.name, err)
		}
	}
	return nil
}

func (c *churn) checkSettled(now state) error {
	var errs []error
	for _, invariant := range onceSettled {
		for _, problem := range invariant.check(c, now) {
			errs = append(errs, fmt.Errorf("%s: %s", invariant.name, problem))
		}
	}
	return errors.Join(errs...)
}
