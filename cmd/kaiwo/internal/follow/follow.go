// Package follow prints a workload's logs, and says meanwhile how it stands.
package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubectl/pkg/cmd/logs"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

const (
	// maxStreams is how many logs are read at once. The others wait for their turn.
	maxStreams = 128
	// pause is the least time between two readings of a workload, and between two attempts to read a log.
	pause = 250 * time.Millisecond
	// maxFailures is how often in a row the log of a container that has ended is asked for in vain.
	maxFailures = 3
)

// Follower follows one workload.
type Follower struct {
	API  client.WithWatch
	Pods corev1client.PodsGetter
	// Options say which lines are wanted. Their container is the workload container unless they name another.
	Options corev1.PodLogOptions
	Out     io.Writer
	// Say tells the user something that is not part of a log.
	Say func(string)
}

// Until says how a workload stands whenever that changes, until done is satisfied. It goes on through a lost connection.
func (f Follower) Until(ctx context.Context, w work.Workload, done func(work.Workload, []corev1.Pod) (bool, error)) (work.Workload, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var said string
	for changes := w.Changes(ctx, f.API); ; time.Sleep(pause) {
		select {
		case <-ctx.Done():
			return w, ctx.Err()
		case <-changes:
		}
		now, err := w.Reread(ctx, f.API)
		var pods []corev1.Pod
		if err == nil {
			pods, err = now.Pods(ctx, f.API)
		}
		news := said
		switch {
		case errors.Is(err, work.ErrDeleted) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || ctx.Err() != nil:
			return w, errors.Join(ctx.Err(), err)
		case err != nil:
			news = "The cluster does not answer, and is asked again."
		case !now.Finished() && now.Status.ObservedGeneration == now.GetGeneration():
			news = now.Standing()
		}
		if news != said {
			said = news
			f.Say(news)
		}
		if err == nil {
			if over, err := done(now, pods); over || err != nil {
				return now, err
			}
		}
	}
}

// Logs prints the logs that a workload's pods have now.
func (f Follower) Logs(ctx context.Context, w work.Workload) error {
	pods, err := w.Pods(ctx, f.API)
	if err != nil {
		return err
	}
	out, printed := &sharedWriter{to: f.Out}, false
	for i := range pods {
		container, err := work.Container(&pods[i], f.Options.Container)
		if err != nil {
			return err
		}
		if hasLog(container) {
			printed = true
			if err := f.read(ctx, &pods[i], container.Name, f.writerFor(out, w, pods, i)); err != nil {
				return err
			}
		}
	}
	switch {
	case printed:
		return nil
	case w.Finished() && meta.IsStatusConditionFalse(w.Status.Conditions, kaiwo.ConditionDownloaded):
		return fmt.Errorf("it has never run. %s", w.Standing())
	case w.Finished():
		return fmt.Errorf("%s has no pods any more; a Job's are kept for an hour after it ends, unless it sets ttlSecondsAfterFinished", w)
	}
	return fmt.Errorf("there is no log yet, and -f waits for one. %s", w.Standing())
}

// Follow prints the logs of a workload's pods as they come, until it has finished. It returns the workload and its last pods.
func (f Follower) Follow(ctx context.Context, w work.Workload) (work.Workload, []corev1.Pod, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		out, turns = &sharedWriter{to: f.Out}, make(chan struct{}, maxStreams)
		begun      = map[string]bool{}
		streams    sync.WaitGroup
		last       []corev1.Pod
	)
	final, err := f.Until(ctx, w, func(now work.Workload, pods []corev1.Pod) (bool, error) {
		last = pods
		for i := range pods {
			container, err := work.Container(&pods[i], f.Options.Container)
			if err != nil {
				return false, err
			}
			// While a job is about to run again, its pods are those of the attempt before.
			if id := fmt.Sprint(pods[i].UID, container.RestartCount); hasLog(container) && !begun[id] && now.Attempt <= now.Status.Attempt {
				begun[id] = true
				streams.Go(func() {
					turns <- struct{}{}
					defer func() { <-turns }()
					f.stream(ctx, &pods[i], container, f.writerFor(out, now, pods, i))
				})
			}
		}
		return now.Finished(), nil
	})
	if err != nil {
		stop()
	}
	streams.Wait()
	return final, last, err
}

func hasLog(container corev1.ContainerStatus) bool {
	return container.State.Running != nil || container.State.Terminated != nil || container.LastTerminationState.Terminated != nil
}

// writerFor returns the writer for the log of one of a workload's pods, which names the pod if there are others.
func (f Follower) writerFor(out *sharedWriter, w work.Workload, pods []corev1.Pod, i int) *lineWriter {
	lines := &lineWriter{out: out, keepTimestamps: f.Options.Timestamps}
	if _, indexed := pods[i].Annotations[batchv1.JobCompletionIndexAnnotation]; len(pods) > 1 || indexed && w.Nodes != 1 {
		lines.prefix = "[" + pods[i].Name + "] "
	}
	return lines
}

// read copies a container's log, from where the writer has left off.
func (f Follower) read(ctx context.Context, pod *corev1.Pod, container string, lines *lineWriter) error {
	options := f.Options
	options.Container, options.Timestamps = container, true
	if lines.skipUntil = lines.last; !lines.last.IsZero() {
		options.SinceTime, options.SinceSeconds, options.TailLines = new(metav1.NewTime(lines.last)), nil, nil
	}
	return logs.DefaultConsumeRequest(ctx, f.Pods.Pods(pod.Namespace).GetLogs(pod.Name, &options), lines)
}

// stream copies a container's log until that has ended. A stream of days is cut now and then, by a proxy or by the kubelet.
func (f Follower) stream(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus, lines *lineWriter) {
	runs := container.State.Running != nil
	for failures := 0; ctx.Err() == nil; time.Sleep(pause << min(failures, 5)) {
		switch err := f.read(ctx, pod, container.Name, lines); {
		case ctx.Err() != nil || apierrors.IsNotFound(err) || err == nil && !runs:
			return
		case err == nil:
			failures = 0
		case apierrors.IsForbidden(err) || !runs && failures >= maxFailures:
			f.Say(fmt.Sprintf("The log of pod %s cannot be read: %v", pod.Name, err))
			return
		default:
			failures++
		}
		var now corev1.Pod
		if err := f.API.Get(ctx, client.ObjectKeyFromObject(pod), &now); err == nil {
			status, _ := work.Container(&now, container.Name) // A pod keeps its containers.
			if status.RestartCount != container.RestartCount {
				return
			}
			runs = status.State.Running != nil
		}
	}
}

// ExitCode returns 0 for a job that is complete. For any other it is that of the workload container which failed first, or else 1.
func ExitCode(w work.Workload, pods []corev1.Pod) int {
	if w.Status.Status == kaiwo.StateComplete {
		return 0
	}
	var failures []*corev1.ContainerStateTerminated
	for i := range pods {
		if container, _ := work.Container(&pods[i], ""); container.State.Terminated != nil && container.State.Terminated.ExitCode != 0 {
			failures = append(failures, container.State.Terminated)
		}
	}
	if len(failures) == 0 {
		return 1
	}
	// The others were most likely stopped because of it, and a signal's code is above 128.
	return int(slices.MinFunc(failures, func(a, b *corev1.ContainerStateTerminated) int {
		if byTime := a.FinishedAt.Compare(b.FinishedAt.Time); byTime != 0 {
			return byTime
		}
		return int(a.ExitCode - b.ExitCode)
	}).ExitCode)
}
