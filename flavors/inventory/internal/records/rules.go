package records

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	podSecurityLevel = "pod-security.kubernetes.io/enforce"
	// OpenShift gives each namespace a range of user IDs and one of group IDs, such as 1000740000/10000.
	openShiftUsers  = "openshift.io/sa.scc.uid-range"
	openShiftGroups = "openshift.io/sa.scc.supplemental-groups"
)

// Namespace has the labels that a ClusterQueue's namespaceSelector is matched against, and the IDs that OpenShift lets pods have.
type Namespace struct {
	Labels     map[string]string
	UID, Group *int64
}

// OfNamespace returns the record of a namespace.
func OfNamespace(namespace *corev1.Namespace) *Namespace {
	return &Namespace{
		Labels: namespace.Labels,
		UID:    firstID(namespace.Annotations[openShiftUsers]), Group: firstID(namespace.Annotations[openShiftGroups]),
	}
}

// firstID reads the start of a range such as 1000/10 or 1000-1009. It returns nil for anything else.
func firstID(ranges string) *int64 {
	end := strings.IndexAny(ranges, "/-")
	if id, err := strconv.ParseInt(ranges[:max(end, 0)], 10, 32); err == nil {
		return &id
	}
	return nil
}

// LimitRange has the entries of a LimitRange that are about containers and pods.
type LimitRange struct {
	Namespace string
	Limits    []podspec.Limit
}

// OfLimitRange returns the record of a LimitRange, or nil if it is only about volumes.
func OfLimitRange(limits *corev1.LimitRange) *LimitRange {
	record := &LimitRange{Namespace: limits.Namespace}
	for _, item := range limits.Spec.Limits {
		if item.Type == corev1.LimitTypeContainer || item.Type == corev1.LimitTypePod {
			record.Limits = append(record.Limits, podspec.Limit{LimitRangeItem: item, Name: limits.Name})
		}
	}
	if len(record.Limits) == 0 {
		return nil
	}
	return record
}

// ResourceQuota has the hard limits of a ResourceQuota, and not its use, which changes with every pod.
type ResourceQuota struct {
	Namespace string
	Hard      corev1.ResourceList
}

// OfResourceQuota returns the record of a ResourceQuota, or nil if its scopes may leave a pod out.
func OfResourceQuota(quota *corev1.ResourceQuota) *ResourceQuota {
	// A pod with requests is not BestEffort, and it is Terminating only if it has a deadline of its own.
	coversAll := func(scope corev1.ResourceQuotaScope) bool {
		return scope == corev1.ResourceQuotaScopeNotBestEffort || scope == corev1.ResourceQuotaScopeNotTerminating
	}
	if quota.Spec.ScopeSelector != nil || len(slices.DeleteFunc(slices.Clone(quota.Spec.Scopes), coversAll)) > 0 {
		return nil
	}
	return &ResourceQuota{Namespace: quota.Namespace, Hard: quota.Spec.Hard}
}

// OfRuntimeClass returns what a RuntimeClass adds to its pods.
func OfRuntimeClass(class *nodev1.RuntimeClass) *nodev1.RuntimeClass {
	return &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Overhead: class.Overhead, Scheduling: class.Scheduling}
}

// PodPriorityClass says that one of Kubernetes' own PriorityClasses exists.
type PodPriorityClass struct{}

// OfPodPriorityClass returns the record of a PriorityClass.
func OfPodPriorityClass(*schedulingv1.PriorityClass) *PodPriorityClass {
	return &PodPriorityClass{}
}

// Rules finds the rules that pods are under in each namespace.
type Rules struct {
	set    *Set
	limits map[string][]podspec.Limit
	quotas map[string][]corev1.ResourceList
}

// NewRules sorts a set's LimitRanges and ResourceQuotas by namespace.
func NewRules(set *Set) Rules {
	r := Rules{set: set, limits: map[string][]podspec.Limit{}, quotas: map[string][]corev1.ResourceList{}}
	for _, key := range slices.Sorted(maps.Keys(set.LimitRanges)) {
		record := set.LimitRanges[key]
		r.limits[record.Namespace] = append(r.limits[record.Namespace], record.Limits...)
	}
	for _, record := range set.ResourceQuotas {
		r.quotas[record.Namespace] = append(r.quotas[record.Namespace], record.Hard)
	}
	return r
}

// Of returns the rules of one namespace.
func (r Rules) Of(namespace string) podspec.Rules {
	rules := podspec.Rules{Limits: r.limits[namespace], Quotas: r.quotas[namespace], RuntimeClasses: r.set.RuntimeClasses}
	if record := r.set.Namespaces[namespace]; record != nil {
		rules.Restricted, rules.UID, rules.Group = record.Labels[podSecurityLevel] == "restricted", record.UID, record.Group
	}
	return rules
}

// Applied returns the set with each Workload as Kueue sees it: with its LimitRanges' defaults and its RuntimeClass's overhead.
func (r Rules) Applied() *Set {
	if len(r.limits) == 0 && len(r.set.RuntimeClasses) == 0 {
		return r.set
	}
	applied, completed := *r.set, completedPods{}
	applied.Workloads = maps.Clone(applied.Workloads)
	for key, workload := range r.set.Workloads {
		namesRuntime := func(set PodSet) bool { return set.Pod.RuntimeClassName != nil }
		if len(r.limits[workload.Namespace]) > 0 || slices.ContainsFunc(workload.PodSets, namesRuntime) {
			applied.Workloads[key] = completed.apply(r.Of(workload.Namespace), *workload)
		}
	}
	return &applied
}

// completedPods remembers what the rules make of each distinct pod, since a queue holds thousands of alike ones.
type completedPods map[completedKey]completedPod

type completedKey struct {
	namespace string
	resources unique.Handle[string]
}

type completedPod struct {
	requests vram.Amounts
	key      unique.Handle[string]
	refused  bool
}

// apply returns a copy of a Workload whose pods request what the rules make them.
func (c completedPods) apply(rules podspec.Rules, workload Workload) *Workload {
	workload.PodSets = slices.Clone(workload.PodSets)
	for i := range workload.PodSets {
		set := &workload.PodSets[i]
		key := completedKey{workload.Namespace, set.resourcesKey}
		pod, known := c[key]
		if !known {
			spec := rules.WithResources(set.Pod)
			pod = completedPod{requests: requestsOf(spec), refused: rules.Violation(spec) != ""}
			pod.key = keyOf(pod.requests)
			c[key] = pod
		}
		set.Requests, set.RequestsKey = pod.requests, pod.key
		if !set.chargesReported {
			set.Charges = chargesOf(set)
		}
		if pod.refused && workload.Admission == nil {
			workload.LastAttempt, workload.LacksDeviceName = Refused, false
		}
	}
	if workload.Admission == nil {
		workload.Shape = shapeOf(workload.PodSets)
	}
	return &workload
}
