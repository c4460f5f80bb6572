package controller

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// The reasons of the condition DownloadJobSucceeded.
const (
	jobPending    = "JobPending"
	jobInProgress = "JobInProgress"
	jobCompleted  = "JobCompleted"
	jobFailed     = "JobFailed"
)

// lackOfData says why a parent does not have its data yet. Its state is DOWNLOADING, ERROR or FAILED.
type lackOfData struct {
	explanation

	state kaiwo.State
	// refusal is set if the parent could not run, so that nothing is fetched.
	refusal *vram.Refusal
}

// awaitDownload keeps a parent from getting a child, and so quota, until it has its data. It says whether it does.
func (p *pass) awaitDownload(ctx context.Context) (waits bool, err error) {
	lack, err := p.download(ctx)
	if lack == nil {
		return false, err
	}
	p.Status.Child, p.Status.GPU, p.standbys = nil, nil, nil
	switch {
	case lack.refusal != nil:
		p.reportRefusal(lack.refusal)
	case lack.state == kaiwo.StateFailed:
		advice := " `kaiwo retry` goes on from there."
		if p.Type == parent.Service {
			advice = " A change of spec.version, or of what failed, goes on from there."
		}
		p.reportOutcome(child.Observation{Outcome: kaiwo.StateFailed, Reason: lack.reason, Message: lack.message + advice})
	default:
		p.report(lack.state, lack.explanation)
	}
	return true, err
}

// download makes and follows the Job that fetches the parent's data. It returns nil once the data is there, or if there is none.
func (p *pass) download(ctx context.Context) (*lackOfData, error) {
	if p.DownloadHash() == "" {
		return nil, p.forgetDownload(ctx)
	}
	begun := meta.IsStatusConditionFalse(p.Status.Conditions, kaiwo.ConditionDownloaded)
	if p.hasData() && !begun {
		return nil, nil
	}
	job, err := p.findDownload(ctx)
	if err != nil {
		return nil, err
	}
	if begun && job != nil && metav1.IsControlledBy(job, p) && job.DeletionTimestamp == nil && hasHadPods(job) {
		p.doubtEarlierData()
	}
	switch {
	case p.hasData():
		// An edit has been taken back before its download could change a file.
		p.setCondition(kaiwo.ConditionDownloaded, true, explanation{jobCompleted, downloadDone})
		return nil, p.deleteOwnDownload(ctx)
	case job == nil:
		return p.startDownload(ctx)
	case !metav1.IsControlledBy(job, p):
		return p.blockDownload(p.nameTaken("Job", job.Name)), nil
	case p.mustStartAgain(job):
		p.resetProgress()
		return p.downloading(jobPending, "It waits for an earlier download to stop."), p.deleteDownload(ctx, job)
	}
	return p.followDownload(ctx, job)
}

func (p *pass) hasData() bool {
	return p.Status.Download != nil && p.Status.Download.Completed == p.DownloadHash()
}

func hasHadPods(job *batchv1.Job) bool {
	return job.Status.Active+job.Status.Succeeded+job.Status.Failed > 0
}

// doubtEarlierData forgets the last completed download, whose files another may have replaced. Going back to it then fetches them again.
func (p *pass) doubtEarlierData() {
	if p.Status.Download != nil {
		p.Status.Download.Completed = ""
	}
}

func (p *pass) resetProgress() {
	p.Status.Download = &kaiwo.DownloadStatus{Completed: ptr.Deref(p.Status.Download, kaiwo.DownloadStatus{}).Completed}
}

// mustStartAgain says whether the parent's download has to make way for another.
func (p *pass) mustStartAgain(job *batchv1.Job) bool {
	observed := child.OfJob(job).Observe()
	// What has been put right after a failure may be a Secret or a server, so spec.version can ask for another try.
	retried := observed.Outcome == kaiwo.StateFailed && job.Annotations[keys.Revision] != render.DownloadRevision(p.Parent)
	// Kueue suspends a Job as it is made, and could not start one that has run before it was queued.
	suspendedByHand := observed.Suspended && job.Generation > 1 && job.Labels[keys.KueueQueue] == ""
	return job.Annotations[keys.SpecHash] != render.DownloadSpecHash(p.Parent) || job.DeletionTimestamp != nil || retried || suspendedByHand
}

