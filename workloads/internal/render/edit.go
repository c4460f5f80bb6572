package render

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// CheckEdit refuses an edit of a parent that its child or its volumes could not take.
func CheckEdit(stored, edited *Draft) field.ErrorList {
	path := field.NewPath("spec")
	forbid := func(at *field.Path, detail string) field.ErrorList {
		return field.ErrorList{field.Forbidden(at, detail)}
	}
	anew := "delete the " + stored.Kind + " and submit it again, which deletes the volumes of its storage too"
	switch needsNewPods := stored.SpecHash() != edited.SpecHash(); {
	case stored.OnRay != edited.OnRay:
		return forbid(path.Child("ray"), "cannot change; "+anew)
	case edited.Attempt > stored.Status.Attempt:
	case stored.Type == parent.Job && stored.Started() && needsNewPods:
		return forbid(path, fmt.Sprintf("this KaiwoJob has started or ended, so only duration, version and suspend can change; "+
			"to run it again with this edit, on the same volumes, also set attempt: %d", stored.Status.Attempt+1))
	case stored.Status.Status.Finished() && needsNewPods && !stored.FailedToDownload():
		return forbid(path, "this KaiwoService has ended; "+anew)
	case stored.Status.Child == nil && stored.Status.Download == nil:
		return nil
	}
	for _, before := range stored.Companions {
		if before.Update == nil && slices.ContainsFunc(edited.Companions, func(after child.Companion) bool {
			return !before.Borrowed && !after.Borrowed && after.Object.GetName() == before.Object.GetName() &&
				!equality.Semantic.DeepEqual(before.Object, after.Object)
		}) {
			return forbid(path.Child("storage"),
				"the size, class and access mode cannot change here; edit the PersistentVolumeClaim "+before.Object.GetName()+
					" for another size, and otherwise "+anew)
		}
	}
	before, wasDeployment := stored.Child.Object().(*appsv1.Deployment)
	after, isDeployment := edited.Child.Object().(*appsv1.Deployment)
	if !wasDeployment || !isDeployment || stored.Status.Child == nil {
		return nil
	}
	errs := checkQueueEdit(stored, edited)
	if !equality.Semantic.DeepEqual(before.Spec.Selector, after.Spec.Selector) {
		at := path.Child("deployment", "spec", "selector")
		errs = append(forbid(at, "cannot change; "+anew), errs...)
	}
	return errs
}

// checkQueueEdit refuses the changes of queue and priority that Kueue's webhook would refuse on a Deployment.
func checkQueueEdit(stored, edited *Draft) field.ErrorList {
	var errs field.ErrorList
	path := field.NewPath("spec")
	if stored.Status.Status == kaiwo.StateRunning && child.Replicas(stored.Child) > 0 {
		const fix = "cannot change while pods run; scale to zero first"
		lane := stored.laneOf([]*kaiwo.Choice{stored.Status.GPU}, "")
		if stored.localQueue != edited.localQueue || stored.sideQueues[lane] != edited.sideQueues[lane] {
			errs = append(errs, field.Forbidden(path.Child("clusterQueue"), fix))
		}
		if stored.Spec.PriorityClass == "" && edited.Spec.PriorityClass != "" {
			errs = append(errs, field.Forbidden(path.Child("priorityClass"), fix))
		}
	}
	if stored.Spec.PriorityClass != "" && edited.Spec.PriorityClass == "" {
		errs = append(errs, field.Forbidden(path.Child("priorityClass"), "Kueue does not let it be removed; name another class"))
	}
	return errs
}
