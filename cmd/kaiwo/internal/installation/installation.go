// Package installation knows what an installed Kaiwo looks like from outside: the names of its objects, the kinds that it
// needs, and whether an operator leads. The operator and the commands that inspect a cluster share it.
package installation

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// These are the names that the manifests in config/ give.
const (
	// DefaultNamespace is where config/default puts the operator. The Helm chart can put it anywhere.
	DefaultNamespace = "kaiwo-system"
	// OperatorName is the name of the operator's Deployment, and of the Lease that its leader holds.
	OperatorName = "kaiwo-operator"
	// MutatingWebhooks is the name of the MutatingWebhookConfiguration.
	MutatingWebhooks = "kaiwo-mutating-webhook-configuration"
	// ValidatingWebhooks is the name of the ValidatingWebhookConfiguration.
	ValidatingWebhooks = "kaiwo-validating-webhook-configuration"
)

// HasLeader says whether a running operator holds the Lease. A leader renews it every few seconds, but the caller's
// clock may differ from the leader's, so a renewal within the last minute counts.
func HasLeader(lease *coordinationv1.Lease, now time.Time) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < time.Minute
}

// RequireKueue fails unless the cluster serves every kind of Kueue's that Kaiwo watches.
func RequireKueue(api discovery.ServerResourcesInterface) error {
	return RequireKinds(api, kueue.GroupVersion,
		"ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Topology", "Workload", "WorkloadPriorityClass")
}

// RequireKinds fails unless the cluster serves all these kinds. The error names the first that is missing.
func RequireKinds(api discovery.ServerResourcesInterface, version schema.GroupVersion, kinds ...string) error {
	served, err := api.ServerResourcesForGroupVersion(version.String())
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster does not serve %s", version)
	} else if err != nil {
		return err
	}
	for _, kind := range kinds {
		if !slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool { return resource.Kind == kind }) {
			return fmt.Errorf("the cluster has no kind %s in %s", kind, version)
		}
	}
	return nil
}
