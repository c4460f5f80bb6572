package controller

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

const withModel = "gpus: 1, storage: {storageEnabled: true, huggingFace: {storageSize: 1Gi, preCacheRepos: [{repoId: a}]}}"

var running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}

// newDownload submits the KaiwoJob train, whose download then has no pod yet.
func newDownload(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300X("gpu"))
	f.submit("train", withModel)
	return f
}

// setFetch gives the download a new pod, whose containers have these states. The first is kaiwo-fetch's.
func (f *fixture) setFetch(states ...corev1.ContainerState) {
	f.THelper()
	f.dropPod("train-download")
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	for i, state := range states {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: []string{render.FetchContainer, "istio-proxy"}[i], State: state})
	}
	f.addPod("train-download", "gpu", status)
}

func exited(code int32, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: message}}
}

func (f *fixture) jobNames() (names []string) {
	var jobs batchv1.JobList
	f.must(f.api.List(f.ctx, &jobs))
	for _, job := range jobs.Items {
		names = append(names, job.Name)
	}
	return names
}

func TestALongDownloadIsReadRarely(t *testing.T) {
	f, reads := newDownload(t), make(chan struct{}, 10)
	f.Logs = func(context.Context, client.ObjectKey, *corev1.PodLogOptions) ([]byte, error) {
		reads <- struct{}{}
		return []byte("progress: 1024/4096 bytes, 1/3 files\nanything else\n"), nil
	}
	f.setFetch(running)
	f.clock.Step(time.Hour)
	f.Eventually(func() *kaiwo.KaiwoJob {
		f.pass("train")
		return f.job("train")
	}).Should(And(beIn(kaiwo.StateDownloading, reasonDownloading), HaveField("Status.Progress", "25%")))
	f.Expect(readyOf(&f.job("train").Status).message).To(Equal("It has 1.0 KiB of 4.0 KiB, and 1 of 3 files (25%)."))
	writes := f.writes
	f.Expect(f.pass("train")).To(Equal(longestReading))
	f.Expect(reads).To(HaveLen(1))
	f.Expect(f.writes).To(Equal(writes))
	f.Expect(f.turns).To(BeZero(), "It has reserved no GPUs.")
}

func TestASidecarDoesNotKeepADownloadFromEnding(t *testing.T) {
	f := newDownload(t)
	f.setFetch(exited(0, "progress: 5/5 bytes, 1/1 files\nIt has 1 file."), running)
	f.pass("train")
	f.Expect(f.job("train").Status).To(And(HaveField("Download.Bytes", int64(5)), HaveField("Status", kaiwo.StatePending)))
	f.Expect(f.jobNames()).To(ConsistOf("train"))

	f = newDownload(t)
	f.setFetch(exited(download.ExitRefused, "progress: 0/0 bytes, 0/0 files\nmodel a: it is gated"), running)
	f.pass("train")
	f.Expect(f.podsOf("train")).To(BeEmpty())
	f.finish("train-download", batchv1.JobFailed)
	f.pass("train")
	f.Expect(f.job("train")).To(beIn(kaiwo.StateFailed, reasonDownloadFailed, "has failed: model a: it is gated. `kaiwo retry`"))
}

func (f *fixture) podsOf(name string) []corev1.Pod {
	var pods corev1.PodList
	f.must(f.api.List(f.ctx, &pods, client.MatchingLabels{keys.Name: name}))
	return pods.Items
}

func TestWhyADownloadIsNotRunning(t *testing.T) {
	f := newDownload(t)
	f.setFetch(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError",
		Message: `secret "s3" not found`}})
	f.pass("train")
	f.Expect(f.job("train")).To(beIn(kaiwo.StateError, reasonDownloadBlocked, `secret "s3" not found`))

	f.setFetch(exited(137, "progress: 1/5 bytes, 0/1 files\nprogress: 2/5 bytes, 0/1 files"))
	f.pass("train")
	f.Expect(f.job("train")).To(beIn(kaiwo.StateDownloading, reasonDownloading, "ended with code 137"))
}

func TestADownloadLeavesAnotherJobOfItsNameAlone(t *testing.T) {
	f := newFixture(t, fleet.MI300X("gpu"))
	f.must(f.api.Create(f.ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "train-download"}}))
	f.submit("train", withModel)
	f.Expect(f.job("train")).To(beIn(kaiwo.StateError, reasonNameTaken, "train-download"))
	edit(f, "train", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Spec.Suspend = true })
	f.pass("train")
	f.Expect(f.jobNames()).To(ConsistOf("train-download"))
}

func TestADownloadThatIsSuspendedByHandIsMadeAgain(t *testing.T) {
	f := newDownload(t)
	edit(f, "train-download", &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend, job.Generation = new(true), 2 })
	f.pass("train")
	f.pass("train")
	f.Expect(f.childOf("train-download")).To(And(HaveField("Spec.Suspend", BeNil()), HaveField("Labels", Not(HaveKey(keys.KueueQueue)))))
}

func TestDataIsFetchedOncePerAttempt(t *testing.T) {
	f := newDownload(t)
	f.finish("train-download", batchv1.JobComplete)
	f.pass("train")
	f.cleanUp("train-download")
	f.cleanUp("train") // It had not started, and so is made again.
	f.pass("train")
	f.Expect(f.jobNames()).To(ConsistOf("train"))

	edit(f, "train", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Spec.Attempt = 1 })
	f.pass("train")
	f.pass("train")
	f.Expect(f.jobNames()).To(ConsistOf("train-download"))
}
