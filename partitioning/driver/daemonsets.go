package driver

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get

// DaemonSetsOn lists the DaemonSets of some namespaces that select a node, in a fixed order.
func DaemonSetsOn(ctx context.Context, reader client.Reader, namespaces []string, node *corev1.Node) ([]*appsv1.DaemonSet, error) {
	var found []*appsv1.DaemonSet
	for _, namespace := range namespaces {
		var sets appsv1.DaemonSetList
		if err := reader.List(ctx, &sets, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("listing DaemonSets: %w", err)
		}
		slices.SortFunc(sets.Items, func(a, b appsv1.DaemonSet) int { return strings.Compare(a.Name, b.Name) })
		for i := range sets.Items {
			if Selects(&sets.Items[i].Spec.Template.Spec, node) {
				found = append(found, &sets.Items[i])
			}
		}
	}
	return found, nil
}

// Program says how to recognise the DaemonSet of one of a vendor's agents, whatever an install has named it.
type Program struct {
	// Commands are the file names of its executable, which may stand anywhere in a container's command or arguments.
	Commands []string
	// Image, if set, matches the images that start it by default. It does not count for a container that has a command of its own,
	// because vendors ship several agents in one image.
	Image *regexp.Regexp
	// Named, if set, recognises it by names or labels. That is the last resort, for a renamed image that starts it by default.
	Named func(*appsv1.DaemonSet) bool
}

// Find returns, for each of the programs, the DaemonSet that runs it, or nil. A DaemonSet stands for one program only: the one of which
// it shows the strongest signs, or the first of equals. Of several DaemonSets with equal signs of one program, the last is taken.
func Find(sets []*appsv1.DaemonSet, programs ...Program) []*appsv1.DaemonSet {
	found, strongest := make([]*appsv1.DaemonSet, len(programs)), make([]int, len(programs))
	for _, set := range sets {
		var best, strength int
		for i, program := range programs {
			if signs := program.signsIn(set); signs > strength {
				best, strength = i, signs
			}
		}
		if strength > 0 && strength >= strongest[best] {
			found[best], strongest[best] = set, strength
		}
	}
	return found
}

// signsIn weighs the signs that a DaemonSet runs the program. A command outweighs an image, and an image outweighs a name.
func (p Program) signsIn(set *appsv1.DaemonSet) int {
	const byName, byImage, byCommand = 1, 2, 4
	var signs int
	if p.Named != nil && p.Named(set) {
		signs |= byName
	}
	for _, c := range set.Spec.Template.Spec.Containers {
		if len(c.Command) == 0 && p.Image != nil && p.Image.MatchString(c.Image) {
			signs |= byImage
		}
		// A shell gets a whole command line as one argument.
		for word := range strings.FieldsSeq(strings.Join(slices.Concat(c.Command, c.Args), " ")) {
			if !strings.HasPrefix(word, "-") && slices.Contains(p.Commands, path.Base(strings.Trim(word, `"';`))) {
				signs |= byCommand
			}
		}
	}
	return signs
}

// NameOf returns namespace/name.
func NameOf(object client.Object) string {
	return client.ObjectKeyFromObject(object).String()
}

// CheckTolerates returns an *Obstacle if one of the taints would keep a new pod of the DaemonSet off a node.
func CheckTolerates(set *appsv1.DaemonSet, taints ...corev1.Taint) error {
	// The DaemonSet controller adds tolerations for Kubernetes' own taints.
	taints = slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	if barred, found := Untolerated(&set.Spec.Template.Spec, taints...); found {
		return Wait.Because("TaintNotTolerated",
			"DaemonSet %s does not tolerate the taint %s, so its pod would not come back. Add the toleration.",
			NameOf(set), barred.ToString())
	}
	return nil
}

// CheckManagerReady returns an *Obstacle unless the DaemonSet has a ready pod on the node.
func CheckManagerReady(ctx context.Context, reader client.Reader, manager *appsv1.DaemonSet, node *corev1.Node) error {
	pods, err := PodsOn(ctx, reader, node.Name)
	if err == nil && !Serves(NameOf(manager), pods) {
		return Wait.Because("ManagerNotReady", "DaemonSet %s has no ready pod on the node.", NameOf(manager))
	}
	return err
}
