package bench

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/paired"
)

const gpuRequest = "totalVram: 230Gi"

// sameRequest is what every Job of a sweep asks for.
func sameRequest(int64) string { return gpuRequest }

// ownRequest gives each Job a size of its own, which takes the same GPUs as gpuRequest.
func ownRequest(job int64) string { return fmt.Sprintf("totalVram: 230.%06dGi", job) }

// compareJobs creates annotated Jobs through Kaiwo and through the stand-in. Several clients create four each in a turn.
func (c cluster) compareJobs(b *testing.B, clients int, request func(job int64) string) {
	b.Helper()
	plan, burst := paired.Plan{Turns: 20, MinRounds: 40, MaxRounds: 240, MaxTime: 3 * time.Minute}, 1
	if clients > 1 {
		plan.Turns, burst = 1, 4*clients
	}
	var jobs atomic.Int64
	through := func(namespace string) paired.Side {
		return func() []time.Duration {
			return c.timeCreates(clients, burst, func() client.Object {
				job := jobs.Add(1)
				return annotatedJob(namespace, request(job), job)
			})
		}
	}
	timings := plan.Run(through(kaiwoNamespace), through(standInNamespace))
	reportLatency(b, timings[0], timings[1])
}

// comparePods creates plain Pods past Kaiwo's webhook, the cheapest one and none.
func (c cluster) comparePods(b *testing.B, nextPod func(namespace string) *corev1.Pod) {
	b.Helper()
	past := func(namespace string) paired.Side {
		return func() []time.Duration {
			return c.timeCreates(1, 1, func() client.Object { return nextPod(namespace) })
		}
	}
	plan := paired.Plan{Turns: 20, MinRounds: 60, MaxRounds: 200, MaxTime: 2 * time.Minute}
	timings := plan.Run(past(kaiwoNamespace), past(cheapestNamespace), past(unwatchedNamespace))
	kaiwo, cheapest, none := timings[0], timings[1], timings[2]
	b.Run("kaiwo-beside-none", func(b *testing.B) { reportLatency(b, kaiwo, none) })
	b.Run("cheapest-beside-none", func(b *testing.B) { reportLatency(b, cheapest, none) })
	b.Run("kaiwo-beside-cheapest", func(b *testing.B) { reportLatency(b, kaiwo, cheapest) })
}

func (c cluster) timeCreates(clients, count int, build func() client.Object) []time.Duration {
	took := make([]time.Duration, count)
	c.inParallel(clients, count, func(i int) error {
		object := build()
		started := time.Now()
		err := c.api.Create(c.ctx, object)
		took[i] = time.Since(started)
		return err
	})
	return took
}

// reportLatency reports the ratio of the medians with its interval, and each side's percentiles.
func reportLatency(b *testing.B, subject, baseline paired.Timings) {
	b.Helper()
	figures := ratioFigures(subject, baseline)
	for name, percent := range map[string]int{"p50": 50, "p99": 99} {
		figures[name+"-ms"] = 1000 * subject.Percentile(percent).Seconds()
		figures[name+"-baseline-ms"] = 1000 * baseline.Percentile(percent).Seconds()
	}
	report(b, figures)
}

func ratioFigures(subject, baseline paired.Timings) map[string]float64 {
	ratio := subject.Over(baseline)
	return map[string]float64{"ratio": ratio.Value, "ratio-low": ratio.Low, "ratio-high": ratio.High, "rounds": float64(len(subject))}
}

func annotatedJob(namespace, request string, seed int64) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "train-",
			Labels: map[string]string{keys.KueueQueue: defaultQueue}, Annotations: map[string]string{keys.GPUResources: request},
		},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "train", Image: "rocm/pytorch", Command: []string{"torchrun", "train.py", "--seed", strconv.FormatInt(seed, 10)},
			}},
		}}},
	}
}
