package dcm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=list;watch

// Events is a field selector for the events that DCM sends. Their source.host is the node.
var Events = fields.OneTermEqualSelector("source", "amd-device-config-manager")

const (
	// mountLag is how long the file that DCM reads may lag behind its ConfigMap.
	mountLag = 3 * time.Minute
	// stateLag is how long after its event DCM may still write the state label. It tries ten times, ten seconds apart.
	stateLag = 2 * time.Minute
	// stateWriteTime is how long we leave the Node alone after DCM's event, because a write of ours would make DCM's own conflict.
	stateWriteTime = 3 * time.Second
)

// Trigger labels the node with the profile, and clears the state label, which would otherwise still show the last profile's success.
// The cursor is the resource version after which DCM's events are about this attempt.
func (d *Driver) Trigger(ctx context.Context, node *corev1.Node, target infra.Target) (string, error) {
	if node.Labels[profileLabel] == target.Profile {
		// DCM reacts only to a change of the label, so this call removes it and the next one sets it again.
		delete(node.Labels, profileLabel)
		return "", nil
	}
	var events corev1.EventList
	if err := d.live.List(ctx, &events, client.InNamespace(managerKey(target).Namespace), client.Limit(1)); err != nil {
		return "", fmt.Errorf("reading DCM's events: %w", err)
	}
	delete(node.Labels, stateLabel)
	metav1.SetMetaDataLabel(&node.ObjectMeta, profileLabel, target.Profile)
	return events.ResourceVersion, nil
}

// Result returns nil once DCM has succeeded. It goes by DCM's events, which name their profile, and by the state label only without any.
func (d *Driver) Result(ctx context.Context, node *corev1.Node, target infra.Target, attempt driver.Attempt) error {
	var events corev1.EventList
	inNamespace := client.InNamespace(managerKey(target).Namespace)
	if err := d.live.List(ctx, &events, inNamespace, client.MatchingFieldsSelector{Selector: Events}); err != nil {
		return fmt.Errorf("reading DCM's events: %w", err)
	}
	justRan := slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
		return e.Source.Host == node.Name && attempt.At.Sub(e.CreationTimestamp.Time) < stateLag
	})
	reports := reportsSince(attempt.Cursor, node.Name, events.Items)
	if obstacle := interpretResult(node, target.Profile, reports, attempt.At, d.clock.Now()); obstacle != nil {
		return obstacle
	}
	if justRan && len(reports) == 0 {
		return driver.Wait.Because("WaitingForManager",
			"DCM has sent no event for %s, so its success may be that of its last run.", target.Profile)
	}
	if node.Labels[stateLabel] != stateSuccess {
		// DCM lost its last write and will not repeat it, so an earlier failure or in-progress would stay for good.
		delete(node.Labels, stateLabel)
	}
	return nil
}

// report is an event of DCM, with the JSON of its message. The event's type is of no use: one kind of success is a Warning.
type report struct {
	reason string
	at     time.Time

	SelectedProfile, Reason string
	GPUStatus               []struct{ Status, Message string }
}

// reportsSince returns a node's reports after the cursor, the oldest first. It goes by resource version, as the node's clock may be off.
func reportsSince(cursor, node string, events []corev1.Event) []report {
	compare := func(a, b string) int {
		order, _ := resourceversion.CompareResourceVersion(a, b) // The API server writes both.
		return order
	}
	events = slices.DeleteFunc(events, func(e corev1.Event) bool {
		return e.Source.Host != node || compare(e.ResourceVersion, cursor) <= 0
	})
	slices.SortFunc(events, func(a, b corev1.Event) int { return compare(a.ResourceVersion, b.ResourceVersion) })
	var reports []report
	for _, event := range events {
		r := report{reason: event.Reason, at: event.CreationTimestamp.Time}
		if json.Unmarshal([]byte(event.Message), &r) == nil {
			reports = append(reports, r)
		}
	}
	return reports
}

func (r report) String() string {
	details := []string{r.Reason}
	for _, gpu := range r.GPUStatus {
		if !strings.EqualFold(gpu.Status, stateSuccess) && !slices.Contains(details, gpu.Message) {
			details = append(details, gpu.Message)
		}
	}
	details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	return strings.TrimSuffix(r.reason+": "+strings.Join(details, "; "), ": ")
}

// finalFailures are the event reasons after which DCM does not try again.
var finalFailures = []string{"PartitionFailure", "InvalidProfileInfo", "NonExistentProfile", "AMDSMIAPIFailure"}

// fileFailures are the reasons that say that DCM cannot read its file. They are final too, and do not name the right profile.
var fileFailures = []string{"InvalidJSONInConfigMap", "DuplicateProfileExists", "ConfigMapNotPresent"}

// interpretResult reads the outcome of an attempt from its reports and the node's labels. It returns nil for success.
func interpretResult(node *corev1.Node, profile string, reports []report, triggered, now time.Time) *driver.Obstacle {
	if named := node.Labels[profileLabel]; named != profile {
		return driver.Fail.Because("Overruled", "Someone changed the node's label %s from %q to %q.", profileLabel, profile, named)
	}
	ours := slices.DeleteFunc(slices.Clone(reports), func(r report) bool {
		return r.SelectedProfile != profile && !slices.Contains(fileFailures, r.reason)
	})
	state := node.Labels[stateLabel]
	if len(ours) == 0 {
		switch {
		case len(reports) > 0:
			return driver.Wait.Because("WaitingForManager",
				"DCM has reported only on the earlier profile %s, and not on %s.", reports[0].SelectedProfile, profile)
		case state == stateSuccess:
			return nil
		}
		return driver.Wait.Because("WaitingForManager",
			"DCM has given no result for %s; its state is %s.", profile, cmp.Or(state, "not set"))
	}

	last := ours[len(ours)-1]
	var obstacle *driver.Obstacle
	switch {
	case last.reason == "SuccessfullyPartitioned" || last.reason == "RequestedPartitionConfigAlreadyExists":
		if left := min(stateWriteTime, stateWriteTime-now.Sub(last.at)); state != stateSuccess && left > 0 {
			obstacle = driver.Wait.Because("WaitingForManager", "DCM reports success, and has yet to set its state.")
			obstacle.Recheck = left
		}
	case last.reason == "NonExistentProfile" && now.Sub(triggered) < mountLag:
		obstacle = driver.Wait.Because(last.reason,
			"DCM does not see %s; its copy of the ConfigMap may lag for some minutes. It says %s", profile, last)
		obstacle.Recheck = mountLag - now.Sub(triggered)
	case slices.Contains(finalFailures, last.reason) || slices.Contains(fileFailures, last.reason):
		obstacle = driver.Fail.Because(last.reason, "DCM could not apply %s. It says %s", profile, last)
	default:
		obstacle = driver.Wait.Because("PartitionRetrying", "DCM failed, and tries again each minute. It says %s", last)
	}
	return obstacle
}
