package records

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// Flavor is a ResourceFlavor, Kaiwo's or an admin's.
type Flavor struct {
	Name    string
	Created time.Time
	Spec    kueue.ResourceFlavorSpec
	// Shape is the hardware of the flavor's nodes. It is nil unless Kaiwo generated the flavor.
	Shape *inspect.Shape
	// Elastic is set if Kaiwo generated it for an ElasticPool.
	Elastic *elastic.Pool
}

// OfFlavor returns the record of a ResourceFlavor.
func OfFlavor(flavor *kueue.ResourceFlavor) *Flavor {
	record := &Flavor{Name: flavor.Name, Created: flavor.CreationTimestamp.Time, Spec: flavor.Spec}
	if shape, generated := flavors.ShapeOf(flavor); generated {
		record.Shape = &shape
	} else if record.Elastic = elastic.Of(flavor); record.Elastic != nil {
		record.Shape = new(record.Elastic.Shape())
	}
	return record
}

// KueueTopology is a Kueue Topology.
type KueueTopology struct {
	// Levels are its node labels, the widest first.
	Levels []string
	// Closed is set on Kaiwo's own while the access Closed is in force.
	Closed bool
}

// OfTopology returns the record of a Topology.
func OfTopology(topology *kueue.Topology) *KueueTopology {
	record := &KueueTopology{Closed: flavors.Managed(topology) && flavors.RecordedAccess(topology) == settings.Closed}
	for _, level := range topology.Spec.Levels {
		record.Levels = append(record.Levels, level.NodeLabel)
	}
	return record
}

// ClusterQueue is a Kueue ClusterQueue.
type ClusterQueue struct {
	Name    string
	Created time.Time
	Spec    kueue.ClusterQueueSpec
	// Generated is set on Kaiwo's default queues, which get all the quota that the others leave.
	Generated bool
	// Terms are set on a team's queue whose quota follows the nodes.
	Terms *quota.Terms
	// Inactive is Kueue's reason for admitting nothing through the queue. It is empty while the queue is active.
	Inactive string
}

// OfClusterQueue returns the record of a ClusterQueue.
func OfClusterQueue(queue *kueue.ClusterQueue) *ClusterQueue {
	record := &ClusterQueue{Name: queue.Name, Created: queue.CreationTimestamp.Time, Spec: queue.Spec, Terms: quota.InForce(queue)}
	record.Generated = flavors.Managed(queue) && record.Terms == nil
	active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive)
	if active != nil && active.Status == metav1.ConditionFalse {
		record.Inactive = active.Message
	}
	return record
}

// Cohort is the spec of a Kueue Cohort.
type Cohort = kueue.CohortSpec

// OfCohort returns the record of a Cohort.
func OfCohort(cohort *kueue.Cohort) *Cohort {
	return &cohort.Spec
}

// LocalQueue is a Kueue LocalQueue.
type LocalQueue struct {
	ClusterQueue string
	StopPolicy   kueue.StopPolicy
	// RecentUsage is what the queue has consumed lately, divided by its weight. Kueue reports it only under admission fair sharing.
	RecentUsage map[corev1.ResourceName]float64
}

// OfLocalQueue returns the record of a LocalQueue.
func OfLocalQueue(queue *kueue.LocalQueue) *LocalQueue {
	record := &LocalQueue{ClusterQueue: string(queue.Spec.ClusterQueue), StopPolicy: ptr.Deref(queue.Spec.StopPolicy, kueue.None)}
	sharing := queue.Status.FairSharing
	if sharing == nil || sharing.AdmissionFairSharingStatus == nil {
		return record
	}
	weight := 1.0
	if given := queue.Spec.FairSharing; given != nil && given.Weight != nil {
		weight = max(given.Weight.AsApproximateFloat64(), math.SmallestNonzeroFloat32)
	}
	record.RecentUsage = map[corev1.ResourceName]float64{}
	for name, consumed := range sharing.AdmissionFairSharingStatus.ConsumedResources {
		record.RecentUsage[name] = consumed.AsApproximateFloat64() / weight
	}
	return record
}

// PriorityClass is a Kueue WorkloadPriorityClass.
type PriorityClass struct {
	Value int32
}

// OfPriorityClass returns the record of a WorkloadPriorityClass.
func OfPriorityClass(class *kueue.WorkloadPriorityClass) *PriorityClass {
	return &PriorityClass{Value: class.Value}
}
