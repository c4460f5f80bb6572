package bench

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

const (
	mutatingWebhooks   = "kaiwo-mutating-webhook-configuration"
	validatingWebhooks = "kaiwo-validating-webhook-configuration"
	gpuRequest         = "totalVram: 230Gi"
)

// compareJobs creates annotated Jobs in bursts, through Kaiwo and through the stand-in of the baseline namespace.
func (c cluster) compareJobs(b *testing.B, baseline string, clients, burst, rounds int) {
	b.Helper()
	through := func(namespace string) func() []time.Duration {
		return func() []time.Duration {
			return c.timeCreates(clients, burst, func() client.Object { return annotatedJob(namespace) })
		}
	}
	compare(b, rounds, through(kaiwoNamespace), through(baseline))
}

// comparePods creates plain Pods with Kaiwo's webhooks installed and removed, and returns how many it made.
func (c cluster) comparePods(b *testing.B) int {
	b.Helper()
	const burst, rounds = 50, 40
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	c.must(c.api.Get(c.ctx, client.ObjectKey{Name: mutatingWebhooks}, configuration))
	install := func(webhooks []admissionv1.MutatingWebhook) {
		patch, err := json.Marshal(map[string]any{"webhooks": webhooks})
		c.must(err)
		c.must(c.api.Patch(c.ctx, configuration.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
		// This also has the API server compile the conditions before the timing starts.
		c.Eventually(func() (bool, error) {
			probe := plainPod("")
			probe.OwnerReferences, probe.Annotations[keys.GPUResources], probe.Labels[keys.KueueQueue] = nil, gpuRequest, defaultQueue
			probe.Namespace = kaiwoNamespace
			err := c.api.Create(c.ctx, probe, client.DryRunAll)
			return probe.Annotations[keys.GPUChoice] != "", err
		}).Should(Equal(webhooks != nil))
		time.Sleep(100 * time.Millisecond) // The change wakes the operator's certificate manager.
	}
	with := func(webhooks []admissionv1.MutatingWebhook) func() []time.Duration {
		return func() []time.Duration {
			install(webhooks)
			return c.timeCreates(1, burst, func() client.Object { return plainPod("") })
		}
	}
	compare(b, rounds, with(configuration.Webhooks), with(nil))
	install(configuration.Webhooks)
	return 2 * burst * rounds
}

func (c cluster) timeCreates(clients, count int, build func() client.Object) []time.Duration {
	took := make([]time.Duration, count)
	c.inParallel(clients, count, func(i int) error {
		object, started := build(), time.Now()
		err := c.api.Create(c.ctx, object)
		took[i] = time.Since(started)
		return err
	})
	return took
}

// compare times Kaiwo and a baseline over several rounds, and reports their ratios. The two take turns at going first, so that a
// change in the machine's load falls on both.
func compare(b *testing.B, rounds int, kaiwo, baseline func() []time.Duration) {
	b.Helper()
	var ours, theirs []time.Duration
	for round := range rounds {
		if round%2 == 0 {
			ours, theirs = append(ours, kaiwo()...), append(theirs, baseline()...)
		} else {
			theirs, ours = append(theirs, baseline()...), append(ours, kaiwo()...)
		}
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	figures := map[string]float64{}
	for name, percent := range map[string]int{"p50": 50, "p99": 99} {
		at := len(ours) * percent / 100
		figures[name+"-kaiwo-ms"], figures[name+"-baseline-ms"] = 1000*ours[at].Seconds(), 1000*theirs[at].Seconds()
		figures[name+"-ratio"] = ours[at].Seconds() / theirs[at].Seconds()
	}
	report(b, figures)
}

func annotatedJob(namespace string) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "train-",
			Labels: map[string]string{keys.KueueQueue: defaultQueue}, Annotations: map[string]string{keys.GPUResources: gpuRequest},
		},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "train", Image: "rocm/pytorch", Command: []string{"torchrun", "train.py"}}},
		}}},
	}
}
