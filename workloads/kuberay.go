package workloads

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// lateWatches starts the watch on a kind of child when a workload first needs it,
// so that KubeRay can be absent, or be installed while Kaiwo runs.
type lateWatches struct {
	mapper meta.RESTMapper
	start  func(child) error

	lock    sync.Mutex
	started map[schema.GroupVersionKind]bool
}

// ensure says whether the cluster has the kind.
func (l *lateWatches) ensure(kind child) (installed bool, err error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	gvk := kind.gvk()
	if l.started[gvk] {
		return true, nil
	}
	if _, err := l.mapper.RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("looking for the kind %s: %w", gvk.Kind, err)
	}
	if err := l.start(kind); err != nil {
		return false, fmt.Errorf("watching the kind %s: %w", gvk.Kind, err)
	}
	l.started[gvk] = true
	return true, nil
}
