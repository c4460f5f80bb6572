// Package queueguard is the admission webhook that refuses a Kueue Workload which would stop its whole ClusterQueue.
//
// In a flavor with a topology, as Kaiwo's are, Kueue finds nodes for a pod whose requests are all zero, and then decides that it no
// longer fits there. It tries that Workload again at once and for ever, and never reaches those behind it. Checking Workloads covers
// every kind that Kueue queues.
package queueguard

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// Path is where the Handler is served.
const Path = "/guard-queues"

// ordinaryAmount matches the quantities above zero that Kueue can hold in an int64, also as thousandths.
const ordinaryAmount = `^[1-9]([0-9]{0,14}m?|[0-9]{0,8}(k|Ki|M|Mi)|[0-9]{0,5}Gi?|[0-9]{0,2}Ti?)$`

// suspect is CEL that is true if the requests of some pod set may add up to nothing in Kueue's arithmetic. That takes only zeros, a
// zero for the whole pod, or a number that overflows. The webhook fails closed, so no other Workload may be sent to it.
const suspect = `object.spec.podSets.exists(set,
  [(set.template.spec.containers + set.template.spec.?initContainers.orValue([])).map(c, c.?resources.orValue({}))].exists(all,
    (all + [set.template.spec.?resources.orValue({})]).exists(r, [r.?requests.orValue({}), r.?limits.orValue({})].exists(list,
      list.exists(name, !string(list[name]).matches('` + ordinaryAmount + `') && (
        string(list[name]) != '0' || has(set.template.spec.resources) || !all.exists(other,
          other.?requests.orValue({}).exists(n, string(other.requests[n]) != '0') ||
          other.?limits.orValue({}).exists(n, string(other.limits[n]) != '0' && !(n in other.?requests.orValue({}))))))))))`

// statesNothing is CEL that is true if some pod set has no resources at all. A LimitRange may give it requests of zero.
const statesNothing = `object.spec.podSets.exists(set, set.template.spec.containers.all(c,
  c.?resources.?requests.orValue({}).size() + c.?resources.?limits.orValue({}).size() == 0))`

// Registrations say which requests the API server sends to the Handler. Pods without resources are common and nearly always harmless,
// so they are let through while Kaiwo is down.
func Registrations() []registrationv1.ValidatingWebhook {
	return []registrationv1.ValidatingWebhook{
		registration("queues", suspect, registrationv1.Fail), registration("defaults", statesNothing, registrationv1.Ignore),
	}
}

func registration(name, condition string, onFailure registrationv1.FailurePolicyType) registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name: name + ".guard.kaiwo.silogen.ai",
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{kueue.GroupVersion.Group}, APIVersions: []string{kueue.GroupVersion.Version},
				Resources: []string{"workloads"},
			},
		}},
		FailurePolicy: &onFailure, TimeoutSeconds: new(int32(3)), SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
		MatchConditions: []registrationv1.MatchCondition{{
			Name: "changes-the-pods-or-the-queue",
			Expression: "oldObject == null || object.spec.podSets != oldObject.spec.podSets || " +
				"object.spec.?queueName != oldObject.spec.?queueName",
		}, {
			Name: "may-request-nothing", Expression: condition,
		}},
	}
}

// Handler refuses a Workload that would stop its queue. Kueue only logs such a refusal, so the Handler also tells the Workload's owner.
type Handler struct {
	Snapshot func(context.Context) (*inventory.Snapshot, error)
	Recorder events.EventRecorder
}

// Handle checks one Workload.
func (h Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	var workload kueue.Workload
	if errs := limits.CheckJSON(request.Object.Raw, &workload, nil); len(errs) > 0 {
		return admission.Denied(errs.ToAggregate().Error())
	}
	if err := utiljson.Unmarshal(request.Object.Raw, &workload); err != nil {
		return admission.Denied(limits.Text(err.Error(), 512))
	}
	snapshot, err := h.Snapshot(ctx)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	queue, _ := snapshot.ClusterQueueOf(request.Namespace, string(workload.Spec.QueueName))
	stops := func(set kueue.PodSet) bool {
		return snapshot.WouldStopQueue(request.Namespace, queue, &set.Template.Spec)
	}
	i := slices.IndexFunc(workload.Spec.PodSets, stops)
	if i < 0 {
		return admission.Allowed("")
	}
	message := fmt.Sprintf("It cannot be queued, since every request of its pods (%s) is zero or too large to count. "+
		"Kueue cannot place such a pod, and would admit nothing behind it. Request an ordinary amount, such as cpu: 10m.",
		workload.Spec.PodSets[i].Name)
	if len(workload.OwnerReferences) > 0 && !ptr.Deref(request.DryRun, false) {
		owner := workload.OwnerReferences[0]
		h.Recorder.Eventf(&corev1.ObjectReference{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: request.Namespace, Name: owner.Name, UID: owner.UID,
		}, nil, corev1.EventTypeWarning, "ZeroRequests", "Queue", "%s", message)
	}
	return admission.Denied(message)
}
