// Package driver is what the rollout needs of a vendor's partition manager.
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
	// Name is stored in each target.
	Name   string
	Vendor kaiwo.Vendor
	// Reads says whether a profile may be meant for it.
	Reads func(infra.ProfileSpec) bool
	// Taint, if it needs one, clears the node of all that holds its GPUs open.
	Taint *corev1.Taint
	// Reaches, if set, finds pods that use GPUs without requesting any.
	Reaches func(*corev1.Pod) bool
	// Holder says which other part of the vendor's stack, such as a driver upgrade, has taken a node, if one has.
	Holder func(*corev1.Node) string
	// LayoutLabels start the keys whose values a re-partition changes.
	LayoutLabels []string
	New          func(cached client.Client, live client.Reader, s settings.Settings) Driver
}

// Driver drives one partition manager. It never writes a Node: it changes the copy that it is given.
type Driver interface {
	// Resolve works out what a profile comes to on a node, and changes nothing. It returns
	// an *Obstacle if the profile cannot be applied, and a Skip if the node is another vendor's.
	Resolve(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec) (Resolution, error)

	// Trigger changes the node so that the manager starts, and returns a cursor that tells
	// later results from earlier ones. Without a cursor, it must be called again once the node is saved.
	Trigger(ctx context.Context, node *corev1.Node, target infra.Target) (cursor string, err error)
	// Result returns nil once the manager has succeeded, and until then an *Obstacle.
	// On success it takes off the node whatever still says otherwise.
	Result(ctx context.Context, node *corev1.Node, target infra.Target, attempt Attempt) error

	// Shortfall says how the node's allocatable differs from what the layout implies, if it does.
	Shortfall(node *corev1.Node, target infra.Target) string
	// Hint gives likely causes of a wrong allocatable, as sentences that each start with a space.
	Hint(node *corev1.Node, target infra.Target) string
	// Drift says how the node is known to differ from the layout, if it does.
	Drift(node *corev1.Node, target infra.Target) string
}

// Stager is a Driver whose targets may be Unstaged.
type Stager interface {
	// Stage makes a target known to the manager. That may affect other
	// nodes, so it returns an *Obstacle while any of the bystanders would suffer.
	Stage(ctx context.Context, target infra.Target, bystanders []corev1.Node) error
}

// Resolution is what preflight learns.
type Resolution struct {
	infra.Target

	// Unstaged is set if the manager does not know the profile yet.
	Unstaged bool
	// Applied is set if the node is known to have the layout already.
	Applied  bool
	Warnings []string

	// Devices are what inspect will read from the node afterwards, or nil if that cannot be known.
	Devices []inspect.Devices
	// Present would give the node the layout that it has now. It is nil if that cannot be known.
	Present *infra.ProfileSpec
}

// Attempt is one triggering of the manager.
type Attempt struct {
	At     time.Time `json:"at"`
	Cursor string    `json:"cursor"`
}

// Verdict is what an obstacle means for the node.
type Verdict int

const (
	// Wait lasts until the step's deadline.
	Wait Verdict = iota
	// Yield waits for other nodes or for an admin, and has no deadline.
	Yield
	// Skip says that the profile is not meant for the node.
	Skip
	// Fail is final.
	Fail
)

// Obstacle is why a step cannot finish.
type Obstacle struct { //nolint:errname // Most are ordinary waits, which the name should not call errors.
	Verdict         Verdict
	Reason, Message string
	// Recheck is when to look again although no object has changed; zero for never.
	Recheck time.Duration
}

func (o *Obstacle) Error() string {
	return o.Message
}

// Because makes an obstacle with this verdict.
func (v Verdict) Because(reason, format string, args ...any) *Obstacle {
	return &Obstacle{Verdict: v, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
