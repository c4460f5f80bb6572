package harness

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// JobStream submits KaiwoJobs that end at once, and sends each again until it is accepted, as a user would.
type JobStream struct {
	Accepted, Refused atomic.Int32
	Stop              func()
}

// AwaitProgress waits until a job that is submitted from now on has completed.
func (s *JobStream) AwaitProgress(ctx context.Context) {
	GinkgoHelper()
	next := &kaiwo.KaiwoJob{ObjectMeta: Named(fmt.Sprint("job-", s.Accepted.Load()+1))}
	Eventually(ctx, Latest(ctx, next)).WithTimeout(3 * time.Minute).Should(HaveField("Status.Status", kaiwo.StateComplete))
}

// behind says whether a job from some time ago has yet to complete. On a slow machine more jobs would then only make it slower.
func (s *JobStream) behind(ctx context.Context) bool {
	const mostUnfinished = 8
	var old kaiwo.KaiwoJob
	err := K8s.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: fmt.Sprint("job-", s.Accepted.Load()-mostUnfinished)}, &old)
	return err == nil && old.Status.Status != kaiwo.StateComplete
}

// StartJobStream submits a job every second, until Stop is called or the spec ends. While it is behind, it submits them as dry runs.
func StartJobStream(ctx context.Context) *JobStream {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s := &JobStream{Stop: func() { cancel(); running.Wait() }}
	DeferCleanup(s.Stop)
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			job := &kaiwo.KaiwoJob{ObjectMeta: Named(fmt.Sprint("job-", s.Accepted.Load()))}
			job.Annotations = map[string]string{sandbox.ExitAnnotation: "0"}
			job.Spec.GPUResources = &kaiwo.GPUResources{TotalVRAM: new(intstr.FromString("230Gi"))}
			api, counted := K8s, int32(1)
			if s.behind(ctx) {
				api, counted = client.NewDryRunClient(K8s), 0
			}
			if client.IgnoreAlreadyExists(api.Create(context.WithoutCancel(ctx), job)) == nil {
				s.Accepted.Add(counted)
			} else {
				s.Refused.Add(1)
			}
		}, time.Second)
	})
	return s
}
