package amd

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// state is a value of StateLabel.
type state string

const (
	stateSuccess    state = "success"
	stateFailure    state = "failure"
	stateInProgress state = "in-progress"
)

// These are reasons of DCM's events.
const (
	partitioned    = "SuccessfullyPartitioned"
	unchanged      = "RequestedPartitionConfigAlreadyExists"
	retrying       = "PartitionRetrying"
	invalidProfile = "InvalidProfileInfo"
	invalidJSON    = "InvalidJSONInConfigMap"
)

// outcome is how an attempt ended: the reason of DCM's event, and the text in its message.
type outcome struct{ reason, detail string }

func (o outcome) succeeded() bool { return o.reason == partitioned || o.reason == unchanged }

// eventMessage is the JSON that DCM puts in the message of an event.
type eventMessage struct {
	SelectedProfile, FinalStatus, Reason string
	GPUStatus                            []gpuStatus
}

type gpuStatus struct {
	ID                             int `json:"GpuID"`
	PartitionType, Status, Message string
}

// report announces the final outcome of a run, in an event and in the state label.
func (d *dcm) report(ctx context.Context, profile string, result outcome) {
	d.sendEvent(ctx, profile, result)
	if result.succeeded() {
		d.writeState(ctx, stateSuccess)
	} else {
		d.writeState(ctx, stateFailure)
	}
}

// sendEvent creates the event that DCM sends for an outcome, and records its reason.
func (d *dcm) sendEvent(ctx context.Context, profile string, result outcome) {
	message := eventMessage{SelectedProfile: profile, FinalStatus: "Failure", Reason: result.detail}
	if result.succeeded() {
		message.FinalStatus = "Success"
	}
	if result.reason == invalidJSON {
		message.SelectedProfile = d.previous
	}
	for id, gpu := range d.hardware().modes {
		message.GPUStatus = append(message.GPUStatus, gpuStatus{id, gpu.compute + "-" + gpu.memory, message.FinalStatus, result.detail})
	}
	text, _ := json.Marshal(message) // Strings and numbers always encode.
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: Namespace, GenerateName: result.reason},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: Namespace, Name: d.pod},
		Source:         corev1.EventSource{Component: "amd-device-config-manager", Host: d.Name},
		Type:           corev1.EventTypeWarning,
		Reason:         result.reason,
		Message:        string(text),
		Count:          1,
		FirstTimestamp: now,
		LastTimestamp:  now,
	}
	if result.reason == partitioned {
		event.Type = corev1.EventTypeNormal
	}
	d.Persist(ctx, func() error { return d.Live.Create(ctx, event) })
	d.Locked(func() { d.record.Reasons = append(d.record.Reasons, result.reason) })
}

// writeState sets the state label, or removes it for "". A conflict loses the write, as in the real DCM, which retries
// with the Node that it first read.
func (d *dcm) writeState(ctx context.Context, value state) {
	if d.Has(LostStateWrite) {
		return
	}
	d.WithNode(ctx, func(node *corev1.Node) error {
		node.Labels[StateLabel] = string(value)
		if value == "" {
			delete(node.Labels, StateLabel)
		}
		if err := d.Live.Update(ctx, node); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}
