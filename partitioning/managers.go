package partitioning

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/mig"
)

// managers are all that Kaiwo can drive. The first also has the targets that name no driver.
var managers = []driver.Manager{dcm.Manager, mig.Manager}

// CachedEvents keeps all events out of the cache but those that a driver takes its results from. Each wakes its node.
func CachedEvents() map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{&corev1.Event{}: {Field: dcm.Events}}
}

func managerOf(target *infra.Target) driver.Manager {
	return managers[max(0, slices.IndexFunc(managers, func(m driver.Manager) bool { return m.Name == target.Driver }))]
}

func managersTaints() []corev1.Taint {
	var taints []corev1.Taint
	for _, m := range managers {
		if m.Taint != nil {
			taints = append(taints, *m.Taint)
		}
	}
	return taints
}

func hasManagersTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(managersTaints(), func(taint corev1.Taint) bool { return hasTaint(node, taint) })
}

func removeManagersTaints(node *corev1.Node) {
	removeTaints(node, managersTaints()...)
}

func (r *run) addManagersTaint(node *corev1.Node) {
	if taint := managerOf(r.part.Status.Target).Taint; taint != nil {
		addTaint(node, *taint)
	}
}

// driver may be called once preflight has set the target.
func (r *run) driver() driver.Driver {
	return r.drivers[managerOf(r.part.Status.Target).Name]
}
