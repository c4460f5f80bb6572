// Package workloads runs KaiwoJobs and KaiwoServices. It checks them on admission, makes the child through which each runs, and
// reports in their status how that is doing.
//
// The work is done in its internal packages: parent gives both kinds one type, child adapts each kind of child, render turns a parent
// into its child, and controller keeps the two in step.
package workloads

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/controller"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/reminder"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/scaleup"
)

// Setup adds the controller for both kinds to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, s settings.Settings, inv *inventory.Inventory, templates *claims.Keeper) error {
	if err := mgr.Add(&reminder.Reminder{Client: mgr.GetClient(), Snapshot: inv.Snapshot, Clock: clock.RealClock{}}); err != nil {
		return err
	}
	if err := mgr.Add(&scaleup.Watcher{
		Client: mgr.GetClient(), Recorder: mgr.GetEventRecorder("kaiwo"), Snapshot: inv.Snapshot, Clock: clock.RealClock{},
	}); err != nil {
		return err
	}
	pods, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	return controller.Setup(ctx, mgr, controller.Dependencies{
		Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Recorder: mgr.GetEventRecorder("kaiwo"),
		Inventory: inv, Templates: templates, Settings: s, Clock: clock.RealClock{},
		Logs: func(ctx context.Context, pod client.ObjectKey, options *corev1.PodLogOptions) ([]byte, error) {
			return pods.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		},
	})
}

// CachedChildren returns the cache options that keep other people's Jobs, Deployments and Services out of the operator's memory.
func CachedChildren() map[client.Object]cache.ByObject {
	hasRunID, _ := labels.NewRequirement(keys.RunID, selection.Exists, nil) // The key is a valid constant.
	ours := cache.ByObject{Label: labels.NewSelector().Add(*hasRunID)}
	options := map[client.Object]cache.ByObject{&corev1.Service{}: ours}
	for _, kind := range child.Kinds {
		// An option for a kind that the cluster lacks would stop the manager.
		if !kind.OnRay {
			options[kind.New().Object()] = ours
		}
	}
	return options
}

// Plan is what would become of a KaiwoJob or KaiwoService: the solver's result, and the child.
type Plan struct {
	vram.Result

	// Child is nil if the request is refused.
	Child client.Object
	// Warnings are what the admission webhook would say of the spec.
	Warnings []string
}

// Explain solves a KaiwoJob or KaiwoService as the controller would. An error means that it is malformed.
func Explain(snapshot *inventory.Snapshot, s settings.Settings, object client.Object) (Plan, error) {
	p := parent.Of(object)
	if p == nil {
		return Plan{}, errors.New("not a KaiwoJob or KaiwoService")
	}
	// What is stored has been admitted, perhaps by a release with fewer limits.
	isNew := object.GetCreationTimestamp().Time.IsZero()
	if isNew {
		if err := checkSize(object); err != nil {
			return Plan{}, err
		}
	}
	draft, errs := render.NewDraft(p, s, snapshot)
	if len(errs) == 0 && isNew {
		errs = render.CheckPriorities(nil, draft)
	}
	if len(errs) > 0 {
		return Plan{}, errs.ToAggregate()
	}
	solution := draft.Solve(snapshot.Without(p.RunID()))
	plan := Plan{Result: solution.Result, Warnings: limits.Warnings(draft.Warnings(snapshot, solution.Choices))}
	if plan.Refusal != nil {
		plan.Choice = nil
		return plan, nil
	}
	rendered, err := draft.Render(solution)
	if err != nil {
		return Plan{}, err
	}
	plan.Child = rendered.Object()
	return plan, nil
}
