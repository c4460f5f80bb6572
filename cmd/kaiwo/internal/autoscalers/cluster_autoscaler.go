package autoscalers

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

const (
	// statusConfigMap is where Cluster Autoscaler reports, unless it is told another name.
	statusConfigMap = "cluster-autoscaler-status"
	// These are annotations with which Cluster API's machine groups turn autoscaling on, and describe their nodes.
	maxSizeAnnotation = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
	hintPrefix        = "capacity.cluster-autoscaler.kubernetes.io/"
)

// groupLabels name a node's group in EKS, GKE and AKS.
var groupLabels = []string{"eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"}

func clusterAutoscalerRuns(ctx context.Context, api client.Reader) (bool, error) {
	var found corev1.ConfigMapList
	err := api.List(ctx, &found, client.MatchingFields{"metadata.name": statusConfigMap})
	return len(found.Items) > 0, err
}

// cloudGroups returns the groups that have a node now. Whether the autoscaler grows them is known only to the cloud.
func cloudGroups(nodes []corev1.Node) []Group {
	byName := map[string]Group{}
	for _, node := range nodes {
		for _, key := range groupLabels {
			if name := node.Labels[key]; name != "" && node.Labels[nodePoolLabel] == "" {
				byName[name] = Group{Kind: "Node group", Name: name, selector: map[string]string{key: name}, taints: node.Spec.Taints}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Group) int { return strings.Compare(a.Name, b.Name) })
}

func machineDeployments(ctx context.Context, api client.Reader) ([]Group, error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		kind := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: version, Kind: "MachineDeployment"}
		all, err := listAs[metav1.PartialObjectMetadata](ctx, api, kind)
		if err != nil {
			return nil, err
		}
		var groups []Group
		for _, machines := range all {
			if most, _ := strconv.ParseInt(machines.Annotations[maxSizeAnnotation], 10, 32); most > 0 {
				g := Group{Kind: kind.Kind, Name: machines.Name, maxNodes: most}
				g.readHints(machines.Annotations)
				groups = append(groups, g)
			}
		}
		if len(all) > 0 {
			return groups, nil
		}
	}
	return nil, nil
}

// readHints takes what Cluster Autoscaler is told about a group's nodes. A hint that cannot be read is left for the admin to fill in.
func (g *Group) readHints(annotations map[string]string) {
	g.capacity = corev1.ResourceList{}
	for name, hint := range map[string]string{"cpu": "cpu", "memory": "memory", annotations[hintPrefix+"gpu-type"]: "gpu-count"} {
		if quantity, err := limits.ParseQuantity(annotations[hintPrefix+hint]); err == nil {
			g.capacity[corev1.ResourceName(name)] = quantity
		}
	}
	g.labels, _ = labels.ConvertSelectorToLabelsMap(annotations[hintPrefix+"labels"])
	g.selector = g.labels
	for taint := range strings.SplitSeq(annotations[hintPrefix+"taints"], ",") {
		if pair, effect, valid := strings.Cut(strings.TrimSpace(taint), ":"); valid {
			key, value, _ := strings.Cut(pair, "=")
			g.taints = append(g.taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		}
	}
}
