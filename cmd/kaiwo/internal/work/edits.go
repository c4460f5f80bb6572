package work

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Suspend has the workload give its GPUs back.
func (w Workload) Suspend(ctx context.Context, api client.Writer) error {
	if w.Finished() {
		return fmt.Errorf("%s is %s, and holds no GPUs", w, w.Status.Status)
	}
	return w.patchSpec(ctx, api, `"suspend": true`)
}

// Resume puts a suspended workload back in its queue.
func (w Workload) Resume(ctx context.Context, api client.Writer) error {
	if w.Finished() && w.Kind != JobKind {
		return errors.New(w.Standing())
	} else if w.Finished() {
		return fmt.Errorf("%s is %s; `kaiwo retry` runs a job again", w, w.Status.Status)
	}
	return w.patchSpec(ctx, api, `"suspend": null`)
}

// Retry runs a KaiwoJob again from the start, on the same volumes.
func (w Workload) Retry(ctx context.Context, api client.Writer) error {
	switch {
	case w.Kind == JobKind:
		return w.patchSpec(ctx, api, fmt.Sprintf(`"suspend": null, "attempt": %d`, max(w.Attempt, w.Status.Attempt)+1))
	case w.Finished():
		return fmt.Errorf("only a job has attempts. %s", w.Standing())
	case meta.IsStatusConditionFalse(w.Status.Conditions, kaiwo.ConditionDownloaded):
		return fmt.Errorf("%s is no job; if its download has failed, a change of spec.version tries that again", w)
	}
	return fmt.Errorf("%s is no job; `kaiwo suspend` and `kaiwo resume` give it new pods", w)
}

// Attend tells the operator that an interactive job's user is there at some moment. Unlike the others, it leaves w as it is.
func (w Workload) Attend(ctx context.Context, api client.Writer, now time.Time) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: %q}}}`, w.GetUID(), keys.Attended,
		now.UTC().Format(time.RFC3339))
	job := &kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Namespace: w.GetNamespace(), Name: w.GetName()}}
	return api.Patch(ctx, job, client.RawPatch(types.MergePatchType, patch))
}

func (w Workload) patchSpec(ctx context.Context, api client.Writer, fields string) error {
	return api.Patch(ctx, w.Object, client.RawPatch(types.MergePatchType, []byte(`{"spec": {`+fields+`}}`)))
}
