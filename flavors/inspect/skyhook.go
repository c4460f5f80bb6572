package inspect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Skyhook is NVIDIA's operator for tuning nodes, and has been renamed NodeWright. An upgrade copies a node's labels and
// annotations to the new prefix, and the old copy goes stale.
const (
	skyhookPrefix    = "skyhook.nvidia.com"
	nodewrightPrefix = "nodewright.nvidia.com"
	tuningComplete   = "complete"
)

// Tuning is the name of a Skyhook or NodeWright resource that work needs on its nodes, or empty for none.
type Tuning string

// key returns the key of the node label that holds the tuning's status.
func (t Tuning) key(prefix string) string {
	return prefix + "/status_" + string(t)
}

// On reports, from a node's labels, whether the tuning applies to the node and whether it is complete there.
func (t Tuning) On(labels map[string]string) (selected, complete bool) {
	status, selected := labels[t.key(nodewrightPrefix)]
	if !selected {
		status, selected = labels[t.key(skyhookPrefix)]
	}
	return selected, status == tuningComplete
}

// Alternatives returns the node requirements for the tuning, as one set for each of the two label prefixes. The tuning
// is complete on a node that meets either set.
func (t Tuning) Alternatives() [][]corev1.NodeSelectorRequirement {
	if t == "" {
		return nil
	}
	completeUnder := func(prefix string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: t.key(prefix), Operator: corev1.NodeSelectorOpIn, Values: []string{tuningComplete}}
	}
	return [][]corev1.NodeSelectorRequirement{
		{completeUnder(nodewrightPrefix)},
		{completeUnder(skyhookPrefix), {Key: t.key(nodewrightPrefix), Operator: corev1.NodeSelectorOpDoesNotExist}},
	}
}

// SkyhookHold returns the label, annotation or taint which shows that Skyhook or NodeWright is working on the node, or
// "" if there is none.
func SkyhookHold(node *corev1.Node) string {
	var markers []string
	for _, prefix := range []string{skyhookPrefix, nodewrightPrefix} {
		stale := func(resource string) bool {
			key := Tuning(resource).key(nodewrightPrefix)
			return prefix == skyhookPrefix && (node.Labels[key] != "" || node.Annotations[key] != "")
		}
		for _, metadata := range []map[string]string{node.Labels, node.Annotations} {
			for key, value := range metadata {
				name, theirs := strings.CutPrefix(key, prefix+"/")
				kind, resource, _ := strings.Cut(name, "_")
				if theirs && !stale(resource) &&
					(kind == "cordon" || kind == "runtimeRequiredCordon" || kind == "status" && value == "in_progress") {
					markers = append(markers, key+"="+value)
				}
			}
		}
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == prefix }) {
			markers = append(markers, "the taint "+prefix)
		}
	}
	if len(markers) == 0 {
		return ""
	}
	return slices.Min(markers)
}
