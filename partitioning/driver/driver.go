// Package driver defines what a rollout needs from each vendor's partition manager, and has the helpers that the drivers share.
//
// A manager is the vendor's own agent, which changes the GPUs. A driver is our adapter for one manager.
package driver

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Memo is an annotation that a driver may put on a node in Trigger. It lasts until
// the node is given back, so a retry can learn from it what a failure has wiped out.
const Memo = keys.Prefix + "partitioning.memo"

// Manager describes one partition manager.
type Manager struct {
	// Name identifies the driver in each stored infra.Target.
	Name   string
	Vendor kaiwo.Vendor
	// Reads says whether a profile has any field that this manager understands.
	Reads func(infra.ProfileSpec) bool
	// Taint, if the manager needs one, removes from the node every pod that keeps its GPUs open.
	Taint *corev1.Taint
	// Reaches, if set, says whether a pod has access to the GPUs without requesting any.
	// It is also given cached pods, so it may read only what inventory.Strip keeps.
	Reaches func(*corev1.Pod) bool
	// Holder returns a sentence if another of the vendor's components, such as a driver upgrade, has taken the node, and otherwise "".
	Holder func(*corev1.Node) string
	// Disarm, if set, removes from a node the labels that make the manager change its GPUs unasked, and says whether it had any.
	// A manager that restarts the device plugin whenever it changes the GPUs needs none.
	Disarm func(*corev1.Node) bool
	// LayoutLabels are the key prefixes of the node labels that a re-partition changes.
	LayoutLabels []string
	// New makes the driver. Reads through cached may be stale, and those through live go to the API server.
	New func(cached client.Client, live client.Reader, s settings.Settings) Driver
}

// Driver drives one partition manager. It never writes a Node: it changes the copy that it is given.
type Driver interface {
	// Resolve works out what a profile comes to on a node, and changes nothing. It returns
	// an *Obstacle if the profile cannot be applied, and a Skip if the node is another vendor's.
	Resolve(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) (Resolution, error)

	// Trigger changes the node so that the manager starts. It returns a cursor, by which Result tells this attempt's results from
	// earlier ones. If the cursor is empty, Trigger must be called again once the node is saved.
	Trigger(ctx context.Context, node *corev1.Node, target infra.Target) (cursor string, err error)
	// Result returns nil once the manager has succeeded, and until then an *Obstacle.
	// On success it removes from the node any labels that an earlier failure has left.
	Result(ctx context.Context, node *corev1.Node, target infra.Target, attempt Attempt) error

	// Shortfall names the devices that the layout should give, if the node's allocatable resources differ. Otherwise it returns "".
	Shortfall(node *corev1.Node, target infra.Target) string
	// Hint gives likely causes of wrong allocatable resources, as sentences that each start with a space.
	Hint(node *corev1.Node, target infra.Target) string
	// Drift says how the node is known to differ from the layout, or returns "". GPUs that it has lost are no drift.
	Drift(node *corev1.Node, target infra.Target) string
}

// Stager is a Driver that can add a profile to its manager's configuration. It is called for a Resolution that is Unstaged.
type Stager interface {
	// Stage makes a target known to the manager. That may affect other
	// nodes, so it returns an *Obstacle while any of the bystanders would suffer.
	Stage(ctx context.Context, target infra.Target, bystanders []corev1.Node) error
}

// Reapplier is a Driver whose manager applies a node's profile again by itself, as it does after a reboot.
type Reapplier interface {
	// Unsettled says why the manager may have changed the node's GPUs from what the node shows, or may yet do so. Otherwise it returns "".
	Unsettled(ctx context.Context, node *corev1.Node, target infra.Target) (string, error)
}

// Resolution is what a profile means for one node, as far as that can be known before the node is touched.
type Resolution struct {
	infra.Target

	// Unstaged is set if the manager does not know the profile yet.
	Unstaged bool
	// Applied is set if the node is known to have the layout already.
	Applied bool
	// Doubt says why the node's real layout may differ from the one that it shows. Only a manager with Disarm sets it.
	Doubt    string
	Warnings []string

	// Devices are what inspect will read from the node afterwards, or nil if that cannot be known.
	Devices []inspect.Devices
	// Present would give the node the layout that it has now. It is nil if that cannot be known.
	Present *infra.ProfileSpec
}

// Attempt records one triggering of the manager: when it was, and the cursor that Trigger returned.
type Attempt struct {
	At     time.Time `json:"at"`
	Cursor string    `json:"cursor"`
}

// Verdict is what the rollout should do about an Obstacle: wait, skip the node or fail it.
type Verdict int

const (
	// Wait keeps the node in its phase, and fails it at the phase's deadline.
	Wait Verdict = iota
	// Yield waits for other nodes or for an admin, and has no deadline.
	Yield
	// Skip says that the profile is not meant for the node.
	Skip
	// Fail is final.
	Fail
)

// Obstacle is an error that says why a step cannot finish. Its Reason and Message go into the NodePartitioning's conditions.
type Obstacle struct { //nolint:errname // Most are ordinary waits, which the name should not call errors.
	Verdict         Verdict
	Reason, Message string
	// Recheck is when to look again although no object has changed; zero for never.
	Recheck time.Duration
}

func (o *Obstacle) Error() string {
	return o.Message
}

// Because makes an Obstacle with this Verdict, a condition reason, and a formatted message.
func (v Verdict) Because(reason, format string, args ...any) *Obstacle {
	return &Obstacle{Verdict: v, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
