package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// A service on Ray takes an edit by getting a new cluster. Its successor is a standby for that cluster, which is to it what a surge pod
// is to a Deployment: the old cluster runs until the successor has quota, or is sure to get it.

// admittedWorkload returns the Workload through which a gang holds quota, or nil.
func (s childState) admittedWorkload() *kueue.Workload {
	if s.child.Gang() && len(s.workloads) == 1 && holds(&s.workloads[0]) {
		return &s.workloads[0]
	}
	return nil
}

// sameGPUsForCluster keeps the choice of a running Ray cluster through an edit that asks for nothing more. The solver counts its GPUs as
// taken, and might have it wait for another pool.
func sameGPUsForCluster(snapshot *inventory.Snapshot, draft *render.Draft, state childState) (inventory.Solution, bool) {
	record, found := child.Record(state.child)
	replicas := child.Replicas(draft.Child)
	if !found || state.admittedWorkload() == nil || !record.Answers(draft.Request) || draft.SpreadsTotal() ||
		replicas == 0 || replicas > child.Replicas(state.child) {
		return inventory.Solution{}, false
	}
	solution := draft.Recheck(snapshot, state.child, replicas)
	if solution.Refusal != nil {
		return inventory.Solution{}, false
	}
	made := child.Choices(state.child)
	for i, choice := range solution.Choices {
		if choice != nil && made[i] != nil {
			choice.Affinity, choice.Flavors = made[i].Affinity, made[i].Flavors
		}
	}
	solution.OthersGet = draft.SolveIn(snapshot, draft.LaneOf(state.child)).OthersGet
	return solution, true
}

// needsSuccessor says whether a decision replaces a service's cluster that has GPUs by one that needs some.
func (p *pass) needsSuccessor(state childState, d decision) bool {
	return p.Type == parent.Service && d.action == applyEdit && state.admittedWorkload() != nil &&
		p.Status.GPU != nil && d.Choice != nil && child.Replicas(d.draft.Child) > 0
}

// successor returns the kept standby that is one, or nil.
func (p *pass) successor() *standby.Standby {
	if i := slices.IndexFunc(p.standbys, func(s standby.Standby) bool { return s.Labels[keys.Successor] != "" }); i >= 0 {
		return &p.standbys[i]
	}
	return nil
}

// replaceBySuccessor takes the next step towards a cluster with the edited spec, and says in the status whether the edit goes ahead.
func (p *pass) replaceBySuccessor(ctx context.Context, state childState, d decision) error {
	p.Inventory.Withdraw(p.RunID()) // The successor stands for what was reserved.
	if err := p.keepStandbys(ctx); err != nil {
		return err
	}
	p.reportProgress(state, nil)
	p.report(p.Status.Status,
		explanation{reasonUpdating, "The last edit goes ahead. The cluster is replaced once the new one has its GPUs."})
	next, old := p.successor(), state.admittedWorkload()
	switch {
	case next == nil:
		return p.addSuccessor(ctx, state, d)
	case is(next.Workload, kueue.WorkloadAdmitted):
		return p.replace(ctx, state.child, false, p.eventFor(d))
	case holds(next.Workload):
		return nil
	}
	outlook := p.prospectOf(next.Workload)
	if outlook == noRoomBeside {
		if admission, err := p.admissionInPlaceOf(ctx, next.Workload, old, state.pods...); err != nil {
			return err
		} else if admission != nil {
			return p.takeOver(ctx, next.Workload, old, admission)
		}
		if p.snapshot.RunsAfter(next.Namespace, next.Name, p.RunID()) {
			return p.replace(ctx, state.child, false, p.eventFor(d))
		}
	}
	if outlook != kueuesTurn {
		p.report(p.Status.Status, p.whyEditWaits(next.Workload, outlook))
	}
	return nil
}

// addSuccessor creates the successor, or reports why the edited child could not be made.
func (p *pass) addSuccessor(ctx context.Context, state childState, d decision) error {
	obstacle, err := p.ensureCompanions(ctx, d.draft.Companions)
	if obstacle == nil && err == nil {
		if err = p.createSuccessor(ctx, state, d); isRejection(err) {
			obstacle, err = &explanation{reasonEditBlocked, err.Error()}, nil
		}
	}
	if obstacle != nil {
		p.waitsFor = ""
		p.wakeIn(retryInterval)
		p.reportBlockedEdit(state, obstacle.message)
	}
	// If one exists already, the cache has yet to show it, or it is for an earlier edit and about to be dropped. Either is an event.
	return client.IgnoreAlreadyExists(err)
}

