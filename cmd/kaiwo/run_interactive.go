package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/cmd/attach"
	"k8s.io/kubectl/pkg/util/interrupt"

	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

const (
	// attendEvery is how often the operator is told that the user is still there.
	attendEvery = 30 * time.Second
	// exitPatience is how long after the end of its connection a container's status may take to show that it has exited.
	exitPatience = 20 * time.Second
)

var (
	errPodLost        = errors.New("its pod has been evicted or deleted")
	errConnectionLost = errors.New("the connection to its pod has been lost")
)

// interact connects the user to a job's container once that runs, and then waits for the job's end.
func (o *runOptions) interact(ctx context.Context, s *session, job work.Workload) (final work.Workload, last []corev1.Pod, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go attend(ctx, s, job)
	var pod *corev1.Pod
	var container string
	follower := s.follower(corev1.PodLogOptions{})
	final, err = follower.Until(ctx, job, func(now work.Workload, pods []corev1.Pod) (bool, error) {
		last = pods
		pod, container = runningContainer(pods, "")
		return pod != nil || now.Finished(), nil
	})
	if pod == nil {
		if err == nil && len(last) > 0 {
			err = follower.Logs(ctx, final)
		}
		return final, last, err
	}

	options := attach.NewAttachOptions(s.streams())
	options.Pod, options.ContainerName, options.Config, options.Quiet = pod, container, s.config, true
	// kubectl's own handler would exit on a signal, before the job has been stopped.
	options.Stdin, options.TTY, options.InterruptParent = true, o.job.TTY, interrupt.New(func(os.Signal) {})
	var printing sync.WaitGroup
	if o.job.TTY {
		s.say("If there is no prompt, press Enter. What is shown here also goes to the pod's log.")
	} else {
		// The log also has what was printed before the connection was made.
		options.Out, options.ErrOut = io.Discard, io.Discard
		logs := s.follower(corev1.PodLogOptions{Follow: true})
		logs.Say = func(string) {}
		printing.Go(func() { _, _, _ = logs.Follow(ctx, job) }) // The wait for the end meets any error too.
	}
	detached := make(chan error, 1)
	go func() { detached <- options.Run() }()
	select {
	case <-ctx.Done():
		return final, last, ctx.Err()
	case cause := <-detached:
		if final, last, err = awaitEnd(ctx, s, job, pod); err != nil {
			return final, last, errors.Join(err, cause)
		}
	}
	printing.Wait()
	return final, last, nil
}

// awaitEnd waits for a job whose pod is no longer attached. It fails if the job would go on without its user, in that pod or another.
func awaitEnd(
	ctx context.Context, s *session, job work.Workload, attached *corev1.Pod,
) (final work.Workload, last []corev1.Pod, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stillRuns := time.AfterFunc(exitPatience, func() { cancel(errConnectionLost) })
	defer stillRuns.Stop()
	follower := s.follower(corev1.PodLogOptions{})
	follower.Say = func(string) {}
	final, err = follower.Until(ctx, job, func(now work.Workload, pods []corev1.Pod) (bool, error) {
		last = pods
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID == attached.UID && pod.DeletionTimestamp == nil })
		if i < 0 && !now.Finished() {
			return false, errPodLost
		}
		if running, _ := runningContainer(pods, ""); running == nil {
			stillRuns.Stop()
		} else if running.UID != attached.UID {
			return false, errPodLost
		}
		return now.Finished(), nil
	})
	if errors.Is(context.Cause(ctx), errConnectionLost) {
		err = errConnectionLost
	}
	return final, last, err
}

// attend keeps telling the operator that a job's user is there. If this process is killed or cut off, the operator ends the job.
func attend(ctx context.Context, s *session, job work.Workload) {
	for pause := time.Duration(0); web.Sleep(ctx, pause) == nil; pause = attendEvery {
		if err := job.Attend(ctx, s.api, time.Now()); err != nil && ctx.Err() == nil {
			s.say("The job will be ended in a few minutes if this lasts: " + err.Error())
		}
	}
}
