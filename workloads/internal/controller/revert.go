package controller

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// Somebody else's edit of a service's child is found by comparing the child with a record of itself, made after Kaiwo's last write. That
// has the API server's defaults and what webhooks did, and does not depend on how this version of Kaiwo would render the child.

// +kubebuilder:rbac:groups=autoscaling,resources=horizontalpodautoscalers,verbs=list

const (
	// notRecorded is the value of the label keys.AppliedHash from a write of the child until its result is on record.
	notRecorded = "none"
	// maxRecord leaves half of the API server's limit to other annotations.
	maxRecord = 128 << 10
	// After maxReverts in a row, each within revertPause of the last, the other side is taken for a controller that will never stop.
	maxReverts  = 10
	revertPause = time.Minute
)

// othersEdits is what is remembered about others' edits of one child since Kaiwo last wrote it.
type othersEdits struct {
	uid types.UID
	// checked is the child's last generation that needed nothing done.
	checked int64
	// record stands in for the annotation on a child that has none: an earlier release made it, or it is too large.
	record []byte

	reverts    int
	lastRevert time.Time
}

// revertOthersEdits puts back what somebody else has changed in a service's child, and tells them what to edit instead.
func (p *pass) revertOthersEdits(ctx context.Context, found child.Child) error {
	current, editable := found.(child.Editable)
	object := found.Object()
	if !editable || object.GetDeletionTimestamp() != nil {
		return nil
	}
	known := p.othersEdits.get(p.key)
	if known.uid != object.GetUID() {
		known = othersEdits{uid: object.GetUID()}
	}
	defer func() { p.othersEdits.set(p.key, known) }()

	hash, record := object.GetLabels()[keys.AppliedHash], []byte(object.GetAnnotations()[keys.AppliedSpec])
	switch {
	case hash == "" && known.record == nil:
		known.record = recordOf(current)
		return nil
	case hash == "":
		record = known.record
	case hash != parent.Hash(string(record)):
		known = othersEdits{uid: object.GetUID()}
		return p.recordFields(ctx, current)
	}
	if known.checked == object.GetGeneration() || known.reverts > maxReverts {
		return nil
	}

	edited, err := p.editedFields(ctx, current, record)
	if err != nil {
		return err
	}
	if len(edited) > 0 {
		if p.Clock.Since(known.lastRevert) > revertPause {
			known.reverts = 0
		}
		if known.reverts == maxReverts {
			p.warn("ChildContested", fmt.Sprintf("Something keeps changing %s of the %s. Kaiwo leaves it so until the %s is edited.",
				pathsOf(edited), p.childKind(), p.Kind))
		} else if err := p.revert(ctx, current, edited); err != nil {
			return err
		}
		known.reverts, known.lastRevert = known.reverts+1, p.Clock.Now()
	}
	known.checked = object.GetGeneration()
	return nil
}

func recordOf(current child.Editable) []byte {
	record, _ := json.Marshal(current.Fields()) // API types always encode.
	return record
}

// recordFields puts the child's present fields on record. That is due after Kaiwo's own write, and after a rollback, which brings back
// the annotations of an older revision. Those also say that the child is out of date, so the parent's spec is then applied again.
func (p *pass) recordFields(ctx context.Context, current child.Editable) error {
	before := current.Object()
	object, record := copyOf(before), string(recordOf(current))
	object.SetAnnotations(merged(object.GetAnnotations(), map[string]string{keys.AppliedSpec: record}))
	object.GetLabels()[keys.AppliedHash] = parent.Hash(record)
	if len(record) > maxRecord {
		delete(object.GetAnnotations(), keys.AppliedSpec)
		delete(object.GetLabels(), keys.AppliedHash)
	}
	rolledBack := before.GetLabels()[keys.AppliedHash] != notRecorded && before.GetAnnotations()[keys.SpecHash] != p.SpecHash()
	switch err := p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); {
	case isRejection(err):
		return nil // The child is looked after all the same.
	case err != nil:
		return fmt.Errorf("recording the spec of the %s: %w", p.childKind(), err)
	}
	reflect.ValueOf(before).Elem().Set(reflect.ValueOf(object).Elem())
	if rolledBack {
		p.warn(reasonChildReverted, fmt.Sprintf("The %s was rolled back, and Kaiwo applies the present spec again. "+
			"To go back, edit kaiwoservice/%s instead, such as its spec.image.", p.childKind(), p.GetName()))
	}
	return nil
}

// editedFields returns the recorded values of the fields that must be put back, by their paths. What another controller has only added
// stays, as do the replicas that an autoscaler sets.
func (p *pass) editedFields(ctx context.Context, current child.Editable, record []byte) (map[string]json.RawMessage, error) {
	fields, present := current.Fields(), recordOf(current)
	var recorded map[string]json.RawMessage
	if !bytes.Equal(record, present) {
		_ = json.Unmarshal(record, &recorded) // A record that cannot be read guards nothing.
	}
	edited, addedTo := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for path, value := range recorded {
		// Whoever may edit the child may also have written the record.
		if fields[path] == nil || len(limits.CheckJSON(value, fields[path], nil)) > 0 {
			continue
		}
		before, now := decoded(value), decoded(fields[path])
		if !isPartOf(before, now) {
			edited[path] = value
		} else if !isPartOf(now, before) {
			addedTo[path] = value
		}
	}
	if edited[child.ReplicasField] != nil {
		if autoscaled, err := p.isAutoscaled(ctx); err != nil {
			return nil, err
		} else if autoscaled {
			delete(edited, child.ReplicasField)
		}
	}
	if len(addedTo) > 0 {
		// The cache has no managed fields.
		whole := p.newChild().Object()
		if err := p.Live.Get(ctx, p.key.NamespacedName, whole); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		if lastEditedByHand(whole) {
			maps.Copy(edited, addedTo)
		}
	}
	return edited, nil
}

