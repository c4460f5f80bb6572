package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// namespaces are shared by all cases. Some queues admit only the first.
var namespaces = []string{"red", "blue"}

// runtimeClass adds overhead to the pods that name it.
const runtimeClass = "sandboxed"

// sharedRules returns the RuntimeClass, and a LimitRange in the second namespace. That gives a container without requests most of a
// small node's CPU, and refuses the largest request.
func sharedRules() []client.Object {
	cpus := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	return []client.Object{
		&nodev1.RuntimeClass{
			ObjectMeta: metav1.ObjectMeta{Name: runtimeClass}, Handler: "kata", Overhead: &nodev1.Overhead{PodFixed: cpus("12")},
		},
		&corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespaces[1], Name: "limits"},
			Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
				{Type: corev1.LimitTypeContainer, DefaultRequest: cpus("14"), Default: cpus("20"), Max: cpus("30")},
			}},
		},
	}
}

// poolLabel tells the pools of one case apart, for admins' flavors and for pods' selectors.
const poolLabel = "example.com/pool"

// scenario is one generated case: a small cluster of its own, whose objects' names all start with the case's.
type scenario struct {
	name   string
	random *rand.Rand

	// hardware is created first, so that Kueue knows it long before any queue opens.
	hardware, queueing []client.Object
	workloads          []kueue.Workload
	// queuesByRound has the ClusterQueues that each round opens.
	queuesByRound [rounds][]string

	flavors, pools []string
	// hasTopology is set if Kueue looks at the nodes of the case's flavors, and not only at quota.
	hasTopology bool
}

func generate(seed uint64, index int) *scenario {
	s := &scenario{name: fmt.Sprintf("c%03d", index), random: rand.New(rand.NewPCG(seed, uint64(index)))}
	s.addNodes(index)
	cohorts := s.addCohorts()
	// Two heads compete in the first round. Each later round opens one queue with a line of work. Kueue's order between more queues
	// than that depends on the timing of its retries, so no model could predict it.
	for round, lines := range [rounds][]int{{1, 1}, {5}, {6}} {
		for _, length := range lines {
			s.addQueue(round, pick(s, cohorts...), length)
		}
	}
	// Kueue breaks no tie between two queues' heads of one priority that were created in the same second.
	if first, second := s.workloads[0].Spec.Priority, s.workloads[1].Spec.Priority; *first == *second {
		*first += pick[int32](s, -1, 1)
	}
	return s
}

func pick[T any](s *scenario, options ...T) T {
	return options[s.random.IntN(len(options))]
}

func (s *scenario) chance(percent int) bool {
	return s.random.IntN(100) < percent
}

// addNodes adds one or two pools with pods that scatter their free GPUs, and the flavors for them: Kaiwo's, or else an admin's.
func (s *scenario) addNodes(index int) {
	var nodes []fleet.Builder
	for p, model := range []func(string) fleet.Builder{fleet.MI300A, fleet.MI300X}[:pick(s, 1, 2, 2)] {
		pool, gpus := fmt.Sprintf("%s-pool%d", s.name, p), pick(s, 4, 8, 8)
		s.pools = append(s.pools, pool)
		for n := range pick(s, 1, 2, 3, 4) {
			// Its own CPU and memory give each case generated flavors of its own.
			node := model(fmt.Sprintf("%s-node%d", pool, n)).GPUs(gpus).CPUs(fmt.Sprint(64+4*(index%16))).
				Memory(fmt.Sprintf("%dGi", 1024+64*(index/16))).Label(poolLabel, pool).Label(keys.TopologyRack, pick(s, "r1", "r2"))
			if s.chance(5) {
				node = node.Cordoned()
			} else if s.chance(5) {
				node = node.Taint("example.com/reserved", "yes", corev1.TaintEffectNoSchedule)
			}
			nodes = append(nodes, node)
		}
	}
	objects, daemonCPUs := offline.Objects(nodes...), pick(s, "", "", "", "20")
	for _, node := range objects.Nodes {
		s.hardware = append(s.hardware, &node)
		if s.chance(30) {
			s.hardware = append(s.hardware, unqueuedPod("on-", node.Name, pick(s, "0", "1", "1", "3"), pick(s, "1", "1", "40")))
		}
		if daemonCPUs != "" {
			pod := unqueuedPod("daemon-", node.Name, "0", daemonCPUs)
			pod.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "d", Controller: new(true)},
			}
			s.hardware = append(s.hardware, pod)
		}
	}
	for _, flavor := range objects.Flavors {
		s.hardware, s.flavors = append(s.hardware, &flavor), append(s.flavors, flavor.Name)
	}
	s.hasTopology = s.chance(85)
	if s.hasTopology && s.chance(75) {
		return
	}
	s.flavors = s.pools
	for _, pool := range s.pools {
		s.hardware = append(s.hardware, newFlavor(pool, pool, s.hasTopology))
	}
}

func unqueuedPod(prefix, node, gpus, cpus string) *corev1.Pod {
	requests := corev1.ResourceList{fleet.GPU: resource.MustParse(gpus), corev1.ResourceCPU: resource.MustParse(cpus)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespaces[0], Name: prefix + node},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Requests: requests, Limits: requests},
		}}},
	}
}