// findDownload returns the Job that has the download's name, whoever made it, or nil.
func (p *pass) findDownload(ctx context.Context) (*batchv1.Job, error) {
	job, name := &batchv1.Job{}, client.ObjectKey{Namespace: p.GetNamespace(), Name: p.DownloadName()}
	err := p.Client.Get(ctx, name, job)
	if apierrors.IsNotFound(err) {
		err = p.Live.Get(ctx, name, job)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return job, nil
}

// solveForDownload solves the parent's request, and reserves nothing.
func (p *pass) solveForDownload() decision {
	return p.withDraft(p.snapshot, func(snapshot *inventory.Snapshot, draft *render.Draft) decision {
		return decision{Solution: draft.Solve(snapshot)}
	})
}

// startDownload makes the volumes and the Job, unless the parent could never run.
func (p *pass) startDownload(ctx context.Context) (*lackOfData, error) {
	d := p.solveForDownload()
	if d.Refusal != nil {
		p.waitsFor = p.solverInput(d)
		return &lackOfData{explanation{string(d.Refusal.Reason), d.Refusal.Message}, kaiwo.StateError, d.Refusal}, nil
	}
	p.setCondition(kaiwo.ConditionSchedulable, true, explanation{reasonFits, "It fits, and joins its queue once it has its data."})
	if p.Settings.DownloadImage == "" {
		return p.blockDownload(explanation{reasonDownloadBlocked,
			"The operator does not know which image has kaiwo-fetch. Have an admin give it the setting downloadImage."}), nil
	}
	for i := range d.draft.Companions {
		d.draft.Companions[i].Update = nil // A Service keeps the ports of the pods that it has.
	}
	if obstacle, err := p.ensureCompanions(ctx, d.draft.Companions); err != nil {
		return nil, err
	} else if obstacle != nil {
		return p.blockDownload(*obstacle), nil
	}
	p.resetProgress()
	job, err := d.draft.RenderDownload(d.Solution, p.Settings.DownloadImage)
	if err != nil {
		return nil, err
	}
	// A download takes no place in a queue, unless the cluster admits no Job without one.
	if err = p.Client.Create(ctx, job.DeepCopy()); isRejection(err) {
		job.Labels[keys.KueueQueue] = d.draft.LocalQueue()
		err = p.Client.Create(ctx, job)
	}
	if isRejection(err) {
		return p.blockDownload(explanation{reasonDownloadBlocked, fmt.Sprintf("The Job %s could not be created: %v", job.Name, err)}), nil
	} else if err != nil {
		return nil, fmt.Errorf("creating the Job %s: %w", job.Name, err)
	}
	return p.downloading(jobPending, downloadStarts), nil
}

// queueDownload puts a download in the parent's queue. Kueue suspends a Job without one for ever, if it is set to manage every Job.
func (p *pass) queueDownload(ctx context.Context, job *batchv1.Job) error {
	d := p.solveForDownload()
	if d.draft == nil {
		return nil
	}
	queued := job.DeepCopy()
	queued.Labels[keys.KueueQueue] = d.draft.LocalQueue()
	return p.Client.Patch(ctx, queued, client.MergeFrom(job))
}

// downloading reports a download that is on its way, with one of the reasons of its own condition.
func (p *pass) downloading(reason, message string) *lackOfData {
	p.setCondition(kaiwo.ConditionDownloaded, false, explanation{reason, message})
	return &lackOfData{explanation: explanation{reasonDownloading, message}, state: kaiwo.StateDownloading}
}

// blockDownload reports what keeps a download from starting, and may go away without any event.
func (p *pass) blockDownload(why explanation) *lackOfData {
	p.wakeIn(retryInterval)
	p.setCondition(kaiwo.ConditionDownloaded, false, explanation{jobPending, why.message})
	return &lackOfData{explanation: why, state: kaiwo.StateError}
}

// stopDownload ends a download that has not been completed. What it has fetched stays for the next.
func (p *pass) stopDownload(ctx context.Context) error {
	if meta.IsStatusConditionFalse(p.Status.Conditions, kaiwo.ConditionDownloaded) {
		return p.forgetDownload(ctx)
	}
	return nil
}

func (p *pass) forgetDownload(ctx context.Context) error {
	if !meta.RemoveStatusCondition(&p.Status.Conditions, kaiwo.ConditionDownloaded) {
		return nil
	}
	if p.Status.Download != nil {
		p.Status.Download = &kaiwo.DownloadStatus{} // It still tells that the claims exist.
	}
	if p.Status.Child == nil {
		p.Status.Progress = ""
	}
	return p.deleteOwnDownload(ctx)
}

func (p *pass) deleteOwnDownload(ctx context.Context) error {
	job, err := p.findDownload(ctx)
	if job == nil || !metav1.IsControlledBy(job, p) {
		return err
	}
	return p.deleteDownload(ctx, job)
}

// makeRoomForChild deletes a download that has been completed, since a ResourceQuota goes on counting its Job and its pod.
func (p *pass) makeRoomForChild(ctx context.Context) error {
	if !meta.IsStatusConditionTrue(p.Status.Conditions, kaiwo.ConditionDownloaded) {
		return nil
	}
	return p.deleteOwnDownload(ctx)
}

// deleteDownload keeps the Job until its pod has gone, so that the next does not wait for a volume that this one holds.
func (p *pass) deleteDownload(ctx context.Context, job *batchv1.Job) error {
	if job.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(
		p.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationForeground), client.Preconditions{UID: &job.UID}))
}
