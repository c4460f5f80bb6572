//go:build linux

package node_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
)

const namespaceRules = `
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      default: {cpu: 200m, memory: 256Mi}
      max: {cpu: 500m, memory: 2Gi}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {requests.cpu: "1", requests.memory: 4Gi, limits.cpu: "1", limits.memory: 4Gi, requests.amd.com/gpu: "2"}
`

// Every spec's namespace enforces restricted Pod Security.
var _ = Describe("A KaiwoJob in a real container", func() {
	BeforeEach(func(ctx context.Context) { install(ctx, node.WorkingTree) })

	It("completes under restricted Pod Security, a LimitRange and a ResourceQuota", func(ctx context.Context) {
		ApplyYAML(ctx, namespaceRules)
		Kubectl(ctx, "wait", "resourcequota/quota", "--for=jsonpath={.status.used}")

		job := submit(ctx, `set -e
mkdir -p "$HOME/.cache" && echo "wrote to home" >"$HOME/.cache/file"
echo "wrote to shm" >/dev/shm/file
cat "$HOME/.cache/file" /dev/shm/file
echo "$NUM_GPUS GPUs: $AMD_VISIBLE_DEVICES"
nslookup -type=a kubernetes.default.svc.cluster.local
`, "gpuResources: {totalVram: 230Gi}")

		Eventually(ctx, Latest(ctx, job)).Should(beInState(kaiwo.StateComplete))
		Expect(logOf(ctx, job)).To(And(
			HavePrefix("wrote to home\nwrote to shm\n"), MatchRegexp(`(?m)^2 GPUs: \d,\d$`), ContainSubstring("Address: 10.96.0.1")))
	})

	It("has its script's exit code and last log line in its status when it fails", func(ctx context.Context) {
		job := submit(ctx, "echo loading\necho 'RuntimeError: the loss is NaN' >&2\nexit 3\n", "gpus: 1")

		Eventually(ctx, Latest(ctx, job)).Should(And(beInState(kaiwo.StateFailed), explain("code 3", "RuntimeError: the loss is NaN")))
	})

	It("has the runtime's reason in its status when its image has no shell", func(ctx context.Context) {
		job := SubmitJob(ctx, "train", `gpus: 1, image: "kaiwo:dev", entrypoint: echo hello`)

		Eventually(ctx, Latest(ctx, job)).Should(explain("/bin/sh", "no such file or directory"))
	})

	It("says that a Secret is missing, gives its quota back, and starts once the Secret is there", func(ctx context.Context) {
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: DefaultQueue}}
		job := submit(ctx, "cat /secret/token", "gpus: 1, secretVolumes: [{name: token, secretName: absent, mountPath: /secret}]")

		Eventually(ctx, Latest(ctx, job)).Should(explain(`secret "absent" not found`))
		Eventually(ctx, Latest(ctx, queue)).Should(HaveField("Status.ReservingWorkloads", BeEquivalentTo(1)))
		Eventually(ctx, Latest(ctx, queue)).WithTimeout(2 * time.Minute).Should(HaveField("Status.ReservingWorkloads", BeZero()))
		Eventually(ctx, Latest(ctx, job)).Should(And(beInState(kaiwo.StateError), explain(`secret "absent" not found`)))

		Kubectl(ctx, "create", "secret", "generic", "absent", "--from-literal=token=found")
		Eventually(ctx, Latest(ctx, job)).Should(beInState(kaiwo.StateComplete))
		Expect(logOf(ctx, job)).To(Equal("found"))
	})

	It("goes back to the queue, and then completes, if it is bound while the device plugin restarts", func(ctx context.Context) {
		// Otherwise the kubelet might report the loss of the GPUs before the scheduler has bound the pod.
		Expect(cluster.PauseKubelet()).To(Succeed())
		DeferCleanup(cluster.ResumeKubelet)
		job := submit(ctx, "echo trained", "gpus: 1")
		Eventually(ctx, podsIn(ctx, Namespace)).Should(ConsistOf(HaveField("Spec.NodeName", node.Name)))
		rejected := PodsOf(ctx, job)[0]

		Expect(cluster.KillDevicePlugin(ctx)).To(Succeed())
		Expect(cluster.ResumeKubelet()).To(Succeed())
		Eventually(ctx, EventsOf(ctx, &rejected)).Should(ContainElement(HavePrefix("UnexpectedAdmissionError: ")))
		Expect(cluster.StartDevicePlugin(ctx)).To(Succeed())

		// FAILED is final, so a job that completes was never in that state.
		Eventually(ctx, Latest(ctx, job)).Should(beInState(kaiwo.StateComplete))
		Expect(logOf(ctx, job)).To(Equal("trained\n"))
	})
})

func beInState(state kaiwo.State) types.GomegaMatcher {
	return HaveField("Status.Status", state)
}

// explain matches a job whose Ready condition has each text in its message.
func explain(texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Type", kaiwo.ConditionReady)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return HaveField("Status.Conditions", ContainElement(And(matchers...)))
}

// logOf returns the log of the one pod of a job that has succeeded.
func logOf(ctx context.Context, job *kaiwo.KaiwoJob) string {
	GinkgoHelper()
	return Kubectl(ctx, "logs", Kubectl(ctx, "get", "pods", "--selector=batch.kubernetes.io/job-name="+job.Name,
		"--field-selector=status.phase=Succeeded", "--output=jsonpath={.items[*].metadata.name}"))
}
