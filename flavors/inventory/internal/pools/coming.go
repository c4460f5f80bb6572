package pools

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// Of a node that has yet to come, Kaiwo knows only the labels that its ElasticPool states. It takes those of Kubernetes, of Karpenter and
// of the clouds, such as the zone or the capacity type, to be whatever is asked for, since the autoscaler picks them. Any other it lacks.

// autoscalersDomains are the domains of those labels, with their subdomains.
var autoscalersDomains = []string{
	"kubernetes.io", "karpenter.sh", "k8s.aws", "amazonaws.com", "azure.com", "cloud.google.com", "gke.io", "cluster.x-k8s.io",
}

// isOpen says whether the autoscaler decides the value of a label on a node that has yet to come.
func isOpen(node *records.Node, key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	_, known := node.Labels[key]
	// Node Feature Discovery and admins add these once a node has joined.
	isLate := key == corev1.LabelHostname || domain == "feature.node.kubernetes.io" || domain == "node-role.kubernetes.io"
	return !known && !isLate && slices.ContainsFunc(autoscalersDomains, func(suffix string) bool {
		return domain == suffix || strings.HasSuffix(domain, "."+suffix)
	})
}

// mayGetLabels says whether such a node would be in a flavor with some labels. That must have one of the node's own, or none at all:
// a flavor for another autoscaler's pool, or for one type of instance, says nothing of this pool.
func mayGetLabels(node *records.Node, wanted map[string]string) bool {
	namesPool := len(wanted) == 0
	for key, value := range wanted {
		if own, known := node.Labels[key]; known && own == value {
			namesPool = true
		} else if !isOpen(node, key) {
			return false
		}
	}
	return namesPool
}

// mayBring says whether a pod's selector and affinity would let it onto such a node.
func mayBring(pod *corev1.PodSpec, node *records.Node) bool {
	for key, value := range pod.NodeSelector {
		if !isOpen(node, key) && node.Labels[key] != value {
			return false
		}
	}
	terms := podspec.RequiredTerms(pod)
	known := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		given := len(term.MatchExpressions)
		term.MatchExpressions = slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool {
			return isOpen(node, r.Key)
		})
		if len(term.MatchFields) > 0 || len(term.MatchExpressions) == 0 {
			return len(term.MatchFields) == 0 && given > 0
		}
		selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
		matches, _ := selector.Match(known) // A malformed term matches nothing, as in the scheduler.
		return matches
	})
}