// addCohorts adds a tree of up to three cohorts, and returns the names that a queue may join. The empty name is no cohort.
func (s *scenario) addCohorts() []string {
	root, left, right := s.name+"-root", s.name+"-left", s.name+"-right"
	if s.chance(30) {
		return []string{"", root, root, root}
	}
	parents := map[string]string{left: root, right: pick(s, root, root, left)}
	if s.chance(4) {
		parents[root] = left
	}
	for _, name := range []string{root, left, right} {
		cohort := &kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: name}}
		cohort.Spec.ParentName = kueue.CohortReference(parents[name])
		if s.chance(50) {
			cohort.Spec.ResourceGroups = s.quotas(parents[name] != "")
		}
		s.queueing = append(s.queueing, cohort)
	}
	return []string{root, left, left, right, right}
}

// quotas draws a resource group. Only something with a parent may have limits on borrowing and lending.
func (s *scenario) quotas(hasParent bool) []kueue.ResourceGroup {
	group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, fleet.GPU}}
	for _, flavor := range s.flavors {
		if len(group.Flavors) > 0 && s.chance(15) {
			continue
		}
		nominal := pick[int64](s, 0, 2, 4, 8, 8, 12, 16)
		gpus := kueue.ResourceQuota{Name: fleet.GPU, NominalQuota: *resource.NewQuantity(nominal, resource.DecimalSI)}
		if hasParent && s.chance(35) {
			gpus.BorrowingLimit = resource.NewQuantity(pick[int64](s, 0, 2, 4, 8), resource.DecimalSI)
		}
		if hasParent && s.chance(35) {
			gpus.LendingLimit = resource.NewQuantity(s.random.Int64N(nominal+1), resource.DecimalSI)
		}
		cpus := kueue.ResourceQuota{Name: corev1.ResourceCPU, NominalQuota: resource.MustParse(pick(s, "16", "500", "500", "500"))}
		quotas := []kueue.ResourceQuota{cpus, gpus}
		group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor), Resources: quotas})
	}
	return []kueue.ResourceGroup{group}
}

// addQueue adds a ClusterQueue that stays inactive until its round's gate exists, with LocalQueues and a line of Workloads.
func (s *scenario) addQueue(round int, cohort string, length int) {
	name := fmt.Sprintf("%s-q%d-%d", s.name, round, len(s.queuesByRound[round]))
	s.queuesByRound[round] = append(s.queuesByRound[round], name)
	queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		CohortName:        kueue.CohortReference(cohort),
		QueueingStrategy:  pick(s, kueue.BestEffortFIFO, kueue.BestEffortFIFO, kueue.StrictFIFO),
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups:    append(s.quotas(cohort != ""), onlyFlavor(gateName(round, s.hasTopology), "example.com/gate", "0")),
	}}
	if s.chance(25) {
		queue.Spec.NamespaceSelector.MatchLabels = map[string]string{corev1.LabelMetadataName: namespaces[0]}
	}
	if s.chance(20) {
		queue.Spec.FlavorFungibility = &kueue.FlavorFungibility{WhenCanBorrow: kueue.TryNextFlavor}
	}
	if s.chance(4) {
		queue.Spec.StopPolicy = new(kueue.Hold)
	}
	s.queueing = append(s.queueing, queue)

	used := []string{namespaces[0]}
	for i := range length {
		namespace := pick(s, namespaces[0], namespaces[0], namespaces[1])
		used = append(used, namespace)
		s.workloads = append(s.workloads, s.workload(fmt.Sprintf("%s-w%d", name, i)).In(namespace, name).Build())
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(used))) {
		local := newLocalQueue(namespace, name)
		if s.chance(6) {
			local.Spec.StopPolicy = new(kueue.Hold)
		}
		s.queueing = append(s.queueing, local)
	}
}

func (s *scenario) workload(name string) kueuetest.Builder {
	w := kueuetest.Workload(name, pick[int32](s, 1, 1, 1, 2, 2, 3), pick[int32](s, 1, 1, 2, 2, 3, 4, 4, 8)).
		Run(name).Priority(pick[int32](s, -1, 0, 0, 1)).Request(corev1.ResourceCPU, pick(s, "1", "1", "4", "24"))
	if s.chance(15) {
		w = w.Selecting(poolLabel, pick(s, s.pools...))
	}
	if s.chance(3) {
		w = w.Request("example.com/fpga", "1")
	}
	rack := new(keys.TopologyRack)
	topology := pick(s, nil, nil, nil, nil, &kueue.PodSetTopologyRequest{Required: rack}, &kueue.PodSetTopologyRequest{Preferred: rack})
	tolerates, inactive, secondSet := s.chance(30), s.chance(3), s.chance(12)
	sandboxed, sidecar := s.chance(15), s.chance(20)
	return w.With(func(w *kueue.Workload) {
		first := &w.Spec.PodSets[0]
		if sandboxed {
			first.Template.Spec.RuntimeClassName = new(runtimeClass)
		}
		if sidecar {
			first.Template.Spec.Containers = append(first.Template.Spec.Containers, corev1.Container{Name: "sidecar"})
		}
		first.TopologyRequest, w.Spec.Active = topology, new(!inactive)
		if tolerates {
			first.Template.Spec.Tolerations = []corev1.Toleration{{Key: "example.com/reserved", Operator: corev1.TolerationOpExists}}
		}
		if secondSet {
			second := kueuetest.Workload(name, 1, 1).Request(corev1.ResourceCPU, "2").Build().Spec.PodSets[0]
			second.Name = "second"
			w.Spec.PodSets = append(w.Spec.PodSets, second)
		}
	})
}
