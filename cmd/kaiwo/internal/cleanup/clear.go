package cleanup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// change is one write that Clear makes, with the verb that it prints for it.
type change struct {
	verb   string
	object client.Object
	apply  func(context.Context, client.Client) error
}

// Clear makes the changes and prints a line for each. After a failure it can be run again.
func (l *Leftovers) Clear(ctx context.Context, api client.Client, dryRun bool, out io.Writer) error {
	// Each object is deleted before those that it refers to, or Kueue's finalizers would hold each back.
	var changes []change
	made := slices.Concat(ours(l.localQueues.Items), ours(l.queues.Items), ours(l.flavors.Items), ours(l.topologies.Items),
		ours(l.templates.Items))
	for _, object := range made {
		changes = append(changes, deletion(object))
	}
	for _, node := range l.nodes.Items {
		changes = appendEdit(changes, "unmark", &node, unmarked)
	}
	for _, partitioning := range l.partitionings.Items {
		changes = appendEdit(changes, "release", &partitioning, withoutFinalizers)
	}
	if len(changes) == 0 {
		fmt.Fprintln(out, "Nothing is left to clear.")
	}
	return applyAll(ctx, api, changes, dryRun, out)
}

func deletion(object client.Object) change {
	return change{"delete", object, func(ctx context.Context, api client.Client) error {
		return api.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
	}}
}

// applyAll makes some changes in order, and prints a line for each.
func applyAll(ctx context.Context, api client.Client, changes []change, dryRun bool, out io.Writer) error {
	for _, c := range changes {
		kind, err := api.GroupVersionKindFor(c.object)
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%s %s %s", c.verb, kind.Kind, nameOf(c.object))
		if dryRun {
			line += " (dry run)"
		} else if err := c.apply(ctx, api); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
		fmt.Fprintln(out, line)
	}
	return nil
}

// appendEdit adds a patch that turns the object into cleared(object), unless the two are equal. The patch replaces whole lists, so
// it is made from the latest version.
func appendEdit[T client.Object](changes []change, verb string, object T, cleared func(T) T) []change {
	if equality.Semantic.DeepEqual(object, cleared(object)) {
		return changes
	}
	return append(changes, change{verb, object, func(ctx context.Context, api client.Client) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := api.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
				return err
			}
			return api.Patch(ctx, cleared(object), client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
		})
	}})
}

// unmarked returns a copy of a node without Kaiwo's labels, annotations and taints.
func unmarked(node *corev1.Node) *corev1.Node {
	node = flavors.Unmarked(node)
	delete(node.Labels, keys.Plan)
	delete(node.Annotations, keys.Frozen)
	delete(node.Annotations, keys.Emptying)
	delete(node.Annotations, keys.Verified)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.TaintFailed })
	return node
}

func withoutFinalizers(partitioning *infra.NodePartitioning) *infra.NodePartitioning {
	partitioning = partitioning.DeepCopy()
	partitioning.Finalizers = slices.DeleteFunc(partitioning.Finalizers, func(name string) bool {
		return strings.HasPrefix(name, keys.Prefix)
	})
	return partitioning
}
