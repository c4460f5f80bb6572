package harness

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// specNamespaces are those made since the last reset.
var specNamespaces []string

// workloadKinds lists owners before what they own, so that nothing is made again.
var workloadKinds = []schema.GroupVersionKind{
	kaiwo.GroupVersion.WithKind("KaiwoJob"),
	kaiwo.GroupVersion.WithKind("KaiwoService"),
	rayv1.GroupVersion.WithKind("RayService"),
	rayv1.GroupVersion.WithKind("RayJob"),
	rayv1.GroupVersion.WithKind("RayCluster"),
	batchv1.SchemeGroupVersion.WithKind("CronJob"),
	batchv1.SchemeGroupVersion.WithKind("Job"),
	appsv1.SchemeGroupVersion.WithKind("Deployment"),
	appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
	appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	corev1.SchemeGroupVersion.WithKind("Pod"),
	kueue.GroupVersion.WithKind("Workload"),
	kueue.GroupVersion.WithKind("LocalQueue"),
}

// vendorKinds are what a vendor's stack leaves in its namespace, which itself stays.
var vendorKinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	corev1.SchemeGroupVersion.WithKind("Pod"),
}

// adminKinds lists each of Kueue's cluster-wide kinds before those that it keeps in use.
var adminKinds = []string{"ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "WorkloadPriorityClass"}

// ResetCluster removes what a spec left. The namespace controller would take many seconds over the same work.
func ResetCluster(ctx context.Context) {
	Expect(Box.StartOperator(ctx, "")).To(Succeed())
	for _, kind := range []string{"ElasticPool", "PartitioningPolicy", "PartitioningPlan", "NodePartitioning", "PartitioningProfile"} {
		deleteAll(ctx, infra.GroupVersion.WithKind(kind))
	}
	for _, name := range []string{amd.Namespace, nvidia.Namespace} {
		for _, kind := range vendorKinds {
			deleteAll(ctx, kind, client.InNamespace(name))
		}
		Expect(K8s.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(name))).To(Succeed())
		Expect(K8s.DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(name))).To(Succeed())
	}
	for _, name := range specNamespaces {
		// A terminating namespace takes no new objects.
		Expect(client.IgnoreNotFound(K8s.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))).To(Succeed())
		for _, kind := range workloadKinds {
			deleteAll(ctx, kind, client.InNamespace(name))
		}
	}
	specNamespaces = nil

	deleteAll(ctx, corev1.SchemeGroupVersion.WithKind("Node"))
	for _, kind := range []string{"ResourceClaim", "ResourceSlice", "DeviceClass"} {
		deleteAll(ctx, resourcev1.SchemeGroupVersion.WithKind(kind))
	}
	notOurs, err := labels.Parse("!" + keys.ManagedBy)
	Expect(err).NotTo(HaveOccurred())
	for _, kind := range adminKinds {
		deleteAll(ctx, kueue.GroupVersion.WithKind(kind), client.MatchingLabelsSelector{Selector: notOurs})
	}
	Eventually(ctx, func(g Gomega) {
		var flavors kueue.ResourceFlavorList
		g.Expect(K8s.List(ctx, &flavors)).To(Succeed())
		g.Expect(flavors.Items).To(BeEmpty())
	}).Should(Succeed(), "the operator should retire flavors that have no nodes")
}

var dropFinalizers = client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))

// deleteAll removes objects at once, whatever their finalizers and grace periods.
func deleteAll(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		g.Expect(K8s.List(ctx, list, options...)).To(Succeed())
		for _, object := range list.Items {
			err := K8s.Delete(ctx, &object, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))
			if err == nil && len(object.Finalizers) > 0 {
				err = K8s.Patch(ctx, &object, dropFinalizers)
			}
			g.Expect(client.IgnoreNotFound(err)).To(Succeed())
		}
		g.Expect(list.Items).To(BeEmpty())
	}).Should(Succeed(), "deleting every %s", kind.Kind)
}
