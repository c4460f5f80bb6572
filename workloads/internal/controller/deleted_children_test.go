package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrlevent "sigs.k8s.io/controller-runtime/pkg/event"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

func TestAChildThatSomebodyDeletes(t *testing.T) {
	for name, c := range map[string]struct {
		finished, orphans bool
		// event is how the controller hears of it: "watch", "relist" or not at all.
		event  string
		state  kaiwo.State
		reason string
	}{
		"is made again if it was running":       {event: "watch", state: kaiwo.StatePending, reason: "Queued"},
		"gives its result if it had finished":   {event: "watch", finished: true, state: kaiwo.StateComplete, reason: reasonComplete},
		"is lost if its pods are left to run":   {event: "watch", orphans: true, state: kaiwo.StateFailed, reason: reasonChildLost},
		"is lost if the watch had a gap":        {event: "relist", state: kaiwo.StateFailed, reason: reasonChildLost},
		"unless it had finished before the gap": {event: "relist", finished: true, state: kaiwo.StateComplete, reason: reasonComplete},
		"is lost if the controller was not up":  {state: kaiwo.StateFailed, reason: reasonChildLost},
		"even if it had finished in that time":  {finished: true, state: kaiwo.StateFailed, reason: reasonChildLost},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.run("job", "node", "gpus: 8")
			if c.finished {
				f.finish("job", batchv1.JobComplete)
			}
			if c.orphans {
				edit(f, "job", &corev1.Pod{}, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
			} else {
				f.dropPod("job")
			}
			f.dropWorkload("job")
			deleted := f.childOf("job")
			f.must(f.api.Delete(f.ctx, deleted))
			if c.event != "" {
				queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[key]())
				defer queue.ShutDown()
				f.onChild(child.Kinds[0]).Delete(f.ctx,
					ctrlevent.DeleteEvent{Object: deleted, DeleteStateUnknown: c.event == "relist"}, queue)
			}

			if wait := f.pass("job"); wait > 0 {
				f.Expect(wait).To(Equal(deletionEventLag))
				f.Expect(f.job("job")).To(beIn(kaiwo.StateRunning, reasonRunning), "the event may still come")
				f.clock.Step(wait)
				f.pass("job")
			}
			f.Expect(f.job("job")).To(beIn(c.state, c.reason))
		})
	}
}
