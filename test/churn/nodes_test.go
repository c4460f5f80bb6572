package churn

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

// The models of node. Only the first can be partitioned.
const (
	mi300x = "mi300x"
	mi210  = "mi210"
	// oddNode is an MI210 node that also offers a resource whose name Kueue refuses.
	oddNode = "odd"
)

// nodeIntent is what the steps have done to a GPU node.
type nodeIntent struct {
	name, model                     string
	left, failed, cordoned, planned bool
}

func (n *nodeIntent) object() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}}
}

func (c *churn) addNode(model string) string {
	name := c.newName(model)
	c.must(c.api.Create(c.ctx, map[string]*corev1.Node{
		mi300x:  harness.AMDNode(fleet.MI300X(name)),
		mi210:   fleet.MI210(name).Node(),
		oddNode: fleet.MI210(name).Resource("example.com/fpga:v1", "1").Node(),
	}[model]))
	c.nodes = append(c.nodes, &nodeIntent{name: name, model: model})
	return name
}

// replaceOddNode removes the last one first, so that a long run does not fill the cluster with them.
func (c *churn) replaceOddNode() string {
	return fmt.Sprintf("removing: %s; adding: %s", c.removeNode(oddNode), c.addNode(oddNode))
}

func (c *churn) removeNode(models ...string) string {
	node := anyWhere(c, c.nodes, func(n *nodeIntent) bool { return !n.left && slices.Contains(models, n.model) })
	if node == nil {
		return nothing
	}
	node.left = true
	c.remove(node.object())
	return node.name
}

func (c *churn) setNodeFailed(failed bool) string {
	node := anyWhere(c, c.nodes, func(n *nodeIntent) bool { return !n.left && n.failed != failed })
	if node == nil {
		return nothing
	}
	node.failed = failed
	ready := corev1.ConditionTrue
	if failed {
		ready = corev1.ConditionFalse
	}
	now, err := metav1.Now().MarshalJSON()
	c.must(err)
	c.must(c.api.Status().Patch(c.ctx, node.object(),
		patch(`{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %s}]}}`, ready, now)))
	return node.name
}

func (c *churn) setNodeCordoned(cordoned bool) string {
	node := anyWhere(c, c.nodes, func(n *nodeIntent) bool { return !n.left && n.cordoned != cordoned })
	if node == nil {
		return nothing
	}
	node.cordoned = cordoned
	c.must(c.api.Patch(c.ctx, node.object(), patch(`{"spec": {"unschedulable": %t}}`, cordoned)))
	return node.name
}

func (c *churn) hasLeft(name string) bool {
	return slices.ContainsFunc(c.nodes, func(n *nodeIntent) bool { return n.name == name && n.left })
}

func (c *churn) isCordonedByAdmin(name string) bool {
	return slices.ContainsFunc(c.nodes, func(n *nodeIntent) bool { return n.name == name && n.cordoned })
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// isEmptying says whether a policy keeps new work off a node that works.
func isEmptying(node *corev1.Node) bool {
	return isReady(node) && node.Annotations[keys.Emptying] != ""
}

// isUsable says whether a node can take new pods.
func isUsable(node *corev1.Node) bool {
	return isReady(node) && !node.Spec.Unschedulable
}
