// Package inventory keeps a snapshot of the cluster's pools, queues and use, and solves demands against it.
package inventory

import (
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Snapshot is the cluster at one moment. It never changes, so any number of goroutines may read it.
type Snapshot struct {
	settings settings.Settings
	facts    *facts
	// future is built on first use, which most snapshots never have.
	future func() *future

	policy    vram.Policy
	generated []*flavor
	queues    map[string]*queue

	waiting backlog
	runs    map[string][]*workloadFacts
	// hopefuls are the Workloads that wait, by ClusterQueue.
	hopefuls map[string][]hopeful
}

// facts holds each kind by name, or by namespace/name.
type facts struct {
	nodes       map[string]*nodeFacts
	pods        map[string]*podFacts
	namespaces  map[string]*namespaceFacts
	flavors     map[string]*flavorFacts
	topologies  map[string]*[]string
	queues      map[string]*queueFacts
	cohorts     map[string]*kueue.CohortSpec
	localQueues map[string]*kueue.LocalQueueSpec
	priorities  map[string]*int32
	workloads   map[string]*workloadFacts
	policies    map[string]*policyFacts
	claims      map[string]*podFacts
}

func (f *facts) clone() *facts {
	return &facts{
		maps.Clone(f.nodes), maps.Clone(f.pods), maps.Clone(f.namespaces), maps.Clone(f.flavors), maps.Clone(f.topologies), maps.Clone(f.queues),
		maps.Clone(f.cohorts), maps.Clone(f.localQueues), maps.Clone(f.priorities), maps.Clone(f.workloads), maps.Clone(f.policies), maps.Clone(f.claims),
	}
}

// Objects is what a snapshot is made from where nothing is watched.
type Objects struct {
	flavors.Cluster

	Pods        []corev1.Pod
	Namespaces  []corev1.Namespace
	Cohorts     []kueue.Cohort
	LocalQueues []kueue.LocalQueue
	Priorities  []kueue.WorkloadPriorityClass
	Workloads   []kueue.Workload
	Policies    []infra.PartitioningPolicy
	Claims      []resourcev1.ResourceClaim
}

// NewSnapshot takes the objects as they are: only nodes with a generated flavor count.
func NewSnapshot(s settings.Settings, objects Objects) *Snapshot {
	return build(s, policyOf(s), &facts{
		policies:    digestAll(objects.Policies, factsOfPolicy),
		claims:      digestAll(objects.Claims, factsOfClaim),
		nodes:       digestAll(objects.Nodes, factsOfNode),
		pods:        digestAll(objects.Pods, factsOfPod),
		namespaces:  digestAll(objects.Namespaces, factsOfNamespace),
		flavors:     digestAll(objects.Flavors, factsOfFlavor),
		topologies:  digestAll(objects.Topologies, factsOfTopology),
		queues:      digestAll(objects.Queues, factsOfQueue),
		cohorts:     digestAll(objects.Cohorts, factsOfCohort),
		localQueues: digestAll(objects.LocalQueues, factsOfLocalQueue),
		priorities:  digestAll(objects.Priorities, factsOfPriority),
		workloads:   digestAll(objects.Workloads, factsOfWorkload),
	})
}

func digestAll[T, F any, P interface {
	*T
	metav1.Object
}](objects []T, digest func(P) *F) map[string]*F {
	all := make(map[string]*F, len(objects))
	for i := range objects {
		if facts := digest(&objects[i]); facts != nil {
			all[cache.MetaObjectToName(P(&objects[i])).String()] = facts
		}
	}
	return all
}

func policyOf(s settings.Settings) vram.Policy {
	return vram.Policy{DefaultVendor: s.DefaultGPUVendor, Catalogue: inspect.New(s).Catalogue(), IgnoreRoom: s.VRAMPolicy == settings.LeastWaste}
}

func build(config settings.Settings, policy vram.Policy, f *facts) *Snapshot {
	all, generated := buildFlavors(f)
	s := &Snapshot{
		settings:  config,
		facts:     f,
		policy:    policy,
		generated: generated,
		queues:    buildQueues(f, all, buildAccounts(f, all)),
		waiting:   backlog{},
		runs:      map[string][]*workloadFacts{},
		hopefuls:  map[string][]hopeful{},
	}
	s.future = sync.OnceValue(s.foresee)
	for _, workload := range f.workloads {
		s.tally(s.waiting, workload, 1)
		run := workload.run
		if pod := f.pods[workload.namespace+"/"+workload.owner]; run == "" && pod != nil {
			run = pod.run
		}
		if workload.holder == "" {
			queue, _ := s.ClusterQueueOf(workload.namespace, workload.localQueue)
			s.hopefuls[queue] = append(s.hopefuls[queue], hopeful{workload, run})
		}
		if run != "" {
			s.runs[run] = append(s.runs[run], workload)
		}
	}
	return s
}

func (s *Snapshot) tally(waiting backlog, workload *workloadFacts, sign int64) {
	if workload.holder != "" {
		return
	}
	queue, _ := s.ClusterQueueOf(workload.namespace, workload.localQueue)
	for _, wanted := range workload.wants {
		waiting.add(queue, wanted.claim, sign)
	}
}

// Catalogue has the known vendors and models.
func (s *Snapshot) Catalogue() vram.Catalogue {
	return s.policy.Catalogue
}

// QueueHolding returns the ClusterQueue in which a run holds quota, if it holds any.
func (s *Snapshot) QueueHolding(run string) string {
	for _, workload := range s.runs[run] {
		if workload.holder != "" {
			return workload.holder
		}
	}
	return ""
}
