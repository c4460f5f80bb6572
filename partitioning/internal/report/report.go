// Package report writes the statuses, conditions and events of plans, policies and NodePartitionings, each within its size limit.
package report

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// MaxListed is the most items that a list in a status or in a message names.
	MaxListed = 20

	maxConditionBytes = 8000
	// maxEventBytes is the API server's limit. It refuses an event with a longer note.
	maxEventBytes = 1024
)

// Reporter tells users what the controllers do.
type Reporter struct {
	Client   client.StatusClient
	Recorder events.EventRecorder
	Clock    clock.PassiveClock
}

// Event is a Kubernetes event. Related may be nil.
type Event struct {
	Regarding, Related      runtime.Object
	Warning                 bool
	Reason, Action, Message string
}

// SaveStatus writes an object's status and then sends the events, so that no event tells of a change that was not saved.
func (r Reporter) SaveStatus(ctx context.Context, object client.Object, news ...Event) error {
	if err := r.Client.Status().Update(ctx, object); err != nil {
		return fmt.Errorf("saving the status of %s: %w", object.GetName(), err)
	}
	for _, e := range news {
		r.Send(e)
	}
	return nil
}

// Send sends an event.
func (r Reporter) Send(e Event) {
	eventType := corev1.EventTypeNormal
	if e.Warning {
		eventType = corev1.EventTypeWarning
	}
	r.Recorder.Eventf(e.Regarding, e.Related, eventType, e.Reason, e.Action, "%s", limits.Text(e.Message, maxEventBytes))
}

// SetCondition adds a condition to a list, or updates it there. Generation is that of the object whose list it is.
func (r Reporter) SetCondition(list *[]metav1.Condition, generation int64, conditionType string, isTrue bool, reason, message string) {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(list, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: limits.Text(message, maxConditionBytes),
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(r.Clock.Now()),
	})
}

// FirstFew cuts a list to MaxListed items, and adds one that says how many were left out.
func FirstFew(items []string) []string {
	if len(items) <= MaxListed {
		return items
	}
	return append(items[:MaxListed:MaxListed], fmt.Sprintf("and %d more", len(items)-MaxListed))
}

// List joins the first few items with commas, for use in a message.
func List(items []string) string {
	return strings.Join(FirstFew(items), ", ")
}
