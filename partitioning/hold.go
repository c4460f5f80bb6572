package partitioning

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch;patch

// hold is our claim on a Node, and the value of keys.Hold. It is written in the same patch as what it
// describes, so no crash can part them, and it outlives the NodePartitioning, so a retry can take it over.
// Clusters store it, so it only ever gains fields.
type hold struct {
	// Run is the NodePartitioning that has the node, and Name its name.
	Run  types.UID `json:"run"`
	Name string    `json:"name"`
	// Cordoned says that the cordon is ours and not an admin's.
	Cordoned bool `json:"cordoned,omitempty"`
	// Touched says that the hardware may have changed, so the node must not go back into service unverified.
	Touched bool `json:"touched,omitempty"`
	// Attempt is set once this run has triggered the manager.
	Attempt *driver.Attempt `json:"attempt,omitempty"`
	// Contested says that a rival was seen on the node after its run, so a lifted cordon is not an admin's doing.
	Contested bool `json:"contested,omitempty"`
}

var failedTaint = corev1.Taint{Key: keys.TaintFailed, Effect: corev1.TaintEffectPreferNoSchedule}

// holdOn takes a damaged or removed record for the most careful one.
func holdOn(node *corev1.Node) (h hold, held bool) {
	if node == nil {
		return h, false
	}
	text, held := node.Annotations[keys.Hold]
	if held = held || node.Labels[keys.Plan] != ""; held && json.Unmarshal([]byte(text), &h) != nil {
		h = hold{Touched: true}
	}
	return h, held
}

func (h hold) writeTo(node *corev1.Node) {
	text, _ := json.Marshal(h) // Every field is plain data.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Hold, string(text))
}

// cordon also repairs a cordon that someone has lifted.
func (h hold) cordon(node *corev1.Node) {
	h.Cordoned = h.Cordoned || !node.Spec.Unschedulable
	node.Spec.Unschedulable = true
	h.writeTo(node)
}

// release takes every mark of ours off a node.
func release(node *corev1.Node) {
	if h, _ := holdOn(node); h.Cordoned {
		node.Spec.Unschedulable = false
	}
	removeTaints(node, append(managersTaints(), failedTaint)...)
	delete(node.Labels, keys.Plan)
	delete(node.Annotations, keys.Hold)
	delete(node.Annotations, keys.Frozen)
	delete(node.Annotations, driver.Memo)
}

func hasTaint(node *corev1.Node, taint corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

func addTaint(node *corev1.Node, taint corev1.Taint) {
	if !hasTaint(node, taint) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

func removeTaints(node *corev1.Node, taints ...corev1.Taint) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return slices.ContainsFunc(taints, func(unwanted corev1.Taint) bool { return t.MatchTaint(&unwanted) })
	})
}

// patchNode writes only if change changes something, because any write can make a manager lose its own.
// It fails if the node is not as it was read. On success node is the new version.
func patchNode(ctx context.Context, c client.Client, node *corev1.Node, change func(*corev1.Node)) error {
	changed := node.DeepCopy()
	change(changed)
	if equality.Semantic.DeepEqual(node, changed) {
		return nil
	}
	if err := c.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("patching node %s: %w", node.Name, err)
	}
	*node = *changed
	return nil
}
