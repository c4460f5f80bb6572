package operator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var skippedTotal = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "kaiwo_undecodable_objects_total",
	Help: "Stored objects that could not be decoded, and are skipped.",
})

// skippedObjects reports the stored objects that the operator cannot decode: in its log, in a metric, and in an Event on each.
type skippedObjects struct {
	recorder events.EventRecorder
	// reported has the last problem of each object by its UID, because the same list may be read again and again.
	reported *lru.Cache
}

func newSkippedObjects() *skippedObjects {
	return &skippedObjects{reported: lru.New(4096)}
}

func (s *skippedObjects) report(object corev1.ObjectReference, problem string) {
	if last, _ := s.reported.Get(object.UID); last == problem {
		return
	}
	s.reported.Add(object.UID, problem)
	skippedTotal.Inc()
	ctrl.Log.Info("Skipping an object that cannot be decoded",
		"kind", object.Kind, "object", klog.KRef(object.Namespace, object.Name), "problem", problem)
	s.recorder.Eventf(&object, nil, corev1.EventTypeWarning, "Undecodable", "Watch",
		"Kaiwo ignores this %s until it is mended, since it cannot be decoded: %s", object.Kind, problem)
}
