package state

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// Verified records what a node had when Kaiwo last made sure of its layout. It is stored as JSON in the Node's annotation keys.Verified.
//
// It is on the Node because a reboot can undo a layout at any time: while a new NodePartitioning waits for its turn, or after the plan
// is gone. Clusters store it across upgrades, so fields may be added but never changed.
type Verified struct {
	// UID identifies the NodePartitioning that asked for the target.
	UID    types.UID    `json:"run,omitempty"`
	Target infra.Target `json:"target"`
	// Timeout is how long the manager gets to restore the layout.
	Timeout infra.Duration `json:"timeout"`
	BootID  string         `json:"bootID,omitempty"`
	// Devices are nil if the node could not be read. The flavor controller reads this field too, and gives no flavor to other devices.
	Devices []infra.Devices `json:"devices,omitempty"`
	// Drift says how the node then differed from the target, if it did.
	Drift string `json:"drift,omitempty"`
	// Recheck is set while the layout is in doubt.
	Recheck *Recheck `json:"recheck,omitempty"`
}

// Recheck is the progress of finding out a node's real layout.
type Recheck struct {
	// Cause completes the sentence "The layout is in doubt because".
	Cause string `json:"cause"`
	// Cordoned says that the cordon is ours and not an admin's.
	Cordoned bool `json:"cordoned,omitempty"`
	// Since is when the timeout began. It does not run while the node is down, or someone else has it.
	Since time.Time `json:"since,omitzero"`
	// Doomed are the pods that have to be gone before the next step.
	Doomed []types.UID `json:"doomed,omitempty"`
	// Restarted says that Doomed has the agents' pods, so any other pod of theirs has seen the GPUs afresh.
	Restarted bool `json:"restarted,omitempty"`
	// ReadAt is when the fresh agents will have written to the Node.
	ReadAt time.Time `json:"readAt,omitzero"`
	// Disarmed is the reason for which the manager's label was removed, if it was.
	Disarmed string `json:"disarmed,omitempty"`
	// ReleaseAt is set once the layout is known, and is when the node goes back into service.
	ReleaseAt time.Time `json:"releaseAt,omitzero"`
}

// StartOver forgets all progress, but not what was done to the node.
func (c *Recheck) StartOver() {
	fresh := Recheck{Cause: c.Cause, Cordoned: c.Cordoned, Disarmed: c.Disarmed}
	if !c.Restarted {
		// This is the manager's pod, which must still go.
		fresh.Doomed = c.Doomed
	}
	*c = fresh
}

// VerifiedOn returns the record on a node, which may be nil. It returns nil if there is none, or if it is damaged.
func VerifiedOn(node *corev1.Node) *Verified {
	if node == nil || node.Annotations[keys.Verified] == "" {
		return nil
	}
	var v Verified
	if json.Unmarshal([]byte(node.Annotations[keys.Verified]), &v) != nil || len(v.Target.Layout) == 0 && v.Target.NVIDIA == nil {
		return nil
	}
	return &v
}

// Annotate puts the record into a node's annotations.
func (v *Verified) Annotate(node *corev1.Node) {
	text, _ := json.Marshal(v) // Every field is plain data.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Verified, string(text))
}

// Rechecking says whether the node is kept out of service for a recheck. The record may be nil.
func (v *Verified) Rechecking() bool {
	return v != nil && v.Recheck != nil
}

// InDoubt says whether a recheck has yet to find the layout. The record may be nil.
func (v *Verified) InDoubt() bool {
	return v.Rechecking() && v.Recheck.ReleaseAt.IsZero()
}

// Overdue says whether a recheck has used up its timeout.
func (v *Verified) Overdue(now time.Time) bool {
	return v.InDoubt() && !v.Recheck.Since.IsZero() && now.Sub(v.Recheck.Since) >= v.Timeout.Value()
}

// Split says whether the node has partitions, which a reboot undoes.
func (v *Verified) Split() bool {
	return slices.ContainsFunc(v.Devices, func(d infra.Devices) bool { return d.Kind == kaiwo.Partitioned })
}

// HasDrifted says whether a recheck has found that a node, which may be nil, lacks the layout that a NodePartitioning gave it.
func HasDrifted(node *corev1.Node, np *infra.NodePartitioning) bool {
	v := VerifiedOn(node)
	return v != nil && v.UID == np.UID && np.Status.Phase == infra.NodeSucceeded && v.Drift != "" && !v.InDoubt()
}

// IsReady says whether a node is Ready, cordoned or not.
func IsReady(node *corev1.Node) bool {
	uncordoned := *node
	uncordoned.Spec.Unschedulable = false
	return flavors.Usable(&uncordoned)
}

// BootID returns what tells one boot of a node from the next.
func BootID(node *corev1.Node) string {
	return node.Status.NodeInfo.BootID
}
