package partitioning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// verify trusts neither the manager's success nor the plugin's readiness, only what the node offers.
func (r *run) verify(ctx context.Context) error {
	_, held := r.hold()
	if held {
		// A rival's reboot may undo the layout, so the checks come after it.
		if err := r.yieldToRival(ctx); err != nil {
			return err
		}
	}
	if r.condition(infra.ConditionVerified).Status != metav1.ConditionTrue {
		shape, err := r.checkDevices()
		if err != nil {
			return err
		}
		if err := patchNode(ctx, r.client, r.node, func(node *corev1.Node) { delete(node.Annotations, keys.Frozen) }); err != nil {
			return err
		}
		if err := r.checkFlavor(ctx, shape); err != nil {
			return err
		}
		r.setCondition(infra.ConditionVerified, true, "Verified", "The node offers "+offered(r.node)+".")
		// Saved first, since after a crash nothing else would say why the node is no longer held.
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if held {
		if err := patchNode(ctx, r.client, r.node, release); err != nil {
			return err
		}
	}
	r.succeed("Partitioned", r.condition(infra.ConditionVerified).Message)
	return nil
}

func (r *run) checkDevices() (inspect.Shape, error) {
	target, expected := *r.part.Status.Target, r.profile().ExpectedResources
	missing := unmet(r.node, expected)
	if len(expected) == 0 {
		if shortfall := r.driver().Shortfall(r.node, target); shortfall != "" {
			missing = fmt.Sprintf("Expected %s; the node offers %s.", shortfall, cmp.Or(offered(r.node), "none"))
		}
	}
	switch {
	case offered(r.node) == "":
		return inspect.Shape{}, driver.Wait.Because("GPUResourcesNotFound", "%s%s", strings.TrimSpace(missing+" The node has no allocatable GPUs; see the device plugin's log."), r.driver().Hint(r.node, target))
	case missing != "":
		return inspect.Shape{}, driver.Wait.Because("AllocatableMismatch", "%s%s", missing, r.driver().Hint(r.node, target))
	}
	shape, err := r.inspector.Node(r.node)
	if err != nil {
		return shape, driver.Wait.Because("NodeUnreadable", "The node cannot be read: %v.", err)
	}
	if drift := r.driver().Drift(r.node, target); drift != "" {
		return shape, driver.Wait.Because("LayoutMismatch", "The node does not have the layout: %s.", drift)
	}
	return shape, nil
}

// checkFlavor keeps the node cordoned until its labels are right, or work for its old flavor could land on it.
func (r *run) checkFlavor(ctx context.Context, shape inspect.Shape) error {
	if r.excluded(r.node.Labels) {
		return nil
	}
	var flavor kueue.ResourceFlavor
	if name := r.node.Labels[keys.NodePool]; name != "" {
		if err := r.live.Get(ctx, client.ObjectKey{Name: name}, &flavor); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if recorded, _ := flavors.ShapeOf(&flavor); !slices.Equal(recorded.Devices, shape.Devices) {
		return driver.Wait.Because("WaitingForFlavor", "The node has its devices, and waits for its new flavor.")
	}
	return nil
}

// unmet puts expected beside actual, where they differ.
func unmet(node *corev1.Node, expected corev1.ResourceList) string {
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if want, have := expected[name], node.Status.Allocatable[name]; want.Cmp(have) != 0 {
			differences = append(differences, fmt.Sprintf("Expected %s %s; the node offers %s.", &want, name, &have))
		}
	}
	return strings.Join(differences, " ")
}

// offered gives, for example, "64 example.com/gpu". Names that the plugin has given up linger at zero.
func offered(node *corev1.Node) string {
	var offers []string
	for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
		quantity := node.Status.Allocatable[name]
		if _, isGPU := inspect.VendorOf(name); isGPU && quantity.Sign() > 0 {
			offers = append(offers, fmt.Sprintf("%s %s", &quantity, name))
		}
	}
	return strings.Join(offers, " and ")
}
