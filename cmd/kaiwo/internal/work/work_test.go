package work

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

func TestRetryDoesNotAdviseEndingThePodsOfAServiceWhoseDownloadFailed(t *testing.T) {
	service := &kaiwo.KaiwoService{}
	service.Status.Status = kaiwo.StateRunning
	service.Status.Conditions = []metav1.Condition{{Type: kaiwo.ConditionDownloaded, Status: metav1.ConditionFalse}}
	NewWithT(t).Expect(ofService(service).Retry(t.Context(), nil)).
		To(MatchError(And(ContainSubstring("spec.version"), Not(ContainSubstring("suspend")))))
}

func TestAReasonIsNamedOnlyIfItAddsToTheState(t *testing.T) {
	for _, c := range []struct {
		state        kaiwo.State
		reason, want string
	}{
		{kaiwo.StatePending, "QuotaInUse", "PENDING (QuotaInUse)"},
		{kaiwo.StateRunning, "Downloading", "RUNNING (Downloading)"},
		{kaiwo.StateDownloading, "Downloading", "DOWNLOADING"},
		{kaiwo.StateRunning, "Starting", "RUNNING"},
	} {
		job := &kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Name: "train"}, Status: kaiwo.WorkloadStatus{
			Status: c.state, Conditions: []metav1.Condition{{Type: kaiwo.ConditionReady, Reason: c.reason, Message: "Because."}},
		}}
		NewWithT(t).Expect(OfJob(job).Standing()).To(Equal("kaiwojob/train is " + c.want + ": Because."))
	}
}
