// Package cleanup clears what an uninstalled Kaiwo has left in a cluster.
package cleanup

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// Leftovers are the objects that Kaiwo may have made or marked, and those that may need them.
type Leftovers struct {
	operators     appsv1.DeploymentList
	leases        coordinationv1.LeaseList
	nodes         corev1.NodeList
	pods          corev1.PodList
	partitionings infra.NodePartitioningList
	workloads     kueue.WorkloadList
	localQueues   kueue.LocalQueueList
	queues        kueue.ClusterQueueList
	cohorts       kueue.CohortList
	flavors       kueue.ResourceFlavorList
	topologies    kueue.TopologyList
	templates     resourcev1.ResourceClaimTemplateList
}

// Find reads the cluster. A kind whose CRD is gone has no objects; one that may not be read is an error.
func Find(ctx context.Context, api client.Reader) (*Leftovers, error) {
	l := &Leftovers{}
	operator := client.MatchingFields{"metadata.name": installation.OperatorName}
	unfinished := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")}
	for list, options := range map[client.ObjectList][]client.ListOption{
		&l.operators: {operator}, &l.leases: {operator}, &l.pods: {unfinished},
		&l.nodes: nil, &l.partitionings: nil, &l.workloads: nil, &l.localQueues: nil,
		&l.queues: nil, &l.cohorts: nil, &l.flavors: nil, &l.topologies: nil, &l.templates: nil,
	} {
		if err := api.List(ctx, list, options...); err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("reading the cluster: %w", err)
		}
	}
	return l, nil
}

// ours returns the objects that Kaiwo made.
func ours[T any, P interface {
	*T
	client.Object
}](items []T) []client.Object {
	var made []client.Object
	for i := range items {
		if object := P(&items[i]); flavors.Managed(object) {
			made = append(made, object)
		}
	}
	return made
}

func nameOf(object client.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}
