package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// +kubebuilder:rbac:groups="",resources=pods/log,verbs=get

// The messages of a download. The last two are followed by the cause.
const (
	downloadStarts  = "Its download is starting."
	downloadDone    = "It has its data."
	downloadStopped = "Its download has stopped: "
	downloadFailed  = "Its download has failed: "
)

// A download's log is read after a tenth of its age, within these bounds, so that a long one causes few writes.
const (
	shortestReading = 3 * time.Second
	longestReading  = 30 * time.Second
)

// progressRead is the last progress in the log of a download's pod.
type progressRead struct {
	download.Progress

	pod  types.UID
	next time.Time
}

// followDownload says how far a download has come. It returns nil if it is complete.
func (p *pass) followDownload(ctx context.Context, job *batchv1.Job) (*lackOfData, error) {
	pods, err := p.podsOfRun(ctx, p.DownloadRunID())
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, job) })
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if p.Status.Download == nil {
		p.resetProgress()
	}
	if len(pods) > 0 {
		p.doubtEarlierData()
	}
	// The container tells before the Job does, which never ends beside a sidecar that a webhook has added.
	observed, pod, ended := child.OfJob(job).Observe(), (*corev1.Pod)(nil), (*corev1.ContainerStateTerminated)(nil)
	if len(pods) > 0 {
		pod = &pods[len(pods)-1]
		ended = fetchState(pod).Terminated
	}
	lingers := ended != nil && !podspec.Finished(pod) &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	switch {
	case observed.Outcome == kaiwo.StateComplete || ended != nil && ended.ExitCode == 0:
		p.completeDownload(ended)
		if lingers {
			err = p.deleteDownload(ctx, job)
		}
		return nil, err
	case observed.Outcome == kaiwo.StateFailed:
		return p.failDownload(job, observed, ended), nil
	case ended != nil:
		if lingers {
			// Its Job takes that for a failure, and goes by the container's exit code.
			err = client.IgnoreNotFound(p.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
		}
		return p.downloading(jobInProgress, downloadStopped+p.lastWords(ended, job)), err
	case observed.Suspended:
		return p.downloadInQueue(ctx, job)
	case pod != nil && fetchState(pod).Running != nil:
		return p.downloadRuns(ctx, pod), nil
	}
	return p.downloadWaitsForPod(ctx, job, pod)
}

func fetchState(pod *corev1.Pod) corev1.ContainerState {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == render.FetchContainer {
			return container.State
		}
	}
	return corev1.ContainerState{}
}

// readReport returns what kaiwo-fetch has said at its end, if it came to that, and notes the progress that it gave.
func (p *pass) readReport(ended *corev1.ContainerStateTerminated) string {
	line, words, _ := strings.Cut(ended.Message, "\n")
	progress, found := download.LastProgress(line)
	if !found || !slices.Contains([]int32{0, download.ExitRefused, download.ExitTryAgain}, ended.ExitCode) {
		return "" // The kubelet has put the end of the log there.
	}
	p.noteProgress(progress)
	return words
}

// lastWords says why a download's container has failed.
func (p *pass) lastWords(ended *corev1.ContainerStateTerminated, job *batchv1.Job) string {
	if words := p.readReport(ended); words != "" {
		return asSentence(words)
	}
	if slices.Contains(startErrors, ended.Reason) {
		return "its container " + howItEnded(ended, render.FetchContainer, nil)
	}
	if ended.Reason == "OOMKilled" {
		return "it ran out of memory (OOMKilled). If it clones a long git history, give a branch or a commit's full hash."
	}
	return fmt.Sprintf("the container of Job %s ended with code %d (%s).", job.Name, ended.ExitCode, ended.Reason)
}

func (p *pass) noteProgress(progress download.Progress) {
	p.Status.Download.Bytes, p.Status.Download.TotalBytes = progress.Bytes, progress.TotalBytes
	p.Status.Progress = fmt.Sprintf("%d%%", progress.Percent())
}

func (p *pass) completeDownload(ended *corev1.ContainerStateTerminated) {
	summary := downloadDone
	if ended != nil {
		summary = cmp.Or(p.readReport(ended), summary)
	}
	p.Status.Download.Completed, p.Status.Progress = p.DownloadHash(), ""
	p.setCondition(kaiwo.ConditionDownloaded, true, explanation{jobCompleted, summary})
	p.events = append(p.events, event{corev1.EventTypeNormal, "Downloaded", summary})
	p.progressRead.forget(p.key)
}

func (p *pass) failDownload(job *batchv1.Job, observed child.Observation, ended *corev1.ContainerStateTerminated) *lackOfData {
	message := downloadFailed + asSentence(observed.Message)
	if ended != nil {
		message = downloadFailed + p.lastWords(ended, job)
	} else if saved := meta.FindStatusCondition(p.Status.Conditions, kaiwo.ConditionDownloaded); saved != nil {
		// Its pod has gone, and what that said is known only from an earlier pass.
		for _, prefix := range []string{downloadStopped, downloadFailed} {
			if cause, found := strings.CutPrefix(saved.Message, prefix); found {
				message = downloadFailed + cause
			}
		}
	}
	p.setCondition(kaiwo.ConditionDownloaded, false, explanation{jobFailed, message})
	return &lackOfData{explanation: explanation{reasonDownloadFailed, message}, state: kaiwo.StateFailed}
}

