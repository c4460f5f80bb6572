package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

const (
	// publishTime is how long a ready agent gets to write to the Node. The kubelet reports a device plugin's count every ten seconds.
	publishTime = 15 * time.Second
	// repairGrace is how long a drifted node stays cordoned for a repair, so that no work lands there only to be evicted.
	repairGrace = time.Minute
	// recheckInterval is when to look again at what has no watch: Kueue's pods, and the node's new flavor.
	recheckInterval = 2 * time.Second

	reasonAgentsNotReady = "AgentsNotReady"
)

// recheck finds out the real layout of a node that is in doubt. It evicts nothing and takes no slot.
//
// It cordons the node and restarts the agents, and does so again for as long as the manager may yet change the GPUs. At the timeout it
// stops the manager from doing so, and takes the layout as it is.
type recheck struct {
	*Controller

	node *corev1.Node
	// record is the node's annotation as this pass changes it.
	record *state.Verified
	nps    []infra.NodePartitioning
}

// advance runs the steps in order, and returns the obstacle at which they stopped, if any. Each is safe to repeat.
func (r *recheck) advance(ctx context.Context) (*driver.Obstacle, error) {
	var err error
	if r.wasGivenBack() {
		err = r.conclude(ctx)
	}
	for _, step := range []func(context.Context) error{r.keepWorkOff, r.awaitNode, r.findLayout, r.giveBack} {
		if err == nil {
			err = step(ctx)
		}
	}
	if obstacle, stopped := errors.AsType[*driver.Obstacle](err); stopped {
		return obstacle, nil
	}
	return nil, err
}

// save writes the record to the Node, together with any other changes.
func (r *recheck) save(ctx context.Context, changes ...func(*corev1.Node)) error {
	return r.patchNode(ctx, r.node, func(node *corev1.Node) {
		for _, change := range changes {
			change(node)
		}
		r.record.Annotate(node)
	})
}

// wasGivenBack says whether an admin has lifted our cordon from a node whose recheck is overdue.
func (r *recheck) wasGivenBack() bool {
	return r.record.Overdue(r.Clock.Now()) && !r.node.Spec.Unschedulable && managers.OtherHolder(r.node) == "" &&
		r.record.BootID == state.BootID(r.node)
}

// keepWorkOff cordons the node and freezes its flavor labels. After another reboot, it starts the recheck afresh.
func (r *recheck) keepWorkOff(ctx context.Context) error {
	if bootID := state.BootID(r.node); bootID != r.record.BootID {
		r.record.BootID = bootID
		r.record.Recheck.StartOver()
	}
	if !r.record.InDoubt() {
		return nil
	}
	c, isNew := r.record.Recheck, !metav1.HasAnnotation(r.node.ObjectMeta, keys.Frozen)
	r.slotLock.Lock()
	defer r.slotLock.Unlock()
	// While Kueue has no node no pod can start, so the cordon would protect nothing, and the agents could not come back.
	kueueErr := r.checkKueueKeepsANode(ctx, withoutOurCordon(r.node, c.Cordoned), func(corev1.Pod) bool { return false })
	forKueue, neededByKueue := errors.AsType[*driver.Obstacle](kueueErr)
	if kueueErr != nil && !neededByKueue {
		return kueueErr
	}
	err := r.save(ctx, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Frozen, "true")
		if !neededByKueue {
			c.Cordoned, node.Spec.Unschedulable = c.Cordoned || !node.Spec.Unschedulable, true
			return
		}
		c.Cordoned, node.Spec.Unschedulable = false, node.Spec.Unschedulable && !c.Cordoned
		c.StartOver()
	})
	if err == nil && isNew {
		r.announce(false, state.ReasonInDoubt, inDoubt(r.record).Message)
	}
	if err != nil || !neededByKueue {
		return err
	}
	return recheckIn(recheckInterval, forKueue.Reason, "%s", forKueue.Message)
}

