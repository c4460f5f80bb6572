package work

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
	if w.Finished() {
		return fmt.Errorf("%s is %s; `kaiwo retry` runs a job again", w, w.Status.Status)
	}
	return w.patchSpec(ctx, api, `"suspend": null`)
}

// Retry runs a KaiwoJob again from the start, on the same volumes.
func (w Workload) Retry(ctx context.Context, api client.Writer) error {
	if w.Kind != JobKind {
		return fmt.Errorf("%s is no job; `kaiwo suspend` and `kaiwo resume` give it new pods", w)
	}
	return w.patchSpec(ctx, api, fmt.Sprintf(`"suspend": null, "attempt": %d`, max(w.Attempt, w.Status.Attempt)+1))
}

func (w Workload) patchSpec(ctx context.Context, api client.Writer, fields string) error {
	return api.Patch(ctx, w.Object, client.RawPatch(types.MergePatchType, []byte(`{"spec": {`+fields+`}}`)))
}
