// Package state reads the progress of a rollout from where it is stored: the hold on a Node, and the status of a NodePartitioning.
// The node controller writes both, and the plan and policy controllers decide by them.
package state

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// Hold records that Kaiwo has taken a node out of service. It is stored as JSON in the Node's annotation keys.Hold.
//
// It is written in the same patch as the cordon or the trigger that it describes, so no crash can separate them. It outlives its
// NodePartitioning, so a retry can take it over. Clusters store it across upgrades, so fields may be added but never changed.
type Hold struct {
	// UID and Name identify the NodePartitioning that has the node.
	UID  types.UID `json:"run"`
	Name string    `json:"name"`
	// Cordoned says that the cordon is ours and not an admin's.
	Cordoned bool `json:"cordoned,omitempty"`
	// Touched says that the hardware may have changed, so the node must not go back into service unverified.
	Touched bool `json:"touched,omitempty"`
	// Attempt is set once this NodePartitioning has triggered the manager.
	Attempt *driver.Attempt `json:"attempt,omitempty"`
	// BootID is the boot of the node in which the manager was last triggered or succeeded, if it has been triggered.
	BootID *string `json:"bootID,omitempty"`
	// Contested says that another operator took the node after the NodePartitioning had ended.
	// If the cordon is then lifted, that was the other operator, and not an admin who wants the node back.
	Contested bool `json:"contested,omitempty"`
}

// HoldOn returns the hold on a node, which may be nil, and whether there is one.
// If the annotation is damaged, or is gone while our label is still there, it assumes that the hardware was touched.
func HoldOn(node *corev1.Node) (h Hold, held bool) {
	if node == nil {
		return h, false
	}
	text, annotated := node.Annotations[keys.Hold]
	held = annotated || node.Labels[keys.Plan] != ""
	if held && json.Unmarshal([]byte(text), &h) != nil {
		h = Hold{Touched: true}
	}
	return h, held
}

// Annotate puts the hold into a node's annotations.
func (h Hold) Annotate(node *corev1.Node) {
	text, _ := json.Marshal(h) // Every field is plain data.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Hold, string(text))
}

// Cordon marks a node unschedulable and annotates it with the hold. It also restores a cordon that someone has lifted.
func (h Hold) Cordon(node *corev1.Node) {
	h.Cordoned = h.Cordoned || !node.Spec.Unschedulable
	node.Spec.Unschedulable = true
	h.Annotate(node)
}