// withoutOurCordon returns the node as it would be if we had not cordoned it.
func withoutOurCordon(node *corev1.Node, cordoned bool) *corev1.Node {
	node = node.DeepCopy()
	if cordoned {
		node.Spec.Unschedulable = false
		removeTaints(node, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return node
}

// awaitNode waits while the node is down or someone else is at work on it. What was found out before that is void.
func (r *recheck) awaitNode(ctx context.Context) error {
	if !r.record.InDoubt() {
		return nil
	}
	c, busy := r.record.Recheck, managers.OtherHolder(r.node)
	switch {
	case !state.IsReady(r.node):
		busy = "The node is not ready."
	case hasManagerTaint(r.node):
		busy = "Someone else holds the node with its manager's taint."
	}
	if busy != "" {
		c.StartOver()
		return cmp.Or[error](r.save(ctx), driver.Yield.Because("NodeBusy", "%s", busy))
	}
	c.Since = cmp.Or(c.Since, r.Clock.Now().UTC())
	return r.save(ctx)
}

// findLayout restarts the agents until what they report will last.
func (r *recheck) findLayout(ctx context.Context) error {
	for r.record.InDoubt() {
		if err := r.lookAfresh(ctx); err != nil {
			return err
		}
		doubt, err := r.doubtAfterLook(ctx)
		if err != nil {
			return err
		}
		c, now := r.record.Recheck, r.Clock.Now()
		switch overdue := r.record.Overdue(now); {
		case doubt == "" || overdue && (c.Disarmed != "" || !r.canDisarm()):
			err = r.conclude(ctx)
		case overdue:
			err = r.disarm(ctx, doubt)
		default:
			// Each pause is as long as all before it, so that a manager that takes minutes causes only a few restarts.
			pause := min(c.ReadAt.Sub(c.Since)-publishTime, c.Since.Add(r.record.Timeout.Value()).Sub(c.ReadAt))
			if left := c.ReadAt.Add(pause).Sub(now); left > 0 {
				return recheckIn(left, "WaitingForManager", "Its manager has until %s to restore the layout: %s.",
					c.Since.Add(r.record.Timeout.Value()).Format(time.RFC3339), doubt)
			}
			c.Doomed, c.Restarted, c.ReadAt = nil, false, time.Time{}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lookAfresh replaces the agents' pods, and returns nil once the new ones have had time to report.
func (r *recheck) lookAfresh(ctx context.Context) error {
	c, target := r.record.Recheck, r.record.Target
	pods, err := driver.PodsOn(ctx, r.Live, r.node.Name)
	if err != nil {
		return err
	}
	if !c.Restarted {
		if err := r.awaitReplaced(ctx, pods, target.Manager); err != nil && !r.mayDoWithout(err, pods) {
			return err
		}
		c.Doomed, c.Restarted = podsOf(pods, target.Agents...), true
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if c.ReadAt.IsZero() {
		if err := r.awaitReplaced(ctx, pods, target.Agents...); err != nil {
			return err
		}
		c.ReadAt = r.Clock.Now().UTC().Add(publishTime)
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if left := c.ReadAt.Sub(r.Clock.Now()); left > 0 {
		return recheckIn(left, "Verifying", "The device plugin and the vendor's labeller have started afresh.")
	}
	return nil
}

// mayDoWithout says whether to stop waiting for the manager's pod: one that has not come by the timeout has changed nothing.
func (r *recheck) mayDoWithout(waited error, pods []corev1.Pod) bool {
	c := r.record.Recheck
	_, isObstacle := errors.AsType[*driver.Obstacle](waited)
	oldOneRuns := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return slices.Contains(c.Doomed, pod.UID) })
	return isObstacle && !oldOneRuns && (c.Disarmed != "" || r.record.Overdue(r.Clock.Now()))
}

// awaitReplaced deletes the doomed pods, and returns an obstacle until each DaemonSet that still exists has another that is ready.
func (r *recheck) awaitReplaced(ctx context.Context, pods []corev1.Pod, daemonSets ...string) error {
	doomed := func(pod corev1.Pod) bool { return slices.Contains(r.record.Recheck.Doomed, pod.UID) }
	if slices.ContainsFunc(pods, doomed) {
		if obstacle, barred := errors.AsType[*driver.Obstacle](r.checkPodsWouldReturn(ctx, r.node, daemonSets)); barred {
			return recheckIn(publishTime, reasonAgentsNotReady, "%s", obstacle.Message)
		}
	}
	missing, err := r.replacePods(ctx, pods, r.record.Recheck.Doomed, daemonSets)
	missing = slices.DeleteFunc(missing, func(name string) bool { return r.daemonSetIsGone(ctx, name) })
	if err != nil || len(missing) == 0 {
		return err
	}
	// The wait ends with a pod's event. The interval is for the timeout, and for Kueue, which may come to need the node.
	return recheckIn(publishTime, reasonAgentsNotReady, "The node has no new, ready pod of DaemonSet %s.", report.List(missing))
}

// doubtAfterLook says why the layout that the fresh agents report cannot be taken yet, or returns "".
func (r *recheck) doubtAfterLook(ctx context.Context) (string, error) {
	if doubt, err := r.unsettled(ctx); doubt != "" || err != nil {
		return doubt, err
	}
	if _, err := r.Resolver.Inspector.Node(r.node); err != nil && !inspect.Unusable(err) {
		return "the node cannot be read", nil
	}
	if describeDevices(r.node) == "" {
		return "the node offers no GPUs", nil
	}
	return "", nil
}

// unsettled says why the manager may yet change the node's GPUs by itself, or returns "".
func (r *recheck) unsettled(ctx context.Context) (string, error) {
	if d, reapplies := r.Resolver.DriverOf(&r.record.Target).(driver.Reapplier); reapplies {
		return d.Unsettled(ctx, r.node, r.record.Target)
	}
	return "", nil
}

func (r *recheck) canDisarm() bool {
	disarm := managers.Of(&r.record.Target).Disarm
	return disarm != nil && disarm(r.node.DeepCopy())
}

// disarm stops the manager from changing the GPUs under work that takes them as they are. It removes the manager's label, and dooms
// its pod, which may be in a loop of retries.
func (r *recheck) disarm(ctx context.Context, cause string) error {
	pods, err := driver.PodsOn(ctx, r.Live, r.node.Name)
	if err != nil {
		return err
	}
	c := r.record.Recheck
	c.Disarmed, c.Doomed, c.Restarted, c.ReadAt = cause, podsOf(pods, r.record.Target.Manager), false, time.Time{}
	return r.save(ctx, func(node *corev1.Node) { managers.Of(&r.record.Target).Disarm(node) })
}

// conclude records the layout that the node shows, and lets the flavor controller give the node a flavor for it.
func (r *recheck) conclude(ctx context.Context) error {
	v, now := r.record, r.Clock.Now().UTC()
	v.Devices, v.Drift = r.devicesOf(r.node), r.Resolver.DriverOf(&v.Target).Drift(r.node, v.Target)
	if v.Devices == nil {
		v.Drift = cmp.Or(v.Drift, "it offers no GPUs that can be read")
	}
	if v.Recheck.Disarmed != "" {
		v.Drift = cmp.Or(v.Drift, v.Recheck.Disarmed) + ", so Kaiwo has removed its manager's label"
	}
	v.Recheck.ReleaseAt = now
	if v.Drift != "" && r.ownerRepairs(ctx) {
		v.Recheck.ReleaseAt = now.Add(repairGrace)
	}
	return r.save(ctx, func(node *corev1.Node) { delete(node.Annotations, keys.Frozen) })
}

// ownerRepairs says whether the plan or policy that gave the node its layout has onDrift: Repair.
func (r *recheck) ownerRepairs(ctx context.Context) bool {
	i := slices.IndexFunc(r.nps, func(np infra.NodePartitioning) bool { return np.UID == r.record.UID })
	if i < 0 {
		return false
	}
	owner, _ := ownerOf(&r.nps[i])
	if r.Client.Get(ctx, client.ObjectKeyFromObject(owner), owner) != nil {
		return false
	}
	if plan, isPlan := owner.(*infra.PartitioningPlan); isPlan {
		return plan.Spec.OnDrift == infra.Repair
	}
	policy, _ := owner.(*infra.PartitioningPolicy)
	return policy.Spec.OnDrift == infra.Repair
}

// giveBack ends the recheck once the node has the flavor for its devices, unless a repair takes the node over first.
func (r *recheck) giveBack(ctx context.Context) error {
	v := r.record
	if shape, err := r.Resolver.Inspector.Node(r.node); err == nil && slices.Equal(r.devicesOf(r.node), v.Devices) {
		if obstacle, stopped := errors.AsType[*driver.Obstacle](r.checkFlavor(ctx, r.node, shape)); stopped {
			return recheckIn(recheckInterval, obstacle.Reason, "%s", obstacle.Message)
		}
	} else if r.devicesOf(r.node) != nil {
		// The devices have changed once more.
		v.Recheck.StartOver()
		return cmp.Or[error](r.save(ctx), recheckIn(recheckInterval, "Verifying", "Its devices have changed again."))
	}
	if left := v.Recheck.ReleaseAt.Sub(r.Clock.Now()); left > 0 {
		return recheckIn(left, "WaitingForRepair", "It waits to be repaired.")
	}
	cordoned := v.Recheck.Cordoned
	v.Recheck = nil
	if err := r.save(ctx, func(node *corev1.Node) { node.Spec.Unschedulable = node.Spec.Unschedulable && !cordoned }); err != nil {
		return err
	}
	message := fmt.Sprintf("The node offers %s.", cmp.Or(describeDevices(r.node), "no GPUs"))
	if v.Drift != "" {
		message += " It has left its profile: " + v.Drift + "."
	}
	r.announce(v.Drift != "", "Verified", message)
	return nil
}

// announce sends an event about the Node, which may have no plan any more.
func (r *recheck) announce(warning bool, reason, message string) {
	r.Reporter.Send(report.Event{Regarding: r.node, Warning: warning, Reason: "Partitioning" + reason, Action: "Verify", Message: message})
}

// recheckIn returns an obstacle that is looked at again after a delay.
func recheckIn(delay time.Duration, reason, format string, args ...any) *driver.Obstacle {
	obstacle := driver.Yield.Because(reason, format, args...)
	obstacle.Recheck = delay
	return obstacle
}
