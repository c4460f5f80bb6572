package rollout

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// ErrDegraded ends the watch of a plan that needs an admin.
var ErrDegraded = errors.New("the plan is Degraded")

// Source reads one plan or policy from a cluster, or all if Plan is empty.
type Source struct {
	API  client.WithWatch
	Plan string
	// Note is told of a broken watch, which is then tried again.
	Note func(string)
}

// Read reports the present state.
func (s Source) Read(ctx context.Context) (Report, error) {
	var plans infra.PartitioningPlanList
	if err := s.API.List(ctx, &plans); meta.IsNoMatchError(err) {
		return nil, errors.New("the cluster does not know PartitioningPlans; install or upgrade Kaiwo, with partitioning enabled")
	} else if err != nil {
		return nil, err
	}
	var policies infra.PartitioningPolicyList
	if err := s.API.List(ctx, &policies); meta.IsNoMatchError(err) {
		return nil, errors.New("the cluster does not know PartitioningPolicies; upgrade Kaiwo")
	} else if err != nil {
		return nil, err
	}
	var names []string
	for _, policy := range policies.Items {
		names = append(names, policy.Name)
	}
	for _, plan := range plans.Items {
		names = append(names, plan.Name)
	}
	if s.Plan != "" && !slices.Contains(names, s.Plan) {
		return nil, fmt.Errorf("there is no PartitioningPlan or PartitioningPolicy %q; the cluster has %q", s.Plan, names)
	}
	var partitionings infra.NodePartitioningList
	if err := s.API.List(ctx, &partitionings, s.ownPartitionings()); err != nil {
		return nil, err
	}
	return s.report(plans.Items, policies.Items, partitionings.Items), nil
}

// ownPartitionings selects the NodePartitionings of the plan or policy, or of all.
func (s Source) ownPartitionings() client.ListOption {
	if s.Plan == "" {
		return client.HasLabels{keys.Plan}
	}
	values := []string{s.Plan, keys.PolicyPrefix + s.Plan}
	if len(values[1]) > validation.LabelValueMaxLength {
		values = values[:1]
	}
	either, _ := labels.NewRequirement(keys.Plan, selection.In, values) // Read has found an object of that name.
	return client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*either)}
}

func (s Source) report(plans []infra.PartitioningPlan, policies []infra.PartitioningPolicy, partitionings []infra.NodePartitioning) Report {
	return slices.DeleteFunc(newReport(plans, policies, partitionings), func(plan Plan) bool { return s.Plan != "" && plan.Name != s.Plan })
}

// Follow shows the report whenever it changes. For a single plan it returns once that has ended, with ErrDegraded unless it is
// Completed.
func (s Source) Follow(ctx context.Context, show func(Report) error) error {
	// A watch would retry for ever what a plain read can explain.
	if _, err := s.Read(ctx); err != nil {
		return err
	}
	var informers sync.WaitGroup
	defer informers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	changes := make(chan func())
	plans := &watchedKind[infra.PartitioningPlan]{source: s, changes: changes, stop: stop}
	policies := &watchedKind[infra.PartitioningPolicy]{source: s, changes: changes, stop: stop}
	partitionings := &watchedKind[infra.NodePartitioning]{source: s, changes: changes, stop: stop}
	informers.Go(func() { plans.run(ctx, &infra.PartitioningPlan{}, &infra.PartitioningPlanList{}) })
	informers.Go(func() { policies.run(ctx, &infra.PartitioningPolicy{}, &infra.PartitioningPolicyList{}) })
	informers.Go(func() {
		partitionings.run(ctx, &infra.NodePartitioning{}, &infra.NodePartitioningList{}, s.ownPartitionings())
	})

	var shown Report
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case apply := <-changes:
			apply()
		}
		if !plans.synced || !policies.synced || !partitionings.synced {
			continue
		}
		report := s.report(plans.list(), policies.list(), partitionings.list())
		if reflect.DeepEqual(report, shown) {
			continue
		}
		shown = report
		if err := show(report); err != nil {
			return err
		}
		if ended, err := s.confirmEnd(ctx, report, show); ended {
			return err
		}
	}
}

// confirmEnd says whether the watch is over, and with what outcome. It asks the API server before it believes in an end, since the
// watch of plans may be ahead of that of nodes, or behind it.
func (s Source) confirmEnd(ctx context.Context, shown Report, show func(Report) error) (ended bool, outcome error) {
	switch {
	case s.Plan == "":
		return false, nil
	case len(shown) == 0:
		return true, fmt.Errorf("%s was deleted", s.Plan)
	case !shown[0].ended():
		return false, nil
	}
	final, err := s.Read(ctx)
	if err != nil || !final[0].ended() {
		return err != nil, err
	}
	if !reflect.DeepEqual(final, shown) {
		err = show(final)
	}
	if err == nil && final[0].Phase == infra.PlanDegraded {
		err = ErrDegraded
	}
	return true, err
}
