package node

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

// verify is the step of the phase Verifying. It releases the node once that offers the right devices and has its new flavor.
// A manager's success and a ready device plugin prove neither.
func (p *pass) verify(ctx context.Context) error {
	if p.startOverAfterReboot() {
		return nil
	}
	_, held := p.ownHold()
	if held {
		// Another operator may reboot the node and so undo the layout. The checks have to come after that.
		if err := p.yieldToOtherHolder(ctx); err != nil {
			return err
		}
	}
	if p.condition(infra.ConditionVerified).Status != metav1.ConditionTrue {
		shape, err := p.checkDevices()
		if err != nil {
			return err
		}
		// The flavor controller now moves the node to the flavor for these devices, and for no others.
		err = p.patchNode(ctx, p.node, func(node *corev1.Node) {
			delete(node.Annotations, keys.Frozen)
			p.recordVerified(node)
		})
		if err != nil {
			return err
		}
		if err := p.checkFlavor(ctx, p.node, shape); err != nil {
			return err
		}
		p.setCondition(infra.ConditionVerified, true, "Verified", "The node offers "+describeDevices(p.node)+".")
		// This is saved first, since after a crash nothing else would say why the node is no longer held.
		if err := p.saveStatus(ctx); err != nil {
			return err
		}
	}
	if held {
		if err := p.patchNode(ctx, p.node, release); err != nil {
			return err
		}
	}
	p.succeed("Partitioned", p.condition(infra.ConditionVerified).Message)
	return nil
}

// checkDevices returns the node's shape, or an obstacle until its allocatable devices and its labels show the layout.
func (p *pass) checkDevices() (inspect.Shape, error) {
	target, expected, offered := *p.np.Status.Target, p.wantedProfile().ExpectedResources, describeDevices(p.node)
	mismatch := resourceMismatch(p.node, expected)
	if len(expected) == 0 {
		if shortfall := p.driver().Shortfall(p.node, target); shortfall != "" {
			mismatch = fmt.Sprintf("Expected %s; the node offers %s.", shortfall, cmp.Or(offered, "none"))
		}
	}
	switch {
	case offered == "":
		message := strings.TrimSpace(mismatch + " The node has no allocatable GPUs; see the device plugin's log.")
		return inspect.Shape{}, driver.Wait.Because("GPUResourcesNotFound", "%s%s", message, p.driver().Hint(p.node, target))
	case mismatch != "":
		return inspect.Shape{}, driver.Wait.Because("AllocatableMismatch", "%s%s", mismatch, p.driver().Hint(p.node, target))
	}
	shape, err := p.Resolver.Inspector.Node(p.node)
	if err != nil {
		return shape, driver.Wait.Because("NodeUnreadable", "The node cannot be read: %v.", err)
	}
	if drift := p.driver().Drift(p.node, target); drift != "" {
		return shape, driver.Wait.Because("LayoutMismatch", "The node does not have the layout: %s.", drift)
	}
	return shape, nil
}

// checkFlavor returns an obstacle until the node is labelled for a flavor with its new devices.
// If it were released sooner, work that was admitted to its old flavor could land on it.
func (c *Controller) checkFlavor(ctx context.Context, node *corev1.Node, shape inspect.Shape) error {
	if c.Excluded(node.Labels) {
		return nil
	}
	var flavor kueue.ResourceFlavor
	if name := node.Labels[keys.NodePool]; name != "" {
		if err := c.Live.Get(ctx, client.ObjectKey{Name: name}, &flavor); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// A node that has lost a GPU stays in its flavor.
	covers := func(its, own inspect.Devices) bool { return its.Device == own.Device && its.Count >= own.Count }
	if recorded, _ := flavors.ShapeOf(&flavor); !slices.EqualFunc(recorded.Devices, shape.Devices, covers) {
		return driver.Wait.Because("WaitingForFlavor", "The node has its devices, and waits for its new flavor.")
	}
	return nil
}

// resourceMismatch returns a sentence for each expected resource of which the node offers another amount, or "" if all match.
func resourceMismatch(node *corev1.Node, expected corev1.ResourceList) string {
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if want, have := expected[name], node.Status.Allocatable[name]; want.Cmp(have) != 0 {
			differences = append(differences, fmt.Sprintf("Expected %s %s; the node offers %s.", &want, name, &have))
		}
	}
	return strings.Join(differences, " ")
}

// describeDevices names the node's allocatable GPU devices, such as "64 example.com/gpu".
// It leaves out resources at zero, because the kubelet keeps listing those that the device plugin no longer offers.
func describeDevices(node *corev1.Node) string {
	var devices []string
	for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
		quantity := node.Status.Allocatable[name]
		if _, isGPU := inspect.VendorOf(name); isGPU && quantity.Sign() > 0 {
			devices = append(devices, fmt.Sprintf("%s %s", &quantity, name))
		}
	}
	return strings.Join(devices, " and ")
}