func (p *pass) createSuccessor(ctx context.Context, state childState, d decision) error {
	// The cache keeps too little of a Workload's pods.
	var own kueue.Workload
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(state.admittedWorkload()), &own); err != nil {
		return client.IgnoreNotFound(err)
	}
	stored, err := p.render(ctx, d)
	if err != nil {
		return err
	}
	// A dry run adds the defaults and what webhooks add, and shows that the child would be taken. It needs a name that is free.
	stored.Object().SetName("standby-" + p.RunID())
	if err := p.Client.Create(ctx, stored.Object(), client.DryRunAll); err != nil {
		return fmt.Errorf("trying the edited %s: %w", p.childKind(), err)
	}
	own.Spec.PodSets = editedPodSets(own.Spec.PodSets, state.child, stored)
	if err := p.setPriority(ctx, &own, stored.Object().GetLabels()[keys.KueuePriorityClass]); err != nil {
		return err
	}
	workload := standby.New(p.Parent, &own, d.Solution, stored)
	workload.Labels[keys.Successor] = "true"
	if err := p.Client.Create(ctx, workload); err != nil {
		return err
	}
	p.standbys = []standby.Standby{{Workload: workload, Solution: d.Solution}}
	return nil
}

// setPriority gives a Workload the WorkloadPriorityClass of a name, or none if that is empty. Kueue could not do so once it has quota.
func (p *pass) setPriority(ctx context.Context, workload *kueue.Workload, name string) error {
	spec := &workload.Spec
	if name == "" {
		if spec.PriorityClassRef != nil && spec.PriorityClassRef.Kind == kueue.WorkloadPriorityClassKind {
			spec.PriorityClassRef, spec.Priority = nil, new(int32(0))
		}
		return nil
	}
	var class kueue.WorkloadPriorityClass
	if err := p.Client.Get(ctx, client.ObjectKey{Name: name}, &class); err != nil {
		return fmt.Errorf("reading the WorkloadPriorityClass %s: %w", name, err)
	}
	spec.PriorityClassRef, spec.Priority = kueue.NewWorkloadPriorityClassRef(name), &class.Value
	return nil
}

// editedPodSets returns the pod sets that Kueue would derive from an edited Ray cluster, given those that it has for the present one.
func editedPodSets(present []kueue.PodSet, current, edited child.Child) []kueue.PodSet {
	sameResources := func(a, b corev1.Container) bool { return equality.Semantic.DeepEqual(a.Resources, b.Resources) }
	var sets []kueue.PodSet
	for _, set := range edited.PodSets() {
		next := kueue.PodSet{Name: kueue.PodSetReference(set.Name), Count: set.Replicas, Template: *set.Template.DeepCopy()}
		var before kueue.PodSet
		if i := slices.IndexFunc(present, func(s kueue.PodSet) bool { return s.Name == next.Name }); i >= 0 {
			before = present[i]
		}
		next.TopologyRequest = editedTopology(before.TopologyRequest, set.Template.Annotations)
		if set.Role != child.Head {
			sets = append(sets, next)
			continue
		}
		// Kueue lists the head first, and may charge it for more than it requests.
		if slices.ContainsFunc(current.PodSets(), func(old child.PodSet) bool {
			return old.Role == child.Head && slices.EqualFunc(old.Template.Spec.Containers, set.Template.Spec.Containers, sameResources)
		}) {
			next.Template.Spec.Containers = before.Template.Spec.Containers
		}
		sets = slices.Insert(sets, 0, next)
	}
	return sets
}

// editedTopology returns a pod set's topology request with the level that its annotations now ask for.
func editedTopology(before *kueue.PodSetTopologyRequest, annotations map[string]string) *kueue.PodSetTopologyRequest {
	request := ptr.Deref(before, kueue.PodSetTopologyRequest{})
	request.Required, request.Preferred, request.Unconstrained = nil, nil, nil
	if topology := inventory.TopologyOf(annotations); topology.Required {
		request.Required = &topology.Level
	} else if topology.Level != "" {
		request.Preferred = &topology.Level
	} else if unconstrained, err := strconv.ParseBool(annotations[kueue.PodSetUnconstrainedTopologyAnnotation]); err == nil {
		request.Unconstrained = &unconstrained
	}
	if equality.Semantic.DeepEqual(request, kueue.PodSetTopologyRequest{}) {
		return nil
	}
	return &request
}
