package harness

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// SubmitJob applies a KaiwoJob whose spec has the given fields, in YAML's flow style. It returns an object for Latest to read into.
func SubmitJob(ctx context.Context, name, spec string) *kaiwo.KaiwoJob {
	GinkgoHelper()
	ApplyYAML(ctx, KaiwoManifest("KaiwoJob", name, spec))
	return &kaiwo.KaiwoJob{ObjectMeta: Named(name)}
}

// RunJob submits a KaiwoJob and waits until it runs.
func RunJob(ctx context.Context, name, spec string) *kaiwo.KaiwoJob {
	GinkgoHelper()
	job := SubmitJob(ctx, name, spec)
	Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	return job
}

// SubmitMany submits so many KaiwoJobs with one spec, called job-0 and so on.
func SubmitMany(ctx context.Context, count int, spec string) {
	GinkgoHelper()
	manifests := make([]string, count)
	for i := range manifests {
		manifests[i] = KaiwoManifest("KaiwoJob", fmt.Sprint("job-", i), spec)
	}
	ApplyYAML(ctx, strings.Join(manifests, "---\n"))
}

// SubmitService applies a KaiwoService called serve, as SubmitJob does a KaiwoJob.
func SubmitService(ctx context.Context, spec string) *kaiwo.KaiwoService {
	GinkgoHelper()
	const name = "serve"
	ApplyYAML(ctx, KaiwoManifest("KaiwoService", name, spec))
	return &kaiwo.KaiwoService{ObjectMeta: Named(name)}
}

func statusOf(object client.Object) kaiwo.WorkloadStatus {
	if service, ok := object.(*kaiwo.KaiwoService); ok {
		return service.Status.WorkloadStatus
	}
	return object.(*kaiwo.KaiwoJob).Status
}

// BeIn matches a workload whose status is current and has this state, this reason for Ready, and all of the texts in its message.
func BeIn(state kaiwo.State, reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HavePrefix(fmt.Sprintf("%s %s: ", state, reason))}
	for _, text := range texts {
		matchers = append(matchers, ContainSubstring(text))
	}
	return WithTransform(func(object client.Object) string {
		status := statusOf(object)
		ready := meta.FindStatusCondition(status.Conditions, kaiwo.ConditionReady)
		if ready == nil || status.ObservedGeneration != object.GetGeneration() {
			return "not observed"
		}
		return fmt.Sprintf("%s %s: %s", status.Status, ready.Reason, ready.Message)
	}, And(matchers...))
}

// BeRunning matches a KaiwoJob or KaiwoService that runs, and whose status is current.
func BeRunning() types.GomegaMatcher {
	return BeIn(kaiwo.StateRunning, "Running")
}
