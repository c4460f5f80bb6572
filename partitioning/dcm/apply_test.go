package dcm

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestInterpretResult(t *testing.T) {
	triggered := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	about := func(profile string, reasons ...string) (reports []report) {
		for _, reason := range reasons {
			reports = append(reports, report{reason: reason, at: triggered, SelectedProfile: profile})
		}
		return reports
	}
	waits := func(reason string, recheck time.Duration) *driver.Obstacle {
		return &driver.Obstacle{Verdict: driver.Wait, Reason: reason, Recheck: recheck}
	}
	fails := func(reason string) *driver.Obstacle { return &driver.Obstacle{Verdict: driver.Fail, Reason: reason} }
	const succeeded = "SuccessfullyPartitioned"

	for name, tc := range map[string]struct {
		state   string
		reports []report
		after   time.Duration
		want    *driver.Obstacle
	}{
		"nothing yet":                   {"", nil, 0, waits("WaitingForManager", 0)},
		"success":                       {stateSuccess, about("cpx", succeeded), 0, nil},
		"nothing to do":                 {stateSuccess, about("cpx", "RequestedPartitionConfigAlreadyExists"), 0, nil},
		"a lost event":                  {stateSuccess, nil, 0, nil},
		"a failure without an event":    {stateFailure, nil, time.Hour, waits("WaitingForManager", 0)},
		"the earlier profile's success": {stateSuccess, about("spx", succeeded), 0, waits("WaitingForManager", 0)},
		"the state is yet to come": {
			"", about("cpx", succeeded), time.Second, waits("WaitingForManager", stateWriteTime-time.Second),
		},
		"a lost state":           {"", about("cpx", succeeded), stateWriteTime, nil},
		"a clock that is behind": {"", about("cpx", succeeded), -time.Hour, waits("WaitingForManager", stateWriteTime)},
		"a busy GPU":             {stateFailure, about("cpx", "PartitionRetrying"), 0, waits("PartitionRetrying", 0)},
		"failure, then success":  {stateSuccess, about("cpx", "PartitionRetrying", succeeded), 0, nil},
		"retries used up": {
			stateFailure, about("cpx", "PartitionRetrying", "PartitionFailure"), 0, fails("PartitionFailure"),
		},
		"the mounted file may still lag": {
			stateFailure, about("cpx", "NonExistentProfile"), time.Minute, waits("NonExistentProfile", mountLag-time.Minute),
		},
		"an unknown profile":        {stateFailure, about("cpx", "NonExistentProfile"), mountLag, fails("NonExistentProfile")},
		"bad JSON names no profile": {stateFailure, about("", "InvalidJSONInConfigMap"), 0, fails("InvalidJSONInConfigMap")},
	} {
		t.Run(name, func(t *testing.T) {
			node := fleet.MI300X("n").Label(profileLabel, "cpx").Label(stateLabel, tc.state).Node()
			got := interpretResult(node, "cpx", tc.reports, triggered, triggered.Add(tc.after))
			if got != nil {
				got.Message = ""
			}
			NewWithT(t).Expect(got).To(Equal(tc.want))
		})
	}
	relabelled := fleet.MI300X("n").Label(profileLabel, "other").Label(stateLabel, stateSuccess).Node()
	NewWithT(t).Expect(interpretResult(relabelled, "cpx", about("cpx", succeeded), triggered, triggered)).
		To(And(HaveField("Verdict", driver.Fail), HaveField("Reason", "Overruled")))
}

func TestReportsSinceKeepsTheNodesLaterEventsInOrder(t *testing.T) {
	event := func(version, node, reason, message string) corev1.Event {
		return corev1.Event{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Source: corev1.EventSource{Host: node},
			Reason: reason, Message: message,
		}
	}
	var got []string
	for _, r := range reportsSince("98", "n", []corev1.Event{
		event("100", "n", "Second", `{"Reason": "gave up", "GPUStatus": [{"Status": "Success", "Message": "fine"},
			{"Status": "Failure", "Message": "busy"}, {"Status": "Failure", "Message": "busy"}]}`),
		event("99", "n", "First", "{}"),
		event("98", "n", "Earlier", "{}"),
		event("101", "other", "Elsewhere", "{}"),
		event("102", "n", "FreeText", "the driver is reloading"),
	}) {
		got = append(got, r.String())
	}
	NewWithT(t).Expect(got).To(Equal([]string{"First", "Second: gave up; busy"}))
}
