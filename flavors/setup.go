package flavors

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// Setup adds the controllers for node labels, flavors, quota and LocalQueues to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, s settings.Settings) error {
	if err := setupFlavors(ctx, mgr, s); err != nil {
		return fmt.Errorf("setting up the flavor controller: %w", err)
	}
	if err := setupLocalQueues(ctx, mgr, s); err != nil {
		return fmt.Errorf("setting up the LocalQueue controller: %w", err)
	}
	return nil
}

// cappedBackoff returns controller options that retry at least every 15 seconds. Writes fail while Kueue's webhook is
// down, and no event says when it is back.
func cappedBackoff() controller.Options {
	return controller.Options{
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 15*time.Second),
	}
}