// downloadInQueue reports a download that Kueue holds back.
func (p *pass) downloadInQueue(ctx context.Context, job *batchv1.Job) (*lackOfData, error) {
	queue := job.Labels[keys.KueueQueue]
	if queue == "" {
		return p.downloading(jobPending, downloadStarts), p.queueDownload(ctx, job)
	}
	p.wakeIn(retryInterval)
	message := fmt.Sprintf("Its download, the Job %s, waits for CPU and memory in the queue %s.", job.Name, queue)
	workloads, err := p.workloadsFor(ctx, "Job", job.Name)
	if len(workloads) > 0 && workloads[0].Status.Admission == nil {
		if reserved := meta.FindStatusCondition(workloads[0].Status.Conditions, kueue.WorkloadQuotaReserved); reserved != nil {
			message += " Kueue says: " + reserved.Message
		}
	}
	return p.downloading(jobPending, message), err
}

// downloadRuns reports the progress in a pod's log. The log is read beside the pass, since a node may take long to answer.
func (p *pass) downloadRuns(ctx context.Context, pod *corev1.Pod) *lackOfData {
	read := p.progressRead.get(p.key)
	if read.pod != pod.UID {
		read = progressRead{pod: pod.UID}
	}
	if now := p.Clock.Now(); !now.Before(read.next) {
		read.next = now.Add(min(max(shortestReading, now.Sub(pod.CreationTimestamp.Time)/10), longestReading))
		p.progressRead.set(p.key, read)
		go p.readProgress(ctx, p.key, client.ObjectKeyFromObject(pod), pod.UID)
		p.wakeIn(time.Second)
	}
	p.wakeIn(read.next.Sub(p.Clock.Now()))
	if read.TotalFiles == 0 {
		return p.downloadGoesOn(jobInProgress, "Its download has begun.")
	}
	p.noteProgress(read.Progress)
	return p.downloading(jobInProgress, fmt.Sprintf("It has %s (%d%%).", read.Progress, read.Percent()))
}

// readProgress leaves the progress as it was if the log cannot be read, which does not harm the download.
func (c *controller) readProgress(ctx context.Context, k key, pod client.ObjectKey, uid types.UID) {
	ctx, cancel := context.WithTimeout(ctx, longestReading)
	defer cancel()
	log, _ := c.Logs(ctx, pod,
		&corev1.PodLogOptions{Container: render.FetchContainer, TailLines: new(int64(4)), LimitBytes: new(int64(16 << 10))})
	if progress, found := download.LastProgress(string(log)); found {
		c.progressRead.update(k, func(read progressRead) progressRead {
			if read.pod == uid {
				read.Progress = progress
			}
			return read
		})
	}
}

// downloadWaitsForPod looks for why a download's pod, which may be nil, does not run. It holds nothing of value, so it waits for as long
// as that takes.
func (p *pass) downloadWaitsForPod(ctx context.Context, job *batchv1.Job, pod *corev1.Pod) (_ *lackOfData, err error) {
	var trouble string
	switch {
	case pod == nil && p.lookForEvents(job.CreationTimestamp.Time):
		var refusals []seenEvent
		if refusals, err = p.refusalsOf(ctx, job.Name, job.CreationTimestamp.Time); len(refusals) > 0 {
			trouble = "A pod could not be created: " + asSentence(refusals[0].message)
		}
	case pod != nil && stuckContainer(pod) != nil:
		trouble = podTrouble(pod, nil)
	case pod != nil && unschedulable(pod) != nil:
		if trouble, err = p.unboundClaim(ctx, job, pod); trouble == "" {
			return p.downloading(jobPending, "Its download waits. "+podTrouble(pod, nil)), err
		}
	case pod != nil && pod.Spec.NodeName == "":
		// The scheduler says nothing while a volume is being made for the node that it has picked.
		trouble, err = p.unboundClaim(ctx, job, pod)
	case pod != nil && beingSetUp(*pod):
		var b *blockage
		if b, err = p.setUpBlockage(ctx, pod); b != nil {
			trouble = b.message
		}
	}
	if trouble != "" {
		return p.blockDownload(explanation{reasonDownloadBlocked, "Its download cannot start. " + trouble}), err
	}
	return p.downloadGoesOn(jobPending, downloadStarts), err
}

// unboundClaim says why one of a download's claims gets no volume. It is empty while that may only be taking its time.
func (p *pass) unboundClaim(ctx context.Context, job *batchv1.Job, pod *corev1.Pod) (string, error) {
	if !p.lookForEvents(pod.CreationTimestamp.Time) {
		return "", nil
	}
	for _, volume := range job.Spec.Template.Spec.Volumes {
		var claim corev1.PersistentVolumeClaim
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		err := p.Live.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, &claim)
		if err != nil {
			return "", client.IgnoreNotFound(err)
		}
		if claim.Spec.VolumeName != "" {
			continue
		}
		events, err := p.eventsOf(ctx, claim.Name, claim.CreationTimestamp.Time)
		for _, e := range slices.Backward(events) {
			if e.about.UID == claim.UID && (e.typ == corev1.EventTypeWarning || e.reason == "FailedBinding") {
				return fmt.Sprintf("PersistentVolumeClaim %s has no volume: %s Have an admin provide one, or submit the %s anew "+
					"with another storageClassName or accessMode. Deleting this one deletes the volumes of its storage too.",
					claim.Name, asSentence(e.message), p.Kind), nil
			}
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

// downloadGoesOn reports a download of which nothing is known just now. It keeps what an earlier pod or an earlier operator has said.
func (p *pass) downloadGoesOn(reason, message string) *lackOfData {
	if saved := meta.FindStatusCondition(p.Status.Conditions, kaiwo.ConditionDownloaded); saved != nil && saved.Reason == jobInProgress {
		return p.downloading(jobInProgress, saved.Message)
	}
	return p.downloading(reason, message)
}
