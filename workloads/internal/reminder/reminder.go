// Package reminder has Kueue look again at waiting work that it has overlooked.
//
// Kueue 0.17.8 tries no waiting Workload again when a pod that it does not manage ends. Later releases set a Workload aside untried if
// they have turned an alike one away, even once that has been deleted. Both try again when an annotation of a node changes.
package reminder

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch

// interval is the time between two looks. Kueue needs less to start work by itself, unless it is very busy.
const interval = 3 * time.Second

// Reminder annotates a node once Kueue has overlooked a Workload for two looks in a row.
// It does so once for each Workload, so a model that is wrong causes no stream of writes.
type Reminder struct {
	Client   client.Writer
	Snapshot func(context.Context) (*inventory.Snapshot, error)
	Clock    clock.Clock

	// reminded has each Workload that was overlooked at the last look, and whether Kueue has been reminded of it.
	reminded map[types.UID]bool
}

// Start looks until ctx ends.
func (r *Reminder) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.Clock.After(interval):
		}
		if err := r.look(ctx); err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Reminding Kueue of waiting work")
		}
	}
}

func (r *Reminder) look(ctx context.Context) error {
	snapshot, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	before := r.reminded
	r.reminded = map[types.UID]bool{}
	// One node will do for all the work that waits for its flavor.
	results := map[string]error{}
	for _, waiting := range snapshot.Overlooked() {
		reminded, seen := before[waiting.UID]
		if seen && !reminded {
			if _, tried := results[waiting.Flavor]; !tried {
				results[waiting.Flavor] = r.annotate(ctx, waiting.Node)
				err = errors.Join(err, results[waiting.Flavor])
			}
			reminded = results[waiting.Flavor] == nil
		}
		r.reminded[waiting.UID] = reminded
	}
	return err
}

func (r *Reminder) annotate(ctx context.Context, name string) error {
	node := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, keys.FreedAt, r.Clock.Now().UTC().Format(time.RFC3339))
	if err := r.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("annotating the Node %s: %w", name, err)
	}
	return nil
}