// decoded returns a value as maps, lists and scalars.
func decoded(value any) (plain any) {
	text, _ := json.Marshal(value) // It is an API type, or JSON that has been read.
	_ = json.Unmarshal(text, &plain)
	return plain
}

// isPartOf says whether one decoded value can be made into another by only adding keys and list items.
func isPartOf(part, whole any) bool {
	switch part := part.(type) {
	case nil:
		return true
	case map[string]any:
		all, _ := whole.(map[string]any)
		for key, value := range part {
			if !isPartOf(value, all[key]) {
				return false
			}
		}
		return true
	case []any:
		rest, _ := whole.([]any)
		for _, item := range part {
			at := slices.IndexFunc(rest, func(other any) bool { return isPartOf(item, other) })
			if at < 0 {
				return false
			}
			rest = rest[at+1:]
		}
		return true
	}
	return part == whole
}

// lastEditedByHand says whether kubectl has made the latest change to an object's spec, restarts aside.
func lastEditedByHand(object client.Object) bool {
	var byHand, byOthers time.Time
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource != "" || entry.Manager == "kubectl-rollout" || entry.Time == nil ||
			entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.Raw, []byte(`"f:spec"`)) {
			continue
		}
		latest := &byOthers
		if strings.HasPrefix(entry.Manager, "kubectl") {
			latest = &byHand
		}
		if entry.Time.After(*latest) {
			*latest = entry.Time.Time
		}
	}
	return !byHand.IsZero() && !byHand.Before(byOthers)
}

// reasonChildReverted is that of the event which says that an edit of the child has been undone.
const reasonChildReverted = "ChildReverted"

// revert gives some of the child's fields their recorded values.
func (p *pass) revert(ctx context.Context, current child.Editable, edited map[string]json.RawMessage) error {
	object, fields := current.Object(), current.Fields()
	before := copyOf(object)
	for path, value := range edited {
		field := reflect.ValueOf(fields[path]).Elem()
		if recorded := reflect.New(field.Type()); json.Unmarshal(value, recorded.Interface()) == nil {
			field.Set(recorded.Elem())
		}
	}
	switch err := p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); {
	case isRejection(err):
		reflect.ValueOf(object).Elem().Set(reflect.ValueOf(before).Elem())
		p.warn("ChildContested", fmt.Sprintf("Kaiwo could not put %s of the %s back: %v", pathsOf(edited), p.childKind(), err))
	case err != nil:
		return fmt.Errorf("reverting an edit of the %s: %w", p.childKind(), err)
	case len(edited) == 1 && edited[child.ReplicasField] != nil:
		p.warn(reasonChildReverted, fmt.Sprintf(
			"The %s was scaled, and Kaiwo has put that back. Use kubectl scale kaiwoservice/%s instead.", p.childKind(), p.GetName()))
	default:
		p.warn(reasonChildReverted, fmt.Sprintf("The %s was edited, and Kaiwo has put %s back. Edit kaiwoservice/%s instead.",
			p.childKind(), pathsOf(edited), p.GetName()))
	}
	return nil
}

func pathsOf(fields map[string]json.RawMessage) string {
	return strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
}

// warn sends an event at once, for what changes nothing in the status.
func (p *pass) warn(reason, message string) {
	// The recorder would fold events of one reason into a series, and keep only the first message, unless their actions differ.
	action := "Revert-" + parent.Hash(message)
	p.Recorder.Eventf(p.Object, nil, corev1.EventTypeWarning, reason, action, "%s", printable(message, maxEventLength))
}

// isAutoscaled says whether a HorizontalPodAutoscaler points at the child. That is seldom asked, so they are not cached.
func (p *pass) isAutoscaled(ctx context.Context) (bool, error) {
	var list autoscalingv2.HorizontalPodAutoscalerList
	if err := p.Live.List(ctx, &list, client.InNamespace(p.GetNamespace())); err != nil {
		return false, fmt.Errorf("listing HorizontalPodAutoscalers: %w", err)
	}
	return slices.ContainsFunc(list.Items, func(autoscaler autoscalingv2.HorizontalPodAutoscaler) bool {
		return autoscaler.Spec.ScaleTargetRef.Kind == p.childKind() && autoscaler.Spec.ScaleTargetRef.Name == p.GetName()
	}), nil
}

// keepsAutoscaledReplicas says whether the replicas that an autoscaler has given the child stay, in place of those that an edit states. A
// scale to zero or from it goes through, since a HorizontalPodAutoscaler rests at zero.
func (p *pass) keepsAutoscaledReplicas(ctx context.Context, current child.Child, stated int32) (bool, error) {
	if present := child.Replicas(current); current.Gang() || present == stated || present == 0 || stated == 0 {
		return false, nil
	}
	return p.isAutoscaled(ctx)
}
