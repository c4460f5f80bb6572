package webhooks

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

const mpiSlots = "slotsPerWorker"

// mpiSpec returns the spec of the MPIJob that a template is in.
func mpiSpec(s rawTemplate) map[string]any {
	return s.ancestor(3)
}

// onlyLaunches says whether an MPIJob's launcher runs no rank itself.
func onlyLaunches(s rawTemplate) bool {
	isWorker, _ := mpiSpec(s)["runLauncherAsWorker"].(bool)
	return !isWorker
}

// setSlots gives an MPIJob's workers a slot for each GPU, unless the user has set their number. The API server fills in 1 before the
// webhook is called, so that counts as not set.
func setSlots(t *template) error {
	spec, earlier, wanted := mpiSpec(t.rawTemplate), gpusOf(t.sent), gpusOf(t.pod)
	if earlier == 0 && wanted == 0 {
		return nil
	}
	if number(spec, mpiSlots, 1) == 1 {
		earlier = 1
	}
	return replaceValue(spec, earlier, cmp.Or(wanted, 1), mpiSlots)
}

// setSlotsIfAlone is setSlots for a launcher, which decides them only if it is the one worker.
func setSlotsIfAlone(t *template) error {
	if onlyLaunches(t.rawTemplate) || t.ancestor(2)["Worker"] != nil {
		return nil
	}
	return setSlots(t)
}

// gpusOf returns the number of devices in a template's choice, or 0 if it has none.
func gpusOf(template *corev1.PodTemplateSpec) int64 {
	record, _ := expand.RecordOf(template)
	return int64(record.Count)
}
